"""The relay, as any client sees it."""

import time
from contextlib import suppress

import aiohttp
import msgspec
import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer
from hypothesis import given
from hypothesis import strategies as st
from support import eventually
from support.refusals import refused

from recado import limits
from recado.protocol import frames
from recado.protocol.identity import Identity
from recado.protocol.quote import prefix_of, quote_of
from recado.relay.store import Quotas
from recado.routes.relay import Relays

TOKEN, OTHER_TOKEN = b"t" * 32, b"o" * 32


@pytest.fixture
async def http():
    async with aiohttp.ClientSession() as session:
        yield session


@pytest.fixture
async def connect(http):
    async def open_socket(relay):
        return Client(await http.ws_connect(relay.url + frames.PATH, max_msg_size=0))

    return open_socket


class Client:
    def __init__(self, socket):
        self.socket = socket

    async def __call__(self, tag, *fields):
        await self.socket.send_bytes(msgspec.msgpack.encode([[tag, 1, *fields]]))
        return await self.reply()

    async def reply(self):
        ((tag, _, *rest),) = msgspec.msgpack.decode(await self.socket.receive_bytes(timeout=10))
        self.rest = rest
        return rest[0] if rest[0] is not None or tag != "done" else "done"

    async def settle(self, relay):
        self.me = me = Identity.generate(relay.url, time.time())
        self.bearer = await self("register", me.signed_card, me.prove(await self("challenge")))
        assert await self("login", me.fingerprint, self.bearer) == "done"
        assert await self.publish(TOKEN, OTHER_TOKEN) == "done"
        return self

    async def publish(self, *tokens):
        return await self("publish", self.me.signed_card, [frames.digest(t) for t in tokens])

    async def deposit(self, owner, token, size=100):
        return await self("deposit", owner.me.fingerprint, token, owner.me.card.header.ljust(size))


@pytest.fixture
def scene(net, connect):
    async def start(quotas=None, **options):
        relay = await net.add_relay(quotas, **options)
        return relay, await (await connect(relay)).settle(relay), await connect(relay)

    return start


async def test_health(net, http):
    assert (await http.get(net.relay.url + "/healthz")).status == 200


async def test_only_the_holder_of_a_key_gets_its_mailbox(scene):
    relay, ada, eve = await scene()
    card, impostor = ada.me.signed_card, Identity.generate(relay.url, time.time())
    assert await eve("register", card, impostor.prove(await eve("challenge"))) == "bad_signature"
    overheard = ada.me.prove(await ada("challenge"))
    assert await eve("register", card, overheard) == "no_challenge"
    await eve("challenge")
    assert await eve("register", card, overheard) == "bad_signature"
    assert await eve("login", ada.me.fingerprint, bytes(32)) == "unknown_bearer"
    assert await eve("collect", []) == await eve("publish", card, []) == "not_logged_in"
    await eve.settle(relay)
    assert await eve("publish", card, []) == "wrong_identity"


async def test_a_proof_made_for_another_relay_is_refused(scene):
    _, _, client = await scene(urls=["https://ours.invalid"])
    for url, refusal in ("https://ours.invalid", False), ("https://theirs.invalid", True):
        me = Identity.generate(url, time.time())
        answer = await client("register", me.signed_card, me.prove(await client("challenge")))
        assert (answer == "wrong_relay") == refusal


async def test_a_stolen_database_holds_no_token(scene):
    relay, ada, bea = await scene()
    await bea.deposit(ada, TOKEN)
    stored = b"".join(file.read_bytes() for file in relay.path.parent.glob(relay.path.name + "*"))
    assert frames.digest(ada.bearer) in stored
    assert ada.bearer not in stored
    assert TOKEN not in stored


async def test_a_look_up_needs_four_whole_words_and_is_rate_limited(scene):
    _, ada, eve = await scene()
    prefix = prefix_of(quote_of(ada.me.fingerprint))
    assert await eve("lookup", prefix) == [ada.me.signed_card]
    assert await eve("lookup", prefix ^ 1) == []
    answers = [await eve("lookup", 0) for _ in range(2 * limits.STRANGER_CALLS_PER_MINUTE)]
    assert "rate_limited" in answers


async def test_mail_is_pushed_and_kept_until_its_owner_acknowledges_it(scene):
    relay, ada, bea = await scene()
    assert await ada("collect", []) == []
    assert await bea.deposit(ada, TOKEN) == "done"
    ((id, envelope),) = await ada.reply()
    await bea.settle(relay)
    await bea("collect", [id])
    assert await ada("collect", []) == [[id, envelope]]
    assert await ada("collect", [id]) == []
    assert relay.envelopes() == []


