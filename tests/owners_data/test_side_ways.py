"""Ways round the owner's policy, deletion and quotas that are no plain message."""

import asyncio
import os
import time

import pytest
from support import eventually
from support.evidence import value
from support.nodes import home_of, reaches, texts
from support.secrets import SECRET, traces

from recado import RecadoError, create_bus, limits
from recado.protocol import wire
from recado.protocol.batch import Item
from recado.rooms.wire import INVITE, RoomInvitation
from recado.store import outbox


async def join(guest):
    async def is_in(state):
        return any(room.state == state for room in await guest.rooms.all())

    await eventually(lambda: is_in("invited"))
    await guest.rooms.join("team")
    await eventually(lambda: is_in("active"))
    await guest.sync()


async def seat(owner, guest, **how):
    await owner.rooms.invite("team", (await guest.whoami()).name, **how)
    await join(guest)


async def refused(work):
    with pytest.raises(RecadoError) as raised:
        await work
    return raised.value.code == "withheld"


@pytest.fixture
def work(tmp_path, monkeypatch):
    (folder := tmp_path / "work").mkdir()
    monkeypatch.setenv("RECADO_WORKSPACE", str(folder))
    return folder


async def test_no_words_leave_by_a_listing_a_search_or_an_invitees_topic(net):
    ada, _ = await net.friends("ada", "bea")
    await ada.policy("bea", outgoing="review")
    agent = await net.open("ada", role="agent", bus=(bus := create_bus()))
    assert await bus.ask("bea/*", "list", {}, meta={"x": SECRET}, timeout=20) == []
    assert traces(net.folder / "ada", SECRET) == []
    assert await refused(agent.directory.search(SECRET))
    await ada.rooms.create("team")
    await ada.rooms.invite("team", "bea")
    assert await refused(agent.rooms.set_topic("team", "unreviewed"))


async def test_no_secret_leaves_in_a_file_that_is_passed_on_or_in_a_folders_name(net, work):
    ada, _ = await net.friends("ada", "bea")
    agent = await net.open("ada", role="agent")
    await ada.rooms.create("team")
    (work / "key.txt").write_text(SECRET)
    await ada.send("#team", files=[work / "key.txt"])
    assert await refused(agent.rooms.invite("team", "bea", history=5))
    for folder in (SECRET, "other"):
        (work / folder).mkdir()
        (work / folder / "a.txt").write_text("hello")
    await agent.send("bea", files=[f"{SECRET}/a.txt", "other/a.txt"])
    (held,) = await ada.held()
    assert [file.name for file in held.files] == [f"{SECRET}/a.txt", "other/a.txt"]


async def test_a_copied_id_withdraws_nothing_from_a_guests_history(net):
    ada, bea, cid = await net.friends("ada", "bea", "cid")
    await ada.rooms.create("team")
    await seat(ada, bea)
    await reaches(ada, rule := await ada.send("#team", "the rule"), "delivered")
    await ada.rooms.invite("team", "cid", history=5)
    id, db = bytes.fromhex(rule.id), home_of(bea).db
    with home_of(bea).write():
        for (peer,) in db.run("SELECT id FROM peers WHERE hall IS NOT id"):  # as friend and member
            item = Item(id, "text", int(time.time() * 1000), wire.encode({"text": "x"}))
            outbox.enqueue(db, peer, [item])
            outbox.post(db, peer, "unsend", {"message": id})
    for to in ("ada", "#team"):
        await reaches(bea, await bea.send(to, "done"), "delivered")
    await join(cid)
    assert "the rule" in await texts(cid, 1)


async def test_what_was_passed_on_is_not_said_to_be_withdrawn(net):
    ada, bea, cid = await net.friends("ada", "bea", "cid")
    await ada.rooms.create("team")
    await seat(ada, bea)
    await reaches(bea, slip := await bea.send("#team", "a slip"), "delivered")
    await seat(ada, cid, history=5)
    assert (await bea.unsend(slip.id)).outcome == "already_read"


async def test_a_deleted_offer_leaves_no_note_for_the_stranger(net):
    ada, cid = await net.open("ada"), await net.open("cid")
    await cid.sync()
    await ada.jobs.offer((await cid.whoami()).address, "Title", "confidential scope")
    await ada.delete((await ada.history())[0].id)
    assert traces(net.folder / "ada", "confidential scope") == []


async def test_withdrawn_invitations_are_bounded_and_leave_no_words(net):
    ada, bea = await net.friends("ada", "bea")
    with (home := home_of(bea)).write():
        for room in (os.urandom(16) for _ in range(limits.ROOMS_NEVER_JOINED + 20)):
            outbox.post(
                home.db, 1, INVITE, RoomInvitation(room, room.hex()[:9], topic="junk topic")
            )
            outbox.post(home.db, 1, INVITE, RoomInvitation(room, "", withdrawn=True))
    await reaches(bea, await bea.send("ada", "done"), "delivered")
    await ada.delete(friend="bea")
    assert len(await ada.rooms.all()) == limits.ROOMS_NEVER_JOINED
    assert traces(net.folder / "ada", "junk topic") == []


async def test_pieces_of_no_message_expire(net):
    ada, bea = await net.friends("ada", "bea")
    with (home := home_of(bea)).write():
        outbox.post(home.db, 1, "piece", {"file": bytes(16), "offset": 0, "data": b"stray piece"})
    await reaches(bea, await bea.send("ada", "done"), "delivered")
    home_of(ada).db.run("UPDATE messages SET sent_at = 1, checksum = NULL")
    await ada.policy("bea", keep_days=1)
    assert traces(net.folder / "ada", "stray piece") == []


async def test_a_new_seat_brings_no_new_quota_for_the_room(net, monkeypatch):
    for name, number in (("QUOTA_MESSAGES", 12), ("MEMBERS_SHARE", 2), ("BATCH_MESSAGES", 1)):
        monkeypatch.setattr(limits, name, number)
    bea, ada, cid = await net.friends("bea", "ada", "cid")
    await bea.rooms.create("team")
    await seat(bea, ada)

    def count(rows):
        return value(net.folder / "ada", f"SELECT count(*) FROM {rows}")

    async def has_left():
        return len((await bea.rooms.get("team")).members) == 2

    for so_far in (5, 10):
        await seat(bea, cid)
        await asyncio.gather(*(cid.send("#team", "x") for _ in range(5)))
        await eventually(lambda so_far=so_far: count("unread") == so_far)
        await bea.read()
        await cid.rooms.leave("team")
        await eventually(has_left)
    await seat(bea, cid)
    await asyncio.gather(*(cid.send("#team", "x") for _ in range(5)))
    await eventually(lambda: count("quotas WHERE is_full"))
    assert count("unread") == 12
