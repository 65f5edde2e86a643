"""Taking a paired friend's POST. All that is refused here is refused before any decryption."""

import math
import time
from collections import Counter, OrderedDict
from contextlib import suppress

from aiohttp import web

from recado import limits
from recado.delivery import direct_sender
from recado.errors import StorageError
from recado.files import uploads
from recado.protocol import direct
from recado.protocol.card import HEADER_BYTES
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

    async def take(self, request: web.Request) -> web.Response:
        header = request.headers.get
        body = await self._read(request, self._door(request)[0].id)
        door, key = self._door(request)  # again: they may have been removed meanwhile
        stamp = direct.Stamp(header(direct.TIMESTAMP, ""), header(direct.PORT, ""))
        signature = direct.sign_request(key, stamp, body)
        if not direct.is_same(signature, header(direct.SIGNATURE, "")):
            raise forbidden()
        response = self._objection(door, stamp, signature, body) or self._keep(request, stamp, body)
        assert isinstance(response.body, bytes)
        proof = direct.sign_answer(key, signature, response.status, response.body)
        response.headers[direct.SIGNATURE] = proof
        return response

    def _door(self, request: web.Request) -> tuple[DirectAddress, bytes]:
        key_id = request.headers.get(direct.KEY, "")
        door = DirectAddress.find(self._home.db, "key_id = ?", key_id) if key_id.isascii() else None
        if door is None or door.their_key is None:
            raise forbidden()
        return door, door.their_key

    async def _read(self, request: web.Request, peer: int) -> bytes:
        if self._reading[peer] >= limits.DIRECT_AT_ONCE:
            raise web.HTTPTooManyRequests(text="Too many at once.", headers={"Retry-After": "1"})
        self._reading[peer] += 1
        try:
            return await body_of(request, limits.ENVELOPE_BYTES)
        finally:
            self._reading[peer] -= 1

    def _objection(
        self, door: DirectAddress, stamp: direct.Stamp, signature: str, body: bytes
    ) -> web.Response | None:
        """The rate comes late, so that neither a forgery nor a replay uses up a friend's."""
        now = time.monotonic()
        if not is_fresh(stamp.timestamp):
            return web.Response(status=400, text=CLOCK_REFUSAL)
        while self._taken and next(iter(self._taken.values())) < now:
            self._taken.popitem(last=False)
        if signature in self._taken:
            return web.Response(status=409, text="This request was taken already.")
        if wait := self._rate.spend(door.id, now):
            later = {"Retry-After": str(math.ceil(wait))}
            return web.Response(status=429, text="Too many requests.", headers=later)
        self._taken[signature] = now + 2 * limits.CLOCK_SKEW
        if len(body) == direct.FILE_REQUEST.size and body[0] == 0:
            chunk = uploads.chunk_for(self._home, door.id, *direct.FILE_REQUEST.unpack(body))
            return web.Response(status=404 if chunk is None else 200, body=chunk or b"")
        me = Profile.of(self._home.db).identity
        if body and body[:HEADER_BYTES] != me.card.header:
            return web.Response(status=412, body=me.signed_card)
        return None

    def _keep(self, request: web.Request, stamp: direct.Stamp, envelope: bytes) -> web.Response:
        port = int(stamp.port) if stamp.port.isdecimal() and len(stamp.port) < 6 else 0
        with suppress(StorageError):
            if envelope:
                with self._home.write():
                    self._home.db.run("INSERT INTO doorstep (envelope) VALUES (?)", envelope)
                    if 0 < port < 65536:
                        direct_sender.sighted(
                            self._home, self._door(request)[0], origin_of(request), port
                        )
            return web.Response(text="ok")
        return web.Response(status=503, text="The disk cannot be written.")
