"""What earlier releases stored still opens, whole. The archives here are never written again.

Each is named for its homes' format. In each, ada has sent bea four messages: one is read, one is
unread, one waits at the relay and one is still queued. bea made her backup after the second.
From 6 on there is also cyd, who has a room, a job, a listing, and a file waiting at the relay.
"""

import shutil
import time
from pathlib import Path

import pytest
from support.nodes import texts

from recado import Node
from recado.service.setup import Settings, change, open_home

MADE_AT = {1: 1_798_287_320, 6: 1_798_327_663}


@pytest.fixture
def unpacked(format, tmp_path, monkeypatch):
    """On the day it was made, since mail and offers expire."""
    shutil.unpack_archive(Path(__file__).with_name(f"{format}.tar.gz"), tmp_path / "old")
    now, age = time.time, time.time() - MADE_AT[format]
    monkeypatch.setattr(time, "time", lambda: now() - age)
    return tmp_path / "old"


@pytest.fixture
async def reopen(unpacked, net, kept_in, request):
    """Starts the old relay, and gives a function that opens one of the old homes."""
    db = unpacked / "relay.db"
    if kept_in == "postgres":
        postgres = request.getfixturevalue("postgres")
        db = postgres.new_database()
        postgres.run("pg_restore", "-d", db, unpacked / "relay.pgdump")
    relay = await net.add_relay(db=db)
    for home in unpacked.glob("*/home.db"):
        move(home.parent, relay.url)
    return lambda name: net.open(f"old/{name}", name=name, relay=relay.url)


def move(folder, url):
    """The port that these identities knew may be anybody's by now."""
    home = open_home(folder, None)
    change(home, Settings(relay=url))
    home.db.run("UPDATE peers SET relay = ?", url)
    home.db.close()


@pytest.mark.parametrize(("format", "kept_in"), [(1, "sqlite"), (6, "sqlite"), (6, "postgres")])
async def test_homes_and_a_relay_database(reopen):
    bea = await reopen("bea")
    assert await texts(bea, 2) == ["unread", "at the relay"]
    ada = await reopen("ada")
    assert await texts(bea, 1) == ["queued"]
    assert [mail.status for mail in await ada.history(search="long ago")] == ["read"]


@pytest.mark.parametrize(("format", "kept_in"), [(6, "sqlite"), (6, "postgres")])
async def test_a_file_a_room_a_job_and_a_listing(reopen, tmp_path):
    cyd = await reopen("cyd")
    (mail,) = (await cyd.read(wait=20)).messages
    assert [file.read_text() for file in await cyd.save(mail.id, tmp_path)] == ["three pages"]
    assert [mail.text for mail in await cyd.history("#den")] == ["to the room"]
    assert [job.state for job in await cyd.jobs.all()] == ["offered"]
    assert [found.title for found in await cyd.directory.search()] == ["Translations"]


@pytest.mark.parametrize("format", MADE_AT)
async def test_a_backup(unpacked, net, tmp_path):
    Node.restore(unpacked / "bea.backup", tmp_path / "bea")
    move(tmp_path / "bea", net.relay.url)
    bea = await net.open("bea")
    assert [mail.text for mail in await bea.history("ada")] == ["read long ago", "unread"]
    assert (await bea.friends.get("ada")).verified
