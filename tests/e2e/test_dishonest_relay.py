"""What a relay cannot do to two real MCP servers."""

import asyncio
import sqlite3
import time
from contextlib import closing

import pytest
from support import eventually
from support.meddler import Meddler

from recado import Node
from recado.protocol import envelope, wire
from recado.protocol.batch import Batch, Item
from recado.protocol.card import read_card
from recado.protocol.identity import Identity


@pytest.fixture
async def meddler(relay):
    async with Meddler().before(relay.url) as started:
        yield started


@pytest.fixture
def person(person, meddler):
    return lambda name: person(name, meddler.url)


def stored(person, sql):
    with closing(sqlite3.connect(person.home / "home.db")) as db:
        return db.execute(sql).fetchone()


def forge(sender, recipient, meddler, **claims):
    """The best that a relay can make: it knows both cards and both tokens, but no private key."""
    card, grant, token = stored(sender, "SELECT card, our_token, their_token FROM peers")
    to, (claimed,) = read_card(card), stored(recipient, "SELECT fingerprint FROM peers")
    impostor = Identity.generate(meddler.url, time.time())
    ratchet = impostor.account.start_ratchet(to.x25519, to.fallback)
    batch = Batch(claimed, to.fingerprint, grant, token, **claims)
    return to.fingerprint, token, envelope.seal(impostor, to, ratchet, batch)


async def test_an_altered_envelope_is_dropped_and_the_message_comes_again(pair, meddler):
    altered = []

    def flip_a_bit_once(request):
        if request[0] == "deposit" and not altered:
            altered.append(request[4])
            request[4] = request[4][:-1] + bytes([request[4][-1] ^ 1])

    async with pair[0].agent() as ada, pair[1].agent() as bea:
        await ada.call("whoami"), await bea.call("whoami")
        meddler.on_request = flip_a_bit_once
        await ada.call("send_message", to="bea", text="pay 10")
        assert await bea.inbox(wait_seconds=20) == ["pay 10"]
        assert altered
        assert len((await bea.call("read_history"))["messages"]) == 1


async def test_replaying_every_envelope_adds_nothing(pair, meddler):
    async with pair[0].agent() as ada, pair[1].agent() as bea:
        await ada.call("send_message", to="bea", text="pay 10")
        assert await bea.inbox(wait_seconds=20) == ["pay 10"]
        recorded = list(meddler.deposits)  # the friend request among them
        assert any(token is None for _, token, _ in recorded)
        for deposit in recorded:
            await meddler.deposit(*deposit)
        await ada.call("send_message", to="bea", text="last")
        assert await bea.inbox(wait_seconds=20) == ["last"]
        listed = await ada.call("list_friends")
        assert (listed["requests"], listed["friends"][0]["state"]) == ([], "active")


async def test_a_forged_receipt_or_message_counts_for_nothing(pair, meddler):
    async with pair[0].agent() as ada:
        sent = await ada.call("send_message", to="bea", text="are you there?")
        id = bytes.fromhex(sent["id"])  # which a relay would not even know
        lie = Item(bytes(16), "text", 0, wire.encode({"text": "forged"}))
        await meddler.deposit(*forge(pair[1], pair[0], meddler, got=id, read=(id,), items=(lie,)))
        await meddler.deposit(*forge(pair[1], pair[0], meddler, bye=True))
        assert await ada.inbox() == []
        assert await ada.status(sent) == "sent"
        async with pair[1].agent():
            await ada.sees(sent, "delivered")


async def test_a_swapped_key_is_refused_and_nothing_is_sealed_to_it(pair, meddler):
    impostor = Identity.generate(meddler.url, time.time() + 1000)
    deposits = set()

    def hold_back(request):
        if request[0] == "deposit":
            deposits.add(request[1])
            request[3] = bytes(32)

    def offer_other_keys(reply):
        if reply[0] == "refused" and reply[1] in deposits:
            reply[2:] = ["stale_card", 0, impostor.signed_card]

    meddler.on_request, meddler.on_reply = hold_back, offer_other_keys
    async with pair[0].agent() as ada:
        pinned = (await ada.call("list_friends"))["friends"][0]["fingerprint"]
        sent = await ada.call("send_message", to="bea", text="for bea alone")
        assert sent["status"] == "queued"
        assert "not your friend's" in sent["notice"]
        await eventually(lambda: len(deposits) > 2)
        assert not any(e.startswith(impostor.card.header) for _, _, e in meddler.deposits)
        assert (await ada.call("list_friends"))["friends"][0]["fingerprint"] == pinned

        meddler.on_request = meddler.on_reply = lambda _: None
        async with pair[1].agent() as bea:
            assert await bea.inbox(wait_seconds=20) == ["for bea alone"]


async def test_a_look_up_that_gives_another_identity_is_refused(person, meddler):
    impostor = Identity.generate(meddler.url, time.time())

    def swap(reply):
        if reply[0] == "done" and isinstance(reply[2], list):
            reply[2] = [impostor.signed_card]

    meddler.on_reply = swap
    async with person("ada").agent() as ada, person("bea").agent() as bea:
        error = await bea.error("add_friend", quote=(await ada.call("whoami"))["quote"])
        assert error["code"] == "key_mismatch"
        assert meddler.deposits == []


async def test_reordered_envelopes_arrive_in_order(pair, meddler):
    def reverse(reply):
        if reply[0] == "mail":
            reply[2].reverse()

    async with Node.open(pair[0].home) as ada:
        for number in range(4):
            await ada.send("bea", str(number))
            await ada.sync()
        meddler.on_reply = reverse
        async with pair[1].agent() as bea, asyncio.timeout(30):
            arrived = []
            while len(arrived) < 4:
                arrived += await bea.inbox(wait_seconds=20)
    assert arrived == ["0", "1", "2", "3"]
