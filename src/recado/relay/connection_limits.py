"""Which sockets a relay keeps: so many for each client, and none that stalls."""

import asyncio
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from aiohttp import web

from recado import limits
from recado.relay.options import Address, client_key, parse_address
from recado.relay.state import RelayState
from recado.util.http_server import QUIET

Handler = Callable[[web.BaseRequest], Awaitable[web.StreamResponse]]


@dataclass(slots=True)
class _Client:
    transport: asyncio.Transport
    since: float  # it connected, or last took some of what we sent
    customer: bytes | None = None
    is_upgraded: bool = False
    backlog: int = 0


class ConnectionLimits(web.Server):
    def __init__(self, state: RelayState, handler: Handler) -> None:
        super().__init__(handler, auto_decompress=False, **QUIET)
        self._state = state
        self._guests: dict[web.RequestHandler, _Client] = {}
        self._counts = Counter[bytes]()

    def connection_made(self, handler: web.RequestHandler, transport: asyncio.Transport) -> None:
        super().connection_made(handler, transport)
        self._guests[handler] = guest = _Client(transport, time.monotonic())
        peer = transport.get_extra_info("peername")
        if not peer or not self._count(guest, parse_address(peer[0])):
            asyncio.get_running_loop().call_soon(transport.abort)

    def connection_lost(
        self, handler: web.RequestHandler, exc: BaseException | None = None
    ) -> None:
        super().connection_lost(handler, exc)
        if (guest := self._guests.pop(handler, None)) and not guest.is_upgraded:
            self._discount(guest)

    @contextmanager
    def upgraded(self, request: web.BaseRequest, client: Address) -> Iterator[None]:
        """It counts until its frames are dealt with and its socket is gone, whichever is later."""
        guest = self._guests.get(request.protocol)
        # Behind a proxy, only now do we know who it is.
        if not guest or not (guest.customer or self._count(guest, client)):
            raise web.HTTPTooManyRequests(text="Too many connections from your address.")
        guest.is_upgraded = True
        try:
            yield
        finally:
            guest.is_upgraded = False
            if request.protocol not in self._guests:
                self._discount(guest)

    def drop_the_stalled(self) -> None:
        now = time.monotonic()
        for guest in list(self._guests.values()):
            backlog = guest.transport.get_write_buffer_size()
            if guest.is_upgraded and (not backlog or backlog < guest.backlog):
                guest.since = now
            guest.backlog = backlog
            if now - guest.since > (limits.CALL_TIMEOUT if guest.is_upgraded else limits.BODY_WAIT):
                self._state.metrics.turned_away[
                    "not_reading" if guest.is_upgraded else "stalled"
                ] += 1
                guest.transport.abort()

    def _count(self, guest: _Client, address: Address) -> bool:
        """Loopback is the operator's own machine, or a proxy that they have not named."""
        options = self._state.options
        if not options.connections or address.is_loopback or options.is_proxy(address):
            return True
        if self._counts[customer := client_key(address)] >= options.connections:
            self._state.metrics.turned_away["too_many"] += 1
            return False
        guest.customer = customer
        self._counts[customer] += 1
        return True

    def _discount(self, guest: _Client) -> None:
        if customer := guest.customer:
            self._counts[customer] -= 1
            if not self._counts[customer]:
                del self._counts[customer]
