"""Relays other than LocalRelay: the program `nostr-relay`, and the limits of strfry."""

import asyncio
import json
import secrets
import time

import pytest
from support import bad_nostr as bad
from support import eventually
from support.nodes import pair_up, reaches, texts
from support.nostr import OTHER

from recado import limits
from recado.delivery.nostr import subscriber
from recado.protocol import nostr_events


@pytest.fixture
def other(nostr, tmp_path):
    if not (OTHER / "ready").exists():
        pytest.skip("needs nostr-relay: `make .venv-nostr-relay/ready`, with Python 3.11 to 3.13")
    return nostr.other(tmp_path / "nostr-relay")


async def story(net, text_bytes):
    """A link, short and long texts, a file, mail that waits, and a pairing code."""
    ada, bea = await net.friends("ada", "bea", nostr=True)
    sent = await ada.send("bea", "hello")
    assert await texts(bea, 1) == ["hello"]
    await reaches(ada, sent, "read")

    await ada.send("bea", long := secrets.token_hex(text_bytes // 2))
    assert await texts(bea, 1, timeout=60) == [long]

    await net.close(bea)
    (source := net.folder / "plan.bin").write_bytes(secrets.token_bytes(50_000))
    await bad.reaches_relay(ada, await ada.send("bea", "the plan", files=[source]))
    bea = await net.open("bea")
    (mail,) = (await bea.read(wait=30)).messages
    (saved,) = await bea.save(mail.id, net.folder / "saved")
    assert saved.read_bytes() == source.read_bytes()

    cid = await net.open("cid", nostr=True)
    await pair_up(ada, cid)
    await cid.send("ada", "paired")
    assert await texts(ada, 1) == ["paired"]
    return ada, bea, cid


async def test_the_basic_story_works_on_nostr_relay(other, nostr, net, monkeypatch):
    """It takes 4,096 characters and does not say so. A refusal names no event, and throttles."""
    monkeypatch.setattr(subscriber, "_DELETE_EVERY", 0.5)
    monkeypatch.setattr(limits, "NOSTR_BURST", 500)
    async with bad.proxies_for([other]) as (proxy,):
        nostr.offer([proxy.url])
        _, bea, _ = await story(net, limits.TEXT_BYTES)
        assert {refusal[1] for refusal in proxy.refusals} == {""}
        assert len(proxy.refusals) <= limits.NOSTR_WINDOW

        async def is_deleted():
            return not await proxy.stored(**bad.mail_for(bad.inbox_of(bea)))

        await eventually(is_deleted)
        await net.stop()


def check_for_strfry(message):
    """The limits of the strfry.conf that it comes with, and those in its source."""
    assert len(json.dumps(message, separators=(",", ":"))) <= 131_072
    match message:
        case ["EVENT" | "AUTH", event]:
            assert len(json.dumps(event, separators=(",", ":"))) <= 65_536
            assert -94_608_000 < event["created_at"] - time.time() < 900
            assert len(event["tags"]) <= 2000
            for name, value in event["tags"]:
                assert len(value) <= 1024
                assert name not in ("e", "p") or len(bytes.fromhex(value)) == 32
                assert name != "expiration" or int(value) > time.time()
        case ["REQ", name, wanted]:
            assert 0 < len(name) <= 64
            assert set(wanted) <= {"kinds", "authors", "limit", "until", "#p", "#d"}
            assert 0 < wanted["limit"] <= 500
            assert all(value != [] for value in wanted.values())
            assert 32 * len(wanted.get("authors", [])) <= 65_535
            assert all(len(value) <= 255 for value in wanted.get("#d", []))
        case _:
            assert message[0] == "CLOSE"


async def test_all_that_we_say_is_within_the_limits_of_strfry(nostr, net, monkeypatch):
    bad.be_quick(monkeypatch)
    async with bad.proxies_for(nostr.local(1, per_minute=100_000)) as (proxy,):
        await proxy.become(bad.Strfry())
        nostr.offer([proxy.url])
        await asyncio.gather(*map(net.close, await story(net, 200_000)))
    assert {event["kind"] for event in proxy.events()} == {5, 1059, 30078}
    assert max(len(event["content"]) for event in proxy.events()) > 50_000
    for message in proxy.heard:
        check_for_strfry(message)


def test_the_most_friends_are_within_the_limits_of_strfry():
    authors = [secrets.token_hex(32) for _ in range(limits.NOSTR_AUTHORS)]
    wanted = nostr_events.deposits(authors[0], authors, limits.NOSTR_PAGE)
    check_for_strfry(["REQ", "1", bad.plain(wanted)])
    # Each group of authors has a subscription, and a second while it is paged.
    assert 2 * limits.FRIENDS / limits.NOSTR_AUTHORS + 10 <= 200
