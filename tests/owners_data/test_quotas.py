"""No friend can fill the disk, or bury another's message."""

import asyncio
import os

import pytest
from support import eventually
from support.evidence import all_settled, value
from support.nodes import home_of, pair_up, reaches, texts
from support.secrets import size_of

from recado import limits
from recado.store import outbox

LONG = "x" * 100_000
STORED = "SELECT total(length(body)) FROM messages WHERE NOT outgoing"


@pytest.fixture(autouse=True)
def small_quota(monkeypatch):
    monkeypatch.setattr(limits, "QUOTA_BYTES", 5 * limits.MIB)


async def is_told_full(node, friend):
    async def told():
        return (await node.friends.get(friend)).their_hold == "full"

    await eventually(told)


@pytest.mark.parametrize("limit", ["QUOTA_BYTES", "QUOTA_MESSAGES"])
async def test_past_the_quota_a_friend_keeps_their_mail_and_is_told_why(net, monkeypatch, limit):
    padding = LONG if limit == "QUOTA_BYTES" else ""
    monkeypatch.setattr(limits, "BATCH_MESSAGES", 10)
    monkeypatch.setattr(limits, "QUOTA_MESSAGES", 1000 if padding else 50)
    ada, bea, cid = await net.friends("ada", "bea", "cid")
    sent = await asyncio.gather(*(bea.send("ada", f"{n} {padding}") for n in range(150)))
    await is_told_full(bea, "ada")
    assert 35 < (await ada.read(peek=True, limit=1)).remaining < 53
    last = await bea.status(sent[-1].id)
    assert (last.status in ("queued", "sent"), "too much" in last.reason) == (True, True)
    await reaches(cid, await cid.send("ada", "from another"), "delivered")
    await reaches(ada, await ada.send("bea", "the other way"), "delivered")
    read = [text.split()[0] for text in await texts(ada, 151, 60) if text != "from another"]
    assert read == list(map(str, range(150)))
    await all_settled(net.folder / "bea")
    assert (await bea.friends.get("ada")).their_hold is None


async def test_two_friends_who_are_both_full_recover(net):
    ada, bea = await net.friends("ada", "bea")
    for node, to in ((ada, "bea"), (bea, "ada")):
        await asyncio.gather(*(node.send(to, LONG) for _ in range(80)))
    await asyncio.gather(is_told_full(ada, "bea"), is_told_full(bea, "ada"))
    assert len(await texts(ada, 80, 60)) == len(await texts(bea, 80, 60))


async def test_held_mail_counts_and_discarding_makes_room(net):
    ada, bea = await net.friends("ada", "bea")
    await ada.trust("bea", "review")
    await asyncio.gather(*(bea.send("ada", LONG) for _ in range(70)))
    await is_told_full(bea, "ada")
    assert value(net.folder / "ada", STORED) < limits.QUOTA_BYTES + 10_000
    first = await ada.discard(friend="bea")

    async def has_the_rest():
        return first + len(await ada.held(limit=100)) == 70

    await eventually(has_the_rest)

    async def knows_of_the_review():
        return (await bea.friends.get("ada")).their_hold == "review"

    await eventually(knows_of_the_review)


FLOODS = {
    "task": {"action": "a", "payload": f'"{LONG}"', "meta": "{}", "agent": "x", "timeout": 60},
    "result": {"task": bytes(16), "value": f'"{LONG}"'},
    "text": {"no text": LONG},
    "event": {"action": "a", "payload": f'"{LONG}"', "meta": "{}"},
    "hold": {"padding": LONG},
    "piece": {"file": bytes(16), "offset": 0, "data": LONG.encode()},
    "unknown": LONG,
    "deleted": LONG,
    "projects": {"names": [], "padding": LONG},
}


@pytest.mark.parametrize("kind", FLOODS)
async def test_nothing_else_fills_the_disk_either(net, kind):
    ada, bea = await net.friends("ada", "bea")
    with (home := home_of(bea)).write():
        for _ in range(120):
            outbox.post(home.db, 1, kind, FLOODS[kind])
    last = await bea.send("ada", "the end")
    if kind in ("task", "result", "text", "deleted", "projects"):  # which keep no body
        await reaches(bea, last, "delivered")
        assert value(net.folder / "ada", STORED) < 10_000
    else:
        await is_told_full(bea, "ada")
        assert value(net.folder / "ada", STORED) < limits.QUOTA_BYTES + limits.ENVELOPE_BYTES
        await ada.friends.block("bea")
        await ada.discard(friend="bea")
        assert value(net.folder / "ada", STORED) == 0


