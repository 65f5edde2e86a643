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
class _OpenConnection:
    """What is tracked of one socket."""

    transport: asyncio.Transport
    since: float  # it connected, or last took some of what we sent
    key: bytes | None = None  # what it is counted under, if it is counted
    is_upgraded: bool = False
    backlog: int = 0  # bytes that waited to be sent to it at the last check


class ConnectionLimits(web.Server):
    """An HTTP server that limits each client's connections, and cuts those that stall."""

    def __init__(self, state: RelayState, handler: Handler) -> None:
        super().__init__(handler, auto_decompress=False, **QUIET)
        self._state = state
        self._open: dict[web.RequestHandler, _OpenConnection] = {}
        self._counts = Counter[bytes]()

    def connection_made(self, handler: web.RequestHandler, transport: asyncio.Transport) -> None:
        """Count a new socket, and cut it if its client has too many."""
        super().connection_made(handler, transport)
        connection = _OpenConnection(transport, time.monotonic())
        self._open[handler] = connection
        peer = transport.get_extra_info("peername")
        if not peer or not self._count(connection, parse_address(peer[0])):
            asyncio.get_running_loop().call_soon(transport.abort)

    def connection_lost(
        self, handler: web.RequestHandler, exc: BaseException | None = None
    ) -> None:
        """Forget a socket. One that is still being served stays counted until that ends."""
        super().connection_lost(handler, exc)
        connection = self._open.pop(handler, None)
        if connection and not connection.is_upgraded:
            self._uncount(connection)

    @contextmanager
    def upgraded(self, request: web.BaseRequest, client: Address) -> Iterator[None]:
        """Count a connection as a WebSocket for the length of the block, or answer 429.

        It counts until its frames are dealt with and its socket is gone, whichever is later.
        """
        connection = self._open.get(request.protocol)
        # Behind a proxy, only now do we know who it is.
        if not connection or not (connection.key or self._count(connection, client)):
            raise web.HTTPTooManyRequests(text="Too many connections from your address.")
        connection.is_upgraded = True
        try:
            yield
        finally:
            connection.is_upgraded = False
            if request.protocol not in self._open:
                self._uncount(connection)

    def drop_stalled(self) -> None:
        """Cut sockets that never finish their request, and WebSockets that stop reading."""
        now = time.monotonic()
        for connection in list(self._open.values()):
            backlog = connection.transport.get_write_buffer_size()
            if connection.is_upgraded and (not backlog or backlog < connection.backlog):
                connection.since = now
            connection.backlog = backlog
            if now - connection.since > (
                limits.CALL_TIMEOUT if connection.is_upgraded else limits.BODY_WAIT
            ):
                reason = "not_reading" if connection.is_upgraded else "stalled"
                self._state.metrics.turned_away[reason] += 1
                connection.transport.abort()

    def _count(self, connection: _OpenConnection, address: Address) -> bool:
        """Count a connection against its client. False if that client has too many.

        Loopback is exempt: it is the operator's own machine, or a proxy that they have not named.
        """
        options = self._state.options
        if not options.connections or address.is_loopback or options.is_proxy(address):
            return True
        key = client_key(address)
        if self._counts[key] >= options.connections:
            self._state.metrics.turned_away["too_many"] += 1
            return False
        connection.key = key
        self._counts[key] += 1
        return True

    def _uncount(self, connection: _OpenConnection) -> None:
        """Give a connection's place back to its client."""
        if key := connection.key:
            self._counts[key] -= 1
            if not self._counts[key]:
                del self._counts[key]
