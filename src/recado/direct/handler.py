"""Taking a paired friend's POST. All that is refused here is refused before any decryption."""

import math
import time
from collections import Counter, OrderedDict
from contextlib import suppress

from aiohttp import web

from recado import limits
from recado.direct import addresses
from recado.errors import StorageError
from recado.files import uploads
from recado.protocol import direct
from recado.protocol.card import HEADER_BYTES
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

    async def handle(self, request: web.Request) -> web.Response:
        """Check a request's signature, act on it, and sign the answer."""
        header = request.headers.get
        body = await self._read(request, self._sender(request)[0].id)
        address, key = self._sender(request)  # again: they may have been removed meanwhile
        stamp = direct.Stamp(header(direct.TIMESTAMP, ""), header(direct.PORT, ""))
        signature = direct.sign_request(key, stamp, body)
        if not direct.is_same(signature, header(direct.SIGNATURE, "")):
            raise forbidden()
        response = self._early_answer(address, stamp, signature, body) or self._store(
            request, stamp, body
        )
        assert isinstance(response.body, bytes)
        proof = direct.sign_answer(key, signature, response.status, response.body)
        response.headers[direct.SIGNATURE] = proof
        return response

    def _sender(self, request: web.Request) -> tuple[DirectAddress, bytes]:
        key_id = request.headers.get(direct.KEY, "")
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

    def _early_answer(
        self, address: DirectAddress, stamp: direct.Stamp, signature: str, body: bytes
    ) -> web.Response | None:
        """The answer, unless this is an envelope to store.

        The rate is checked late, so that neither a forgery nor a replay uses up a friend's.
        """
        now = time.monotonic()
        if not is_fresh(stamp.timestamp):
            return web.Response(status=400, text=CLOCK_REFUSAL)
        while self._taken and next(iter(self._taken.values())) < now:
            self._taken.popitem(last=False)
        if signature in self._taken:
            return web.Response(status=409, text="This request was taken already.")
        if wait := self._rate.spend(address.id, now):
            later = {"Retry-After": str(math.ceil(wait))}
            return web.Response(status=429, text="Too many requests.", headers=later)
        self._taken[signature] = now + 2 * limits.CLOCK_SKEW
        if len(body) == direct.FILE_REQUEST.size and body[0] == 0:
            chunk = uploads.chunk_for(self._home, address.id, *direct.FILE_REQUEST.unpack(body))
            return web.Response(status=404 if chunk is None else 200, body=chunk or b"")
        me = Profile.of(self._home.db).identity
        if body and body[:HEADER_BYTES] != me.card.header:
            return web.Response(status=412, body=me.signed_card)
        return None

    def _store(self, request: web.Request, stamp: direct.Stamp, envelope: bytes) -> web.Response:
        port = int(stamp.port) if stamp.port.isdecimal() and len(stamp.port) < 6 else 0
        with suppress(StorageError):
            if envelope:
                with self._home.write():
                    direct_addresses.add_envelope(self._home.db, envelope)
                    if 0 < port < 65536:
                        addresses.record_address(
                            self._home.db, self._sender(request)[0], origin_of(request), port
                        )
            return web.Response(text="ok")
        return web.Response(status=503, text="The disk cannot be written.")