async def test_revoking_one_token_touches_no_other(scene):
    _, ada, bea = await scene()
    assert await bea.deposit(ada, b"?" * 32) == "unknown_token"
    await bea.deposit(ada, TOKEN, 100)
    await bea.deposit(ada, OTHER_TOKEN, 200)
    await ada.publish(OTHER_TOKEN)
    assert await bea.deposit(ada, TOKEN) == "unknown_token"
    assert [len(envelope) for _, envelope in await ada("collect", [])] == [200]


async def test_quotas_say_when_to_retry_and_requests_crowd_out_nothing(scene):
    _, ada, bea = await scene(Quotas(mailbox_bytes=1500, friend_bytes=1000, requests=2))
    assert await bea.deposit(ada, None, limits.REQUEST_BYTES + 1) == "too_large"
    requests = [await bea.deposit(ada, None, 5000) for _ in range(3)]
    assert requests == ["done", "done", "too_many_requests"]
    assert await bea.deposit(ada, TOKEN, 1000) == "done"
    assert await bea.deposit(ada, TOKEN, 10) == "mailbox_full"
    assert await bea.deposit(ada, OTHER_TOKEN, 500) == "done"
    assert await bea.deposit(ada, OTHER_TOKEN, 10) == "mailbox_full"
    assert bea.rest[1] > 0
    await ada("collect", [id for id, _ in await ada("collect", [])])
    assert await bea.deposit(ada, TOKEN, 1000) == "done"


async def test_throttling_one_friend_touches_no_other(scene):
    _, ada, bea = await scene(deposit_rate=0.01)
    assert [await bea.deposit(ada, TOKEN) for _ in range(2)] == ["done", "rate_limited"]
    assert 0 < bea.rest[1] <= 100
    assert await bea.deposit(ada, OTHER_TOKEN) == "done"


async def test_envelopes_expire(scene):
    relay, ada, bea = await scene()
    await bea.deposit(ada, TOKEN)
    await relay.store.expire(time.time() + limits.RETENTION - 60)
    assert len(relay.envelopes()) == 1
    await relay.store.expire(time.time() + limits.RETENTION + 60)
    assert relay.envelopes() == []


async def test_a_relay_with_a_full_disk_says_so_and_keeps_what_it_has(scene):
    relay, ada, bea = await scene()
    await bea.deposit(ada, TOKEN)
    db = relay.store._db
    db.run(f"PRAGMA max_page_count = {db.value('PRAGMA page_count')}")
    assert await bea.deposit(ada, TOKEN, 500_000) == "relay_storage"
    assert len(await ada("collect", [])) == 1


async def test_malformed_frames_are_refused_and_the_connection_goes_on(scene):
    _, ada, bea = await scene()
    too_many = msgspec.msgpack.encode([["challenge", 1]] * (limits.FRAME_OPERATIONS + 1))
    for frame in (b"", b"\xc1", b"\x91" * 100_000, b"\xdd\xff\xff\xff\xff", b"\x80", too_many):
        await bea.socket.send_bytes(frame)
        assert await bea.reply() == "bad_frame"
    await bea.socket.send_str("hello")
    assert await bea.reply() == "bad_frame"
    assert await bea("dance") == await bea("deposit", "ada", None, 7) == "bad_operation"
    assert await bea.deposit(ada, TOKEN) == "done"


async def test_an_oversized_frame_ends_only_its_own_connection(scene):
    _, ada, eve = await scene()
    with suppress(ConnectionError):
        await eve.socket.send_bytes(bytes(limits.FRAME_BYTES + 1))
    await eve.socket.receive(timeout=10)
    await eventually(lambda: eve.socket.closed)
    assert await ada("collect", []) == []


async def test_a_client_follows_no_redirect(net):
    async def elsewhere(_):
        raise web.HTTPFound(net.relay.url + frames.PATH)

    async with RawTestServer(elsewhere) as server, Relays() as relays:
        with refused("relay_unreachable", "302"):
            await relays.link(f"http://127.0.0.1:{server.port}")


_ANYTHING = st.recursive(
    st.none() | st.integers(-(2**63), 2**64 - 1) | st.binary() | st.floats() | st.text(),
    lambda inner: st.lists(inner, max_size=5),
)
_TAGS = st.sampled_from([request.__name__.lower() for request in frames.Request.__args__])


@given(st.lists(st.builds(lambda t, f: [t, 1, *f], _TAGS, st.lists(_ANYTHING, max_size=4))))
def test_every_request_in_a_frame_is_read_or_refused_by_itself(requests):
    read = frames.read_requests(msgspec.msgpack.encode(requests))
    assert [request.ref for request in read] == [1] * len(requests)
