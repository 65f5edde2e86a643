"""What earlier releases stored still opens, whole. The files here are never written again.

In each folder, ada has sent bea four messages: one is read, one is unread, one waits at the
relay and one is still queued. bea made her backup after the second.
"""

import gzip
from pathlib import Path

import pytest
from support.nodes import Relay, texts

from recado import Node
from recado.node.settings import Settings, change, open_home

FORMATS = ["1"]


def unpack(format, name, target):
    target.parent.mkdir(exist_ok=True)
    target.write_bytes(
        gzip.decompress((Path(__file__).parent / format / f"{name}.gz").read_bytes())
    )
    return target


def move(folder, url):
    """The port that these identities knew may be anybody's by now."""
    home = open_home(folder, None)
    change(home, Settings(relay=url))
    home.db.run("UPDATE peers SET relay = ?", url)
    home.db.close()


@pytest.mark.parametrize("format", FORMATS)
async def test_homes_and_a_relay_database(net, tmp_path, format):
    relay = await Relay(unpack(format, "relay.db", tmp_path / "old-relay.db")).start()
    for name in ("ada", "bea"):
        move(unpack(format, f"{name}.db", tmp_path / name / "home.db").parent, relay.url)
    bea = await net.open("bea")
    assert await texts(bea, 2) == ["unread", "at the relay"]
    ada = await net.open("ada")
    assert await texts(bea, 1) == ["queued"]
    assert [mail.status for mail in await ada.history(search="long ago")] == ["read"]
    await net.stop()
    await relay.stop()


@pytest.mark.parametrize("format", FORMATS)
async def test_a_backup(net, tmp_path, format):
    Node.restore(unpack(format, "bea.backup", tmp_path / "bea.backup"), tmp_path / "bea")
    move(tmp_path / "bea", net.relay.url)
    bea = await net.open("bea")
    assert [mail.text for mail in await bea.history("ada")] == ["read long ago", "unread"]
    assert (await bea.friends.get("ada")).verified
