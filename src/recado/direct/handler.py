"""Taking a paired friend's requests. What is refused here is refused before any decryption."""

import asyncio
import math
import time
from collections import Counter, OrderedDict
from contextlib import suppress
from datetime import datetime

from aiohttp import WSMsgType, web

from recado import limits
from recado.direct import addresses
from recado.errors import Malformed, StorageError
from recado.files import uploads
from recado.protocol import direct, wire
from recado.protocol.card import HEADER_BYTES
from recado.protocol.direct import Answer
from recado.store import direct_addresses
from recado.store.direct_addresses import DirectAddress
from recado.store.home import Home
from recado.store.profile import Profile
from recado.util.http_server import CLOCK_REFUSAL, body_of, forbidden, is_fresh, origin_of
from recado.util.rate_limit import RateLimit


class DirectHandler:
    def __init__(self, home: Home, rate: float) -> None:
        self._home = home
        self._rate = RateLimit(rate, limits.MINUTE)
        self._reading = Counter[int]()
        self._taken: OrderedDict[str, float] = OrderedDict()  # signatures, until they are stale
        self._streams: dict[int, web.WebSocketResponse] = {}  # one for each friend

    async def handle(self, http: web.Request) -> web.Response:
        """Answer a POST."""
        request = _request_of(http)
        body = await self._read(http, self._sender(request)[0].id)
        answer = self._answer(request._replace(body=body), origin_of(http))
        headers = {direct.SIGNATURE: answer.signature}
        if answer.retry_after:
            headers["Retry-After"] = str(answer.retry_after)
        return web.Response(status=answer.status, body=answer.body, headers=headers)

    async def stream(self, http: web.Request) -> web.WebSocketResponse:
        """Answer one request after another on a WebSocket, which an empty request opens."""
        opening, origin = _request_of(http), origin_of(http)
        if self._answer(opening, origin).status != 200:
            raise forbidden()
        socket = web.WebSocketResponse(
            timeout=0,
            receive_timeout=limits.DIRECT_IDLE,
            autoping=False,
            compress=False,
            max_msg_size=limits.DIRECT_FRAME_BYTES + limits.KIB,
        )
        await socket.prepare(http)
        peer = self._sender(opening)[0].id
        earlier, self._streams[peer] = self._streams.get(peer), socket
        with suppress(Malformed, web.HTTPForbidden, OSError):  # a time-out is an OSError too
            if earlier is not None:
                await earlier.close(drain=False)
            while (frame := await socket.receive()).type is WSMsgType.BINARY:
                request = wire.decode(frame.data, direct.Request, "bad_frame")
                await socket.send_bytes(wire.encode(self._answer(request, origin)))
                await asyncio.sleep(0)  # a full buffer gives frames without ever yielding
        if self._streams.get(peer) is socket:
            del self._streams[peer]
        return socket

    async def close_streams(self, _: web.Application) -> None:
        await asyncio.gather(*(each.close(drain=False) for each in self._streams.values()))

    def _answer(self, request: direct.Request, origin: str) -> Answer:
        """Check a request's signature, act on it, and sign the answer."""
        address, key = self._sender(request)  # each time: they may have been removed meanwhile
        signature = direct.sign_request(key, request.stamp, request.body)
        if not direct.is_same(signature, request.signature):
            raise forbidden()
        answer = self._early_answer(address, request) or self._store(request, origin)
        proof = direct.sign_answer(key, signature, answer.status, answer.body)
        return answer._replace(signature=proof)

    def _sender(self, request: direct.Request) -> tuple[DirectAddress, bytes]:
        key_id = request.key_id
        address = DirectAddress.with_key_id(self._home.db, key_id) if key_id.isascii() else None
        if address is None or address.their_key is None:
            raise forbidden()
        return address, address.their_key

    async def _read(self, request: web.Request, peer: int) -> bytes:
        if self._reading[peer] >= limits.DIRECT_AT_ONCE:
            raise web.HTTPTooManyRequests(text="Too many at once.", headers={"Retry-After": "1"})
        self._reading[peer] += 1
        try:
            return await body_of(request, limits.ENVELOPE_BYTES)
        finally:
            self._reading[peer] -= 1

    def _early_answer(self, address: DirectAddress, request: direct.Request) -> Answer | None:
        """The answer, unless this is an envelope to store.

        The rate is checked late, so that neither a forgery nor a replay uses up a friend's.
        """
        now, body = time.monotonic(), request.body
        if not is_fresh(request.stamp.timestamp):
            return Answer(400, CLOCK_REFUSAL.encode())
        while self._taken and next(iter(self._taken.values())) < now:
            self._taken.popitem(last=False)
        if request.signature in self._taken:
            return Answer(409, b"This request was taken already.")
        if wait := self._rate.spend(address.id, now):
            return Answer(429, b"Too many requests.", math.ceil(wait))
        self._taken[request.signature] = now + 2 * limits.CLOCK_SKEW
        if len(body) == direct.FILE_REQUEST.size and body[0] == 0:
            chunk = uploads.chunk_for(self._home, address.id, *direct.FILE_REQUEST.unpack(body))
            return Answer(404 if chunk is None else 200, chunk or b"")
        me = Profile.of(self._home.db).identity
        if body and body[:HEADER_BYTES] != me.card.header:
            return Answer(412, me.signed_card)
        return None

    def _store(self, request: direct.Request, origin: str) -> Answer:
        named = request.stamp.port
        port = int(named) if named.isdecimal() and len(named) < 6 else 0
        with suppress(StorageError):
            if request.body:
                with self._home.write():
                    direct_addresses.add_envelope(self._home.db, request.body)
                    if 0 < port < 65536:
                        self._follow_sender(request, origin, port)
            return Answer(200, b"ok")
        return Answer(503, b"The disk cannot be written.")

    def _follow_sender(self, request: direct.Request, origin: str, port: int) -> None:
        """Note where a request came from, unless it is a replay that a restart has let through."""
        db, (address, _) = self._home.db, self._sender(request)
        signed_at = datetime.fromisoformat(request.stamp.timestamp.upper()).timestamp()
        if direct_addresses.is_newest_request(db, address.id, signed_at):
            addresses.record_address(db, address, origin, port)


def _request_of(http: web.Request) -> direct.Request:
    """All but its body."""
    key_id, timestamp, port, signature = (
        http.headers.get(name, "")
        for name in (direct.KEY, direct.TIMESTAMP, direct.PORT, direct.SIGNATURE)
    )
    return direct.Request(key_id, direct.Stamp(timestamp, port), signature, b"")
