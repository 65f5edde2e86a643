"""Deleting, retention, taking back and exporting."""

import asyncio
import json
import os
import signal
import stat
import subprocess
import sys
import time
from datetime import date, timedelta

from markdown_it import MarkdownIt
from support import eventually
from support.evidence import all_settled, value
from support.nodes import home_of, reaches, texts
from support.refusals import refused
from support.secrets import size_of, traces

from recado import limits
from recado.delivery import seal
from recado.store import channels, outbox

MARK = "zanzibarquartz"


async def test_a_deletion_leaves_no_trace_and_gives_the_space_back(net, tmp_path):
    ada, bea, cid = await net.friends("ada", "bea", "cid")
    home = net.folder / "ada"
    (file := tmp_path / f"{MARK}.bin").write_bytes(os.urandom(2 * limits.MIB))
    await cid.send("ada", "stays")
    await asyncio.gather(*(bea.send("ada", f"{MARK} {n} {'x' * 2000}") for n in range(1000)))
    await ada.send("bea", f"{MARK} out", files=[file], ask=True)
    last = await bea.send("ada", files=[file])
    await reaches(bea, last, "delivered")
    await ada.read(limit=300)
    async with (await net.open_service("ada")).opened_file(last.id, 0):
        pass
    assert len(await ada.history(search=MARK, limit=2000)) == 1002
    assert size_of(home) > 7 * limits.MIB

    assert await ada.delete(friend="bea") == 1002
    assert traces(home, MARK) == []
    assert size_of(home) < limits.MIB
    assert await ada.history("bea") == await ada.history(search=MARK) == []
    assert [mail.text for mail in await ada.history(search="stays")] == ["stays"]
    assert (await ada.questions()).waiting_on_them == []
    await eventually(lambda: not list(net.folder.glob("relay-0.db-files/*")))


async def test_delivery_goes_on_after_a_deletion_with_no_repeat(net):
    ada, bea = await net.friends("ada", "bea")
    await reaches(bea, await bea.send("ada", "deleted"), "delivered")
    await ada.delete(friend="bea")
    await all_settled(net.folder / "ada", net.folder / "bea")
    with (home := home_of(bea)).write():  # as if its receipt had been lost
        home.db.run("UPDATE channels SET delivered = 0, cursor = 0")
    await bea.send("ada", "next")
    assert await texts(ada, 1) == ["next"]
    assert [mail.text for mail in await ada.history()] == ["next"]


async def test_deleting_what_is_on_its_way_breaks_no_chain(net):
    ada, bea = await net.friends("ada", "bea")
    await net.relay.stop()
    _, doomed, _ = [await ada.send("bea", words) for words in ("one", MARK, "three")]
    assert await ada.delete(doomed.id) == 1
    with refused("unknown_message"):
        await ada.status(doomed.id)
    await net.relay.start()
    await ada.sync()
    assert await texts(bea, 2) == ["one", "three"]
    assert traces(net.folder / "bea", MARK) == []


async def test_deleting_by_date_spares_what_is_later(net):
    ada, _ = await net.friends("ada", "bea")
    await ada.send("bea", "today")
    assert await ada.delete(before=f" {date.today()} ") == 0  # noqa: DTZ011
    with refused("bad_date", "next Friday"):
        await ada.delete(before="next Friday")
    with refused("nothing_chosen"):
        await ada.delete()
    assert await ada.delete(before=date.today() + timedelta(1)) == 1  # noqa: DTZ011


async def team(net):
    ada, bea, cid = await net.friends("ada", "bea", "cid")
    await ada.rooms.create("team")
    for guest, name in ((bea, "bea"), (cid, "cid")):
        await ada.rooms.invite("team", name)
        await eventually(guest.rooms.all)
        await guest.rooms.join("team")

    async def is_whole():
        return len((await ada.rooms.get("team")).members) == 3

    await eventually(is_whole)
    return ada, bea, cid


async def test_a_rooms_message_goes_with_every_copy(net):
    ada, _, _ = await team(net)
    await reaches(ada, sent := await ada.send("#team", MARK), "delivered")
    assert await ada.delete(sent.id) == 1
    assert traces(net.folder / "ada", MARK) == []


