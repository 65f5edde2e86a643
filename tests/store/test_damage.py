"""Damaged storage never passes `doctor`, never blocks other mail, and is never a new identity."""

import asyncio
import json
import sqlite3
from contextlib import closing

import pytest
from support import eventually
from support.nodes import reaches, texts
from support.refusals import refused

from recado import Node


def overwrite(home, old, new):
    """Change bytes in the file itself, as a failing disk would."""
    with closing(sqlite3.connect(home / "home.db")) as db:
        db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    stored = (home / "home.db").read_bytes()
    assert old in stored
    (home / "home.db").write_bytes(stored.replace(old, new))


def run_sql(home, sql):
    with closing(sqlite3.connect(home / "home.db")) as db, db:
        db.execute("PRAGMA ignore_check_constraints = ON")  # as a disk does
        db.execute(sql)


def problems(person):
    done = person.run("doctor", "--json")
    found = [c["code"] for c in json.loads(done.stdout)["checks"] if c["status"] == "problem"]
    assert done.returncode == bool(found)
    return found


def break_a_page(home):
    """Point the chain of pages that holds a long message at a page that is not there."""
    overwrite(home, b"fragile", b"fragile")
    stored = bytearray((home / "home.db").read_bytes())
    page = next(
        at for at in range(0, len(stored), 4096) if stored[at + 4 : at + 4096] == b"~" * 4092
    )
    stored[page : page + 4] = b"\x7f\xff\xff\xff"
    (home / "home.db").write_bytes(stored)


MIDDLE = "WHERE n = (SELECT n FROM unread LIMIT 1 OFFSET 1)"
DAMAGE = {
    "no longer text": lambda home: overwrite(home, b"fragile", b"fr\xffgile"),
    "another word": lambda home: overwrite(home, b"fragile", b"fraggle"),
    "a page": break_a_page,
    "its kind": lambda home: run_sql(home, f"UPDATE messages SET kind = 'tdxt' {MIDDLE}"),
    "its time": lambda home: run_sql(home, f"UPDATE messages SET sent_at = 1 << 62 {MIDDLE}"),
    "no checksum": lambda home: run_sql(
        home, f"UPDATE messages SET body = x'c1', checksum = NULL {MIDDLE}"
    ),
}


@pytest.fixture
async def bea(pair):
    async with Node.open(pair[0].home) as ada, Node.open(pair[1].home):
        for text in ("before", "fragile" + "~" * 20_000, "after"):
            await reaches(ada, await ada.send("bea", text), "delivered")
    return pair[1]


@pytest.mark.parametrize("damage", DAMAGE)
async def test_a_damaged_message_is_set_aside_and_the_rest_is_read(bea, damage):
    DAMAGE[damage](bea.home)
    async with bea.agent() as agent:
        inbox = await agent.call("read_inbox")
        assert [mail["text"] for mail in inbox["messages"]] == ["before", "after"]
        assert "damaged" in inbox["notice"]
        assert len((await agent.call("read_history", search="after"))["messages"]) == 1
    assert set(problems(bea)) & {"message_damaged", "database_damaged"}


@pytest.mark.parametrize("first", ["doctor", "history", "search"])
async def test_whoever_meets_the_damage_first_sets_it_aside(bea, first):
    DAMAGE["no longer text"](bea.home)
    if first == "doctor":
        assert problems(bea) == ["message_damaged"]
    async with Node.open(bea.home) as node:
        found = await node.history(search="before" if first == "search" else None)
        assert [mail.text for mail in found] == ["before", "after"][: len(found) or 1]
        assert (await node.read(peek=True)).remaining == 0
        assert await texts(node, 2) == ["before", "after"]


QUEUED = "WHERE outgoing AND length(body) > 20000"
QUEUE_DAMAGE = {
    "another word": DAMAGE["another word"],
    "a page": break_a_page,
    "its kind": lambda home: run_sql(home, f"UPDATE messages SET kind = 'tdxt' {QUEUED}"),
    "its time": lambda home: run_sql(home, f"UPDATE messages SET sent_at = -sent_at {QUEUED}"),
}


@pytest.mark.parametrize("damage", QUEUE_DAMAGE)
async def test_a_damaged_message_in_the_queue_is_never_sent_and_holds_up_none(net, damage):
    ada, bea, cyd = await net.friends("ada", "bea", "cyd")
    await net.relay.stop()
    sent = [await ada.send("bea", text) for text in ("before", "fragile" + "~" * 20_000, "after")]
    await net.close(ada)
    QUEUE_DAMAGE[damage](net.folder / "ada")
    await net.relay.start()
    ada = await net.open("ada")
    for friend in ("bea", "cyd"):
        await ada.send(friend, "new")
    await cyd.send("ada", "incoming")
    assert await texts(bea, 3) == ["before", "after", "new"]
    assert (await texts(cyd, 1), await texts(ada, 1)) == (["new"], ["incoming"])
    # An id is looked for only among the kinds that are shown.
    with refused("unknown_message" if damage == "its kind" else "message_damaged"):
        await ada.status(sent[1].id)


