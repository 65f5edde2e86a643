"""Nobody takes the room that a mailbox has for others, on either store."""

import asyncio
import time
from collections import Counter

import msgspec
import pytest
from support import eventually, on_both_stores
from support.client import OTHER_TOKEN, TOKEN

from recado import limits
from recado.protocol import envelope
from recado.protocol.batch import Batch
from recado.protocol.card import read_card
from recado.protocol.identity import Identity
from recado.relay import rules
from recado.relay.options import client_key, parse_address, parse_network
from recado.relay.rules import PendingDeposit, Quotas

pytestmark = on_both_stores

LOOPBACK = (parse_network("127.0.0.1"),)
JUNK = rules.SMALLEST_ENVELOPE_BYTES


async def fill(client, owner, token):
    """Deposit ever smaller envelopes until none is taken. Gives the bytes that were."""
    taken = 0
    for size in (10_000, 1000, 100, 10):
        while (answer := await client.deposit(owner, token, size)) == "done":
            taken += size
        assert answer == "mailbox_full"
    return taken


async def sizes_in(relay, owner):
    return Counter(each.size for each in await relay.store.waiting(owner.me.fingerprint, 1000))


@pytest.fixture
def connect_from(connect):
    """The relay takes these tests for its proxy, and so believes whom they name."""
    return lambda relay, address: connect(relay, headers={"X-Forwarded-For": address})


async def test_whoever_holds_several_tokens_leaves_each_other_its_reserve(scene):
    _, ada, eve = await scene(Quotas(mailbox_bytes=200_000, friend_bytes=100_000), deposit_rate=0)
    seat, lobby, second_seat, second_lobby = eves = [bytes([n]) * 32 for n in range(4)]
    await ada.publish(*eves, TOKEN)
    taken = [await fill(eve, ada, token) for token in (seat, lobby, second_seat, second_lobby)]
    assert taken == [100_000, 50_000, 10_000, 10_000]
    assert await fill(eve, ada, TOKEN) == 10_000


async def test_changing_tokens_wins_a_mailbox_no_more_room(scene):
    _, ada, eve = await scene(Quotas(mailbox_bytes=200_000), deposit_rate=0)
    tokens, taken = [], 0
    for n in range(6):  # each is filled while the reserves are at their largest
        tokens.append(bytes([n]) * 32)
        await ada.publish(*tokens)
        taken += await fill(eve, ada, tokens[-1])
    assert taken == 200_000


async def test_tiny_envelopes_take_a_bounded_number_of_rows(scene):
    _, ada, eve = await scene(Quotas(friend_envelopes=3))
    answers = [await eve.deposit(ada, TOKEN, 10) for _ in range(4)]
    assert answers == ["done", "done", "done", "mailbox_full"]
    assert await eve.deposit(ada, OTHER_TOKEN) == "done"


async def test_what_is_too_short_to_be_a_request_takes_no_place(scene):
    relay, ada, eve = await scene()
    for size in [10] * limits.WAITING_REQUESTS + [JUNK - 1]:
        assert await eve.deposit(ada, None, size) == "bad_size"
    bea, card = Identity.generate(relay.url, time.time()), ada.me.card
    ratchet = bea.account.start_ratchet(card.x25519, card.fallback)
    least = envelope.seal(bea, card, ratchet, Batch(bea.fingerprint, card.fingerprint, TOKEN))
    assert await eve("deposit", card.fingerprint, None, least) == "done"
    assert await sizes_in(relay, ada) == {JUNK: 1}


@pytest.mark.parametrize(
    "addresses",
    [
        [f"192.0.2.{n}" for n in range(20)],
        [f"2001:db8:1:{n:x}::1" for n in range(60)],
    ],
    ids=["twenty addresses", "the subnets of one site"],
)
async def test_a_flood_of_requests_displaces_only_itself(
    scene, connect_from, addresses, monkeypatch
):
    relay, ada, _ = await scene(proxies=LOOPBACK)
    flooders = [await connect_from(relay, address) for address in addresses]
    junk = ["deposit", 1, ada.me.fingerprint, None, ada.me.card.header.ljust(JUNK)]

    async def flood():
        async def burst(client):
            await client.socket.send_bytes(msgspec.msgpack.encode([junk] * 5))
            await client.socket.receive_bytes(timeout=10)

        await asyncio.gather(*map(burst, flooders))

    before, during = await apart_from(relay, ada, addresses, connect_from)
    assert await before.deposit(ada, None, 3000) == "done"
    await flood()
    assert await during.deposit(ada, None, 4000) == "done"
    await flood()
    monkeypatch.setattr(limits, "REQUEST_TENURE", -1)  # however long the owner stays away
    await flood()
    assert await sizes_in(relay, ada) == {3000: 1, 4000: 1, JUNK: limits.WAITING_REQUESTS - 2}


async def apart_from(relay, owner, addresses, connect_from):
    """Two honest clients. One address in 65,536 counts as another, so those are passed over."""

    def source(address):
        return rules.source_of(owner.me.fingerprint, client_key(parse_address(address)))

    taken = set(map(source, addresses))
    free = {source(each): each for each in (f"198.51.100.{n}" for n in range(9))}
    first, second, *_ = (address for key, address in free.items() if key not in taken)
    return await connect_from(relay, first), await connect_from(relay, second)


@pytest.mark.parametrize("sources", [range(50), [None] * 50, [99] * 50])
async def test_no_request_holds_its_place_against_others_for_long(scene, sources):
    """Junk from many addresses, from before an upgrade, or from the newcomer's own address."""
    relay, ada, _ = await scene()
    to, header, then = ada.me.fingerprint, ada.me.card.header, time.time()
    for source in sources:
        await relay.store.deposit(PendingDeposit(to, b"", header.ljust(JUNK), then, source))
    later = then + limits.REQUEST_TENURE + 1
    with pytest.raises(rules.Refusal, match="stale_card"):
        await relay.store.deposit(PendingDeposit(to, b"", bytes(3000), later, 99))
    assert await sizes_in(relay, ada) == {JUNK: 50}
    await relay.store.deposit(PendingDeposit(to, b"", header.ljust(3000), later, 99))
    assert await sizes_in(relay, ada) == {JUNK: 49, 3000: 1}


async def test_an_invite_link_works_through_a_flood_while_its_maker_is_away(net, connect_from):
    relay = await net.add_relay(proxies=LOOPBACK)
    ada, bea = [await net.open(name, relay=relay.url) for name in ("ada", "bea")]
    await ada.sync()
    link, to = (await ada.friends.invite()).link, bytes.fromhex((await ada.whoami()).fingerprint)
    await net.close(ada)
    (card,) = await relay.store.cards_between(to, to)
    junk = read_card(card).header.ljust(JUNK)
    flooders = [await connect_from(relay, f"192.0.2.{n}") for n in range(3)]

    async def flood():
        answers = [await each("deposit", to, None, junk) for each in flooders * 20]
        assert answers[-1] == "too_many_requests"

    async def has_arrived():
        return any(each.size > JUNK for each in await relay.store.waiting(to, 1000))

    await flood()
    await bea.friends.add(link)
    await eventually(has_arrived)
    await net.close(bea)
    await flood()
    ada = await net.open("ada", relay=relay.url)
    await ada.sync()
    assert (await ada.friends.get("bea")).state == "active"