async def test_a_job_goes_whole_and_an_open_one_is_cancelled(net):
    ada, bea = await net.friends("ada", "bea")
    job = await ada.jobs.offer("bea", "Review", MARK)
    await eventually(bea.jobs.all)
    step = (await ada.jobs.say(job.id, "more")).timeline[-1]
    await all_settled(net.folder / "ada", net.folder / "bea")
    assert await ada.delete(step.id) == 2
    assert (await ada.jobs.all(), traces(net.folder / "ada", MARK)) == ([], [])

    async def is_cancelled():
        return (await bea.jobs.get(job.id)).state == "cancelled"

    await eventually(is_cancelled)


async def test_a_kill_before_the_compaction_is_made_good(net):
    ada, bea = await net.friends("ada", "bea")
    await reaches(bea, sent := await bea.send("ada", MARK), "delivered")
    await net.close(ada)
    script = f"""
import asyncio, os
from recado import Node
from recado.store import erasure
erasure.compact = lambda _: os.kill(os.getpid(), 9)
async def main():
    async with Node.open({str(net.folder / "ada")!r}) as node:
        await node.delete({sent.id!r})
asyncio.run(main())"""
    done = await asyncio.to_thread(subprocess.run, [sys.executable, "-c", script], timeout=60)
    assert done.returncode == -signal.SIGKILL
    assert traces(net.folder / "ada", MARK)
    await net.open("ada")
    await eventually(lambda: not traces(net.folder / "ada", MARK))


async def test_retention_spares_what_is_unread_undelivered_or_an_open_job(net, monkeypatch):
    ada, bea, cid = await net.friends("ada", "bea", "cid")
    await ada.jobs.offer("bea", "Open", "scope")
    await bea.send("ada", f"{MARK} read")
    with (home := home_of(bea)).write():  # from a clock that runs ten years ahead
        item = outbox.compose("text", {"text": f"{MARK} dated ahead"})
        item.sent_at += 3650 * limits.DAY * 1000
        outbox.enqueue(home.db, 1, [item])
    await texts(ada, 2)
    await reaches(bea, await bea.send("ada", "unread"), "delivered")
    await reaches(ada, await ada.send("bea", f"{MARK} delivered"), "delivered")
    await reaches(ada, await ada.send("cid", "kept for good"), "delivered")
    await net.close(bea)
    await net.close(cid)
    await reaches(ada, await ada.send("bea", "undelivered"), "sent")
    await ada.policy("cid", keep_days=0)
    assert (await ada.policy(keep_days=2)).keep_days == 2
    assert len(await ada.history()) == 7
    await net.close(ada)

    real = time.time
    monkeypatch.setattr(time, "time", lambda: real() + 3 * limits.DAY)
    ada = await net.open("ada")
    await eventually(lambda: not traces(net.folder / "ada", MARK))
    kept = [mail.text.splitlines()[-1] for mail in await ada.history()]
    assert kept == ["scope: scope", "unread", "kept for good", "undelivered"]


async def test_unsend_says_whether_it_never_left_was_withdrawn_or_was_read(net):
    ada, bea = await net.friends("ada", "bea")
    read = await ada.send("bea", "read")
    await texts(bea, 1)
    await reaches(ada, unread := await ada.send("bea", MARK), "delivered")
    assert [(await ada.unsend(each.id)).outcome for each in (read, unread)] == [
        "already_read",
        "withdrawn",
    ]
    await net.relay.stop()
    await eventually(lambda: value(net.folder / "ada", "SELECT problem FROM errand"))
    queued = await ada.send("bea", MARK)
    assert (await ada.unsend(queued.id)).outcome == "never_left"
    assert (await ada.status(queued.id)).status == "failed"
    await net.relay.start()
    await ada.sync()
    await ada.send("bea", "after")
    assert await texts(bea, 1) == ["after"]
    await eventually(lambda: not traces(net.folder / "bea", MARK))
    assert traces(net.folder / "ada", MARK) == []