async def test_a_damaged_trust_holds_that_friends_mail_and_fails_doctor(net, person):
    ada, bea, cyd = await net.friends("ada", "bea", "cyd")
    await ada.trust("bea", "review")
    await net.close(ada)
    run_sql(net.folder / "ada", "UPDATE peers SET trust = 'reviev' WHERE trust = 'review'")
    ada = await net.open("ada")
    for friend, text in ((bea, "unreviewed"), (cyd, "as usual")):
        await reaches(friend, await friend.send("ada", text), "delivered")
    assert [mail.text for mail in (await ada.read()).messages] == ["as usual"]
    assert [mail.text for mail in await ada.held()] == ["unreviewed"]
    assert await asyncio.to_thread(problems, person("ada")) == ["database_damaged"]


async def test_a_damaged_ratchet_is_replaced(net):
    ada, bea = await net.friends("ada", "bea")
    await net.close(ada)
    run_sql(net.folder / "ada", "UPDATE ratchets SET pickle = 'A' || substr(pickle, 3)")
    await bea.send("ada", "in")
    ada = await net.open("ada")
    await ada.send("bea", "out")
    assert (await texts(ada, 1), await texts(bea, 1)) == (["in"], ["out"])


async def test_a_damaged_job_step_holds_up_neither_mail_nor_other_jobs(net):
    ada, bea = await net.friends("ada", "bea")
    job = await ada.jobs.offer("bea", "title", "scope")
    await reaches(ada, (await ada.jobs.say(job.id, "fragile")).timeline[-1], "delivered")
    await net.close(bea)
    overwrite(net.folder / "bea", b"fragile", b"fr\xffgile")
    await ada.jobs.say(job.id, "later")
    await ada.send("bea", "mail")
    bea = await net.open("bea")
    await eventually(lambda: bea.history(search="mail"))
    (kept,) = await bea.jobs.all()
    assert [step.text for step in kept.timeline] == ["", "later"]


async def test_a_job_with_a_damaged_step_can_be_cancelled_but_not_signed(net):
    ada, bea = await net.friends("ada", "bea")
    job = await ada.jobs.offer("bea", "title", "scope", price="10 eur")
    await reaches(ada, job.timeline[-1], "delivered")
    await reaches(bea, (await bea.jobs.bid(job.id, price="900 eur")).timeline[-1], "delivered")
    await net.close(ada)
    overwrite(net.folder / "ada", b"900 eur", b"901 eur")
    ada = await net.open("ada")
    with refused("message_damaged"):
        await ada.jobs.approve(job.id)
    assert (await ada.jobs.cancel(job.id)).state == "cancelled"


async def test_a_friends_damaged_card_fails_doctor(pair):
    run_sql(pair[0].home, "UPDATE peers SET card = CAST(zeroblob(1) || substr(card, 3) AS BLOB)")
    assert "database_damaged" in problems(pair[0])


LOSSES = {
    "cut to nothing": lambda home: (home / "home.db").write_bytes(b""),
    "deleted": lambda home: (home / "home.db").unlink(),
    "no profile": lambda home: run_sql(home, "DELETE FROM profile"),
    "damaged keys": lambda home: run_sql(home, "UPDATE profile SET keys = substr(keys, 1, 99)"),
}


@pytest.mark.parametrize("loss", LOSSES)
def test_a_lost_database_never_becomes_a_new_identity(person, tmp_path, loss):
    ada = person("ada")
    me = ada.json("init")
    ada.json("backup", tmp_path / "backup")
    LOSSES[loss](ada.home)
    ada.run("hook", "claude", stdin=b'{"session_id": "s", "hook_event_name": "SessionStart"}')
    done = ada.run("mcp")
    assert (done.returncode, "recado restore" in done.stderr) == (1, True)
    assert ada.error("init")["code"] == "database_damaged"
    assert problems(ada) == ["database_damaged"]
    if loss in ("no profile", "damaged keys"):
        ada.home.rename(tmp_path / "away")
    assert ada.json("restore", tmp_path / "backup")["fingerprint"] == me["fingerprint"]


@pytest.mark.parametrize("loss", ["cut to nothing", "deleted"])
def test_a_failed_restore_leads_to_no_new_identity(person, tmp_path, loss):
    ada = person("ada")
    me = ada.json("init")
    ada.json("backup", tmp_path / "backup")
    LOSSES[loss](ada.home)
    if loss == "cut to nothing":
        (ada.home / "in-use").unlink()  # as in a home that an earlier release made
    (tmp_path / "junk").write_text("junk" * 500)
    assert ada.error("restore", tmp_path / "junk")["code"] == "database_damaged"
    assert ada.error("init")["code"] == "database_damaged"
    assert ada.json("restore", tmp_path / "backup")["fingerprint"] == me["fingerprint"]


def test_a_restore_keeps_the_lost_database_and_a_backup_that_lies_beside_it(person):
    ada = person("ada")
    me = ada.json("init")
    ada.json("backup", backup := ada.home / "home.db.bak")
    saved = backup.read_bytes()
    LOSSES["cut to nothing"](ada.home)
    assert ada.json("restore", backup)["fingerprint"] == me["fingerprint"]
    assert backup.read_bytes() == saved
    assert (ada.home / "lost-home.db").exists()