async def test_rows_without_a_body_count_too(net, monkeypatch):
    monkeypatch.setattr(limits, "QUOTA_BYTES", 100_000)
    monkeypatch.setattr(limits, "BATCH_MESSAGES", 100)
    _, bea = await net.friends("ada", "bea")
    with (home := home_of(bea)).write():
        outbox.enqueue(home.db, 1, [outbox.compose("text", None) for _ in range(5000)])
    await is_told_full(bea, "ada")
    assert value(net.folder / "ada", "SELECT count(*) FROM messages") < 700


async def test_files_are_fetched_unasked_only_within_the_quota_and_not_under_review(net, tmp_path):
    ada, bea = await net.open_alone("ada"), await net.open_alone("bea")
    for node in (ada, bea):
        await net.listen(node)
    await pair_up(ada, bea)
    await ada.trust("bea", "review")
    (file := tmp_path / "big.bin").write_bytes(os.urandom(2 * limits.MIB))
    sent = [await bea.send("ada", files=[file]) for _ in range(4)]
    await eventually(lambda: value(net.folder / "ada", "SELECT count(*) FROM held") == 4)
    await ada.release(sent[3].id)
    await eventually(lambda: value(net.folder / "ada", "SELECT count(*) FROM prefetches") == 3)
    assert size_of(net.folder / "ada/files") < 3 * limits.MIB
    await ada.trust("bea", "normal")
    await eventually(lambda: not value(net.folder / "ada", "SELECT count(*) FROM prefetches"))
    assert 4 * limits.MIB < size_of(net.folder / "ada/files") < limits.QUOTA_BYTES
    assert (await ada.save(sent[2].id, tmp_path / "saved"))[0].read_bytes() == file.read_bytes()


@pytest.fixture
async def flooded(net):
    """Ada, with 300 messages from Bea and then one from Cid."""
    ada, bea, cid = await net.friends("ada", "bea", "cid")
    sent = await asyncio.gather(*(bea.send("ada", str(n)) for n in range(300)))
    await reaches(bea, sent[-1], "delivered")
    await reaches(cid, await cid.send("ada", "cid's"), "delivered")
    return ada


@pytest.mark.parametrize("limit", [1, 5])
async def test_every_page_is_shared_between_senders(flooded, limit):
    first = await texts(flooded, limit)
    assert "cid's" in first
    rest = await texts(flooded, 301 - limit)
    assert [text for text in first + rest if text != "cid's"] == list(map(str, range(300)))


async def test_a_loop_is_not_kept_from_another_sender(flooded):
    assert (await anext(flooded.inbox())).text == "cid's"


async def test_a_few_messages_come_in_the_order_of_their_arrival(net):
    ada, bea, cid = await net.friends("ada", "bea", "cid")
    for number, node in enumerate([bea, bea, cid, bea, cid]):
        await reaches(node, await node.send("ada", str(number)), "delivered")
    assert [*await texts(ada, 1), *await texts(ada, 1), *await texts(ada, 3)] == list("01234")


async def test_long_messages_do_not_fill_every_tool_result(net, person):
    _, bea, cid = await net.friends("ada", "bea", "cid")
    for node, words in [(bea, LONG)] * 5 + [(cid, "cid's")]:
        await reaches(node, await node.send("ada", words), "delivered")
    async with person("ada", net.relay.url).agent() as agent:
        assert "cid's" in await agent.inbox() + await agent.inbox()


async def test_a_blocked_friends_mail_never_reaches_the_agent_unasked(net, flooded):
    agent = await net.open("ada", role="agent")
    await flooded.friends.block("bea")
    await flooded.trust("bea", "normal")
    await flooded.friends.unblock("bea")
    page = await agent.read()
    assert ([mail.text for mail in page.messages], page.held) == (["cid's"], 300)
    assert await agent.history("bea") == []
    await flooded.discard((await flooded.held())[0].id)
    assert await flooded.discard(friend="bea") == 299


async def test_one_friends_held_mail_hides_nobody_elses(net, flooded):
    for name in ("bea", "cid"):
        await flooded.trust(name, "review")
    assert "cid's" in [mail.text for mail in await flooded.held(limit=5)]
