"""Each target gives its seeds, and a function that may refuse any bytes but must never break.

Signatures would stop a fuzzer at once, so what it makes up is signed and sealed for it.
"""

import time
from contextlib import asynccontextmanager, suppress

import msgspec
from aiohttp import WSMessage, WSMsgType

from recado.errors import Malformed, RecadoError
from recado.protocol import address, card, frames, listing, quote, roster, wire
from recado.protocol.batch import Batch, Introduction, Item
from recado.relay.connection import Connection
from recado.relay.options import RelayOptions
from recado.relay.rules import Quotas
from recado.relay.state import RelayState
from recado.relay.stores import open_store

TARGETS = {}
_SIGNATURE = 64


def target(make):
    TARGETS[make.__name__] = asynccontextmanager(make)
    return make


@target
async def quotes_and_links(scene):
    async def feed(data):
        typed = data.decode(errors="surrogateescape")
        with suppress(RecadoError):
            address.parse_place(typed)
        try:
            found = address.parse_target(typed)
        except RecadoError as error:
            str(error).encode()
            return
        again = address.parse_target(address.address_of(found.quote, found.relay))
        assert (again.quote, again.relay) == (found.quote, found.relay)
        quote.prefix_of(found.quote)

    ours = quote.quote_of(scene.ada.fingerprint)
    typed = scene.link, ours, f"{ours}@relay.example.com/a", f"{ours}@http://[::1]:80", "[::1]:9876"
    once_fatal = "[]@", f"{ours}@[]@", f"{ours}@http://[:C0]:80"
    yield [text.encode() for text in (*typed, *once_fatal)], feed


@target
async def cards(scene):
    async def feed(data):
        for signed in (data, scene.bea.sign(card.CARD_LABEL, data) + data):
            with suppress(Malformed):
                found = card.verify_card(signed, scene.bea.fingerprint)
                address.is_loopback(address.host_of(found.relay or ""))
                assert signed != data or data == scene.bea.signed_card

    yield [scene.bea.signed_card, scene.bea.signed_card[_SIGNATURE:]], feed


@target
async def listings(scene):
    async def feed(data):
        with suppress(Malformed):
            listing.verify(scene.bea.sign(listing.LISTED, data) + data, time.time())

    yield [scene.listing[_SIGNATURE:]], feed


@target
async def rosters(scene):
    friend, member = scene.endpoints[0], scene.endpoints[-1]
    kind, body = scene.db.row(
        "SELECT kind, body FROM messages WHERE kind LIKE '%roster%' AND NOT outgoing"
    )
    update = msgspec.msgpack.decode(body)

    async def feed(data):
        update["rosters"] = [scene.bea.sign(roster._LABEL, data) + data]
        for endpoint in (friend, member):
            await scene.hear(scene.seal(_batch(scene, endpoint, kind, wire.encode(update))))

    latest = roster.read(update["rosters"][-1])
    yield [wire.encode(msgspec.structs.replace(latest, epoch=latest.epoch + 1))], feed


@target
async def envelopes(scene):
    yield [scene.seal(_batch(scene, scene.endpoints[0], "text", b"\x80"))], scene.hear


@target
async def batches(scene):
    async def feed(data):
        await scene.hear(scene.seal(data))

    seeds = [
        _batch(scene, endpoint, "text", wire.encode({"text": "hi"})) for endpoint in scene.endpoints
    ]
    for endpoint in scene.endpoints:
        ids = scene.db.run("SELECT id FROM messages WHERE outgoing AND peer = ?", endpoint.id)
        about = scene.bea.fingerprint, scene.ada.fingerprint, endpoint.their_token
        request = Introduction(scene.bea.signed_card, "bea", "a note", bytes(16))
        seeds += [
            wire.encode(Batch(*about, request=request)),
            wire.encode(Batch(*about, endpoint.our_token, bye=True, farewell=bytes(80))),
            *(
                wire.encode(Batch(*about, endpoint.our_token, got=id, read=(id,)))
                for (id,) in ids[:1]
            ),
        ]
    yield seeds, feed


@target
async def messages(scene):
    """The first byte picks the friendship or the member, the second the kind."""
    kinds = sorted(scene.home.registry.kinds)

    async def feed(data):
        endpoint, kind = data.ljust(2)[:2]
        endpoint, kind = scene.endpoints[endpoint % len(scene.endpoints)], kinds[kind % len(kinds)]
        await scene.hear(scene.seal(_batch(scene, endpoint, kind, data[2:])))

    endpoints = [endpoint.id for endpoint in scene.endpoints]
    rows = scene.db.run("SELECT peer, kind, body FROM messages")
    known = [row for row in rows if row[0] in endpoints and row[1] in kinds]
    yield (
        [bytes([endpoints.index(peer), kinds.index(kind)]) + body for peer, kind, body in known],
        feed,
    )


@target
async def frames_on_sqlite(scene):
    async with _relay(scene, str(scene.folder / "fuzzed.db")) as fuzzed:
        yield fuzzed


@target
async def frames_on_postgres(scene):
    async with _relay(scene, scene.postgres_url) as fuzzed:
        yield fuzzed


def _batch(scene, endpoint, kind, body):
    about = scene.bea.fingerprint, scene.ada.fingerprint, endpoint.their_token, endpoint.our_token
    return wire.encode(Batch(*about, items=(Item(bytes(16), kind, 0, body),)))


class _Socket:
    def __init__(self, *sent):
        self._sent = sent

    async def __aiter__(self):
        for data in self._sent:
            yield WSMessage(WSMsgType.BINARY, data, None)

    async def send_bytes(self, data):
        for reply in frames.read_replies(data):
            assert getattr(reply, "code", None) != "relay_storage"


@asynccontextmanager
async def _relay(scene, db):
    store, me, token = await open_store(db, Quotas()), scene.bea, bytes(32)
    hub = RelayState(store, RelayOptions(deposit_rate=0, stranger_rate=0))
    await store.register(me.fingerprint, me.signed_card, frames.digest(token))
    login = wire.encode([frames.Login(1, me.fingerprint, token)])

    async def feed(data):
        with suppress(Malformed):
            frames.read_replies(data)
        await Connection(hub, _Socket(login, data), b"", "127.0.0.1").serve()

    requests = [
        frames.Challenge(1),
        frames.Register(1, me.signed_card, bytes(64), token),
        frames.Publish(1, me.signed_card, [frames.digest(token)]),
        frames.Deposit(1, me.fingerprint, token, me.card.header + b"sealed"),
        frames.Holds(1, me.fingerprint, token),
        frames.Remind(1, me.fingerprint, me.signed_card),
        frames.Collect(1, [1, 2**53]),
        frames.Lookup(1, 2**55 - 1),
        frames.Pin(1, 2**53, 0, b"step"),
        frames.Peek(1, 2**53, 0),
        frames.Put(1, bytes(16), 4, 0, b"file"),
        frames.Get(1, me.fingerprint, bytes(16), 2**53),
        frames.Drop(1, bytes(16)),
        frames.Advertise(1, scene.listing),
        frames.Search(1, 'tradução "pt" 翻訳', ["pt"], False, 2**53),
        frames.Withdraw(1, listing.id_of(scene.listing), bytes(64)),
    ]
    try:
        yield [wire.encode([request]) for request in requests], feed
    finally:
        await store.close()
