"""Rotation, backups and healing."""

import shutil
import stat

import pytest
from support import eventually
from support.nodes import home_of, reaches, texts
from support.refusals import refused

from recado import Node, limits
from recado.contacts import lifecycle
from recado.errors import Malformed
from recado.protocol import envelope
from recado.protocol.identity import Identity
from recado.service.setup import Settings, change
from recado.store import ratchets, sync_requests
from recado.store.home import Home
from recado.store.paths import SCHEMA
from recado.store.peers import Endpoint
from recado.store.profile import Profile
from recado.util.sqlite import Database


def identity(node):
    return Profile.of(home_of(node).db).identity


async def let_a_week_pass(node):
    home, card = home_of(node), identity(node).card
    with home.write():
        home.db.run("UPDATE profile SET rotated_at = rotated_at - ?", limits.KEY_LIFETIME)
        sync_requests.request(home.db)
    await eventually(lambda: identity(node).card != card)
    await node.sync()


async def exchange(ada, bea, word):
    there, back = await ada.send("bea", f"{word}?"), await bea.send("ada", f"{word}!")
    assert (await texts(bea, 1), await texts(ada, 1)) == ([f"{word}?"], [f"{word}!"])
    await reaches(ada, there, "read")
    await reaches(bea, back, "read")


async def test_keys_rotate_and_a_friend_who_missed_it_all_still_gets_through(net):
    ada, bea = await net.friends("ada", "bea")
    first = identity(bea).card
    await net.close(ada)
    for _ in range(3):
        await let_a_week_pass(bea)
    last = identity(bea).card
    assert (last.fallback, last.xwing) != (first.fallback, first.xwing)
    assert last.fingerprint == first.fingerprint
    await exchange(await net.open("ada"), bea, "still")


async def test_keys_rotate_only_after_the_mailbox_is_drained(net):
    ada, bea = await net.friends("ada", "bea")
    await net.close(bea)
    await reaches(ada, await ada.send("bea", "waited a month"), "sent")
    await net.close(ada)  # so nothing can be sent again
    away = Home(net.folder / "bea")
    away.db.run("UPDATE profile SET rotated_at = rotated_at - ?", limits.RETENTION)
    away.db.close()
    assert await texts(await net.open("bea"), 1) == ["waited a month"]


async def test_keys_stolen_later_do_not_open_recorded_envelopes(net):
    ada, bea = await net.friends("ada", "bea")
    await exchange(ada, bea, "first")
    await net.close(bea)
    await reaches(ada, await ada.send("bea", "recorded"), "sent")
    recorded = net.relay.envelopes()[-1]
    bea = await net.open("bea")
    assert await texts(bea, 1) == ["recorded"]
    stolen = home_of(bea).db
    signed = envelope.unwrap(identity(bea), recorded)
    with pytest.raises(Malformed, match="undecryptable"):
        envelope.decrypt(identity(bea), signed, ratchets.load_all(stolen, 1))
    await let_a_week_pass(bea)
    await let_a_week_pass(bea)
    with pytest.raises(Malformed, match="unknown key"):
        envelope.unwrap(identity(bea), recorded)


async def test_an_older_card_is_not_taken(net):
    ada, bea = await net.friends("ada", "bea")
    old = identity(bea).signed_card
    await let_a_week_pass(bea)
    await exchange(ada, bea, "new keys")
    db = home_of(ada).db
    assert not lifecycle.adopt_card(db, Endpoint.get(db, 1), old)
    assert Endpoint.get(db, 1).card == identity(bea).signed_card


async def test_a_restored_backup_heals_by_itself(net, tmp_path):
    ada, bea = await net.friends("ada", "bea")
    await exchange(ada, bea, "before")
    await ada.backup(tmp_path / "ada.backup")
    await exchange(ada, bea, "since")
    await net.close(ada)
    await reaches(bea, await bea.send("ada", "while away"), "sent")
    Node.restore(tmp_path / "ada.backup", tmp_path / "new")
    ada = await net.open("new")
    assert await texts(ada, 1) == ["while away"]
    await exchange(ada, bea, "after")
    assert [mail.text for mail in await ada.history(search="before")] == ["before?", "before!"]


@pytest.mark.parametrize("rotations", [0, 2])
async def test_a_home_copied_back_from_an_old_snapshot_heals_by_itself(net, tmp_path, rotations):
    ada, bea = await net.friends("ada", "bea")
    await exchange(ada, bea, "before")
    await net.close(ada)
    shutil.copytree(tmp_path / "ada", tmp_path / "snapshot")
    ada = await net.open("ada")
    for _ in range(rotations):
        await let_a_week_pass(ada)
    for word in ("one", "two", "three"):
        await exchange(ada, bea, word)
    await net.close(ada)
    await exchange(await net.open("snapshot"), bea, "after")


async def test_a_backup_is_private_and_opens_no_traffic(net, tmp_path):
    ada, bea = await net.friends("ada", "bea")
    await ada.friends.invite()
    await ada.backup(file := tmp_path / "ada.backup")
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    saved = Database(file, SCHEMA)
    assert saved.run("SELECT 1 FROM ratchets UNION ALL SELECT 1 FROM invites") == []
    keys = Identity(saved.value("SELECT keys FROM profile")).keys_by_header
    saved.close()
    assert keys.keys().isdisjoint(identity(ada).keys_by_header)
    await exchange(ada, bea, "undisturbed")


async def test_backup_and_restore_overwrite_nothing(net, tmp_path):
    ada = await net.open("ada")
    (precious := tmp_path / "notes.txt").write_text("mine")
    with refused("file_exists"):
        await ada.backup(precious)
    with refused("database_damaged", "notes.txt"):
        Node.restore(precious, tmp_path / "new")
    await ada.backup(tmp_path / "ada.backup")
    with refused("home_exists"):
        Node.restore(tmp_path / "ada.backup", tmp_path / "ada")
    Node.restore(tmp_path / "ada.backup", tmp_path / "new")
    assert precious.read_text() == "mine"


async def test_a_leftover_log_is_kept_and_not_replayed_over_a_restored_home(net, tmp_path):
    ada = await net.open("ada")
    await ada.backup(tmp_path / "ada.backup")
    await ada.rooms.create("since-the-backup")
    (crashed := tmp_path / "crashed").mkdir()
    log = shutil.copy(tmp_path / "ada/home.db-wal", tmp_path / "log")
    shutil.copy(log, crashed / "home.db-wal")
    Node.restore(tmp_path / "ada.backup", crashed)
    assert (crashed / "lost-home.db-wal").read_bytes() == log.read_bytes()
    await net.close(ada)
    assert await (await net.open("crashed")).rooms.all() == []


@pytest.mark.parametrize("mover", [0, 1])
async def test_a_backup_from_before_a_move_heals_too(net, tmp_path, mover):
    ada, bea = nodes = await net.friends("ada", "bea")
    await ada.backup(tmp_path / "ada.backup")
    change(home_of(nodes[mover]), Settings(relay=(await net.add_relay()).url))
    await exchange(ada, bea, "moved")
    await net.close(ada)
    Node.restore(tmp_path / "ada.backup", tmp_path / "new")
    await exchange(await net.open("new"), bea, "after")