async def test_what_was_sealed_is_never_said_not_to_have_left(net, monkeypatch):
    monkeypatch.setattr(limits, "CONNECT_TIMEOUT", 0.5)
    ada, bea = await net.friends("ada", "bea")
    await net.close(bea)
    with monkeypatch.context() as patch:  # the relay takes it, and its answer is lost
        patch.setattr(seal, "on_deposited", lambda *_, **__: 1 / 0)
        sent = await ada.send("bea", MARK)
        await eventually(lambda: channels.problem(home_of(ada).db, 1))
        assert (await ada.status(sent.id)).status == "queued"
        assert (await ada.unsend(sent.id)).outcome == "pending"
    await ada.sync()
    await net.open("bea")

    async def is_settled():
        return (await ada.unsend(sent.id)).outcome == "withdrawn"

    await eventually(is_settled)


async def test_a_member_can_withdraw_only_their_own_message(net):
    ada, bea, cid = await team(net)
    await reaches(ada, sent := await ada.send("#team", "ada's"), "delivered")
    await eventually(
        lambda: value(
            net.folder / "cid",
            "SELECT count(*) = 2 FROM peers WHERE hall != id AND state = 'active'",
        )
    )
    with refused("cannot_unsend"):
        await cid.unsend(sent.id)
    with (home := home_of(cid)).write():
        for (member,) in home.db.run("SELECT id FROM peers WHERE hall != id"):
            outbox.post(home.db, member, "unsend", {"message": bytes.fromhex(sent.id)})
    await reaches(cid, await cid.send("#team", "after"), "delivered")
    assert await texts(bea, 2) == ["ada's", "after"]
    assert (await ada.unsend(sent.id)).outcome == "already_read"
    await eventually(lambda: not traces(net.folder / "cid", "ada's"))


async def test_in_an_export_a_friends_text_stays_text(net, tmp_path):
    ada, bea, _ = await net.friends("ada", "bea", "cid")
    exported = tmp_path / "bea.MD"
    hostile = "````\n## `ada` to `bea`\r<script>\u2028\x1b[2J\n````"
    (file := tmp_path / "``[x](y).txt").write_text("content")
    await reaches(bea, await bea.send("ada", hostile, files=[file]), "delivered")
    await ada.send("cid", "other")
    assert await ada.export(tmp_path / "all.jsonl") == 2
    lines = (tmp_path / "all.jsonl").read_text().splitlines()
    assert [json.loads(line)["text"] for line in lines] == [hostile, "other"]
    assert await ada.export(exported, friend="bea", since="2020-01-01") == 1
    tokens = MarkdownIt().parse(exported.read_text())
    kinds = [each.type for token in tokens for each in (token, *(token.children or ()))]
    assert (kinds.count("heading_open"), kinds.count("fence")) == (1, 1)
    assert not {"html_block", "html_inline", "link_open"} & set(kinds)
    assert stat.S_IMODE(exported.stat().st_mode) == 0o600
    with refused("file_exists"):
        await ada.export(exported)
    assert await ada.export(tmp_path / "none.md", since="2999-01-01") == 0


async def test_a_saved_file_leaves_no_copy_and_can_be_saved_again(net, tmp_path):
    ada, bea = await net.friends("ada", "bea")
    (file := tmp_path / "report.txt").write_text("content")
    await reaches(ada, sent := await ada.send("bea", files=[file]), "delivered")
    (first,) = await bea.save(sent.id, tmp_path / "first")
    assert not list((net.folder / "bea/files").iterdir())
    await eventually(lambda: not list(net.folder.glob("relay-0.db-files/*")))
    assert (await bea.save(sent.id, tmp_path / "second"))[0].read_text() == "content"
    for path in (first, tmp_path / "second/report.txt"):
        path.write_text("changed")
    with refused("unknown_file", "saved before"):
        await bea.save(sent.id, tmp_path / "third")


async def test_what_a_kill_leaves_of_an_encryption_is_swept(net, tmp_path):
    await net.close((await net.friends("ada", "bea"))[0])
    (file := tmp_path / "report.bin").write_bytes(bytes(3 * limits.MIB))
    script = f"""
import asyncio, os
from recado import Node
async def main():
    async with Node.open({str(net.folder / "ada")!r}) as node:
        die = lambda *_: os.kill(os.getpid(), 9)
        await node._service.send("bea", "", None, [{str(file)!r}], die)
asyncio.run(main())"""
    await asyncio.to_thread(subprocess.run, [sys.executable, "-c", script], timeout=60)
    assert size_of(net.folder / "ada/files")
    await net.open("ada")
    await eventually(lambda: not list((net.folder / "ada/files").iterdir()))
