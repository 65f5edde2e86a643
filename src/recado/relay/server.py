"""The relay's HTTP server, from its start to its stop."""

import asyncio
import logging
import sys
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial

from aiohttp import WSCloseCode, web
from prometheus_client import CONTENT_TYPE_LATEST
from yarl import URL

from recado import limits
from recado.errors import RecadoError, StorageError, unexpected
from recado.protocol import frames
from recado.relay import metrics_access
from recado.relay.connection import Connection
from recado.relay.connection_limits import ConnectionLimits
from recado.relay.options import RelayOptions, client_key, parse_address
from recado.relay.state import RelayState
from recado.relay.store import RelayStore
from recado.relay.tls import Certificate
from recado.util.http_server import QUIET, running
from recado.util.memory import reuse_large_blocks
from recado.util.tasks import background, supervise

log = logging.getLogger(__name__)

_CLOSE_WAIT = 1  # seconds that a closing socket waits for the other end
_BACKLOG = 4096  # after a restart, every client comes back at once
_ROUTES = frames.PATH, "/healthz", "/readyz"


@asynccontextmanager
async def serve(
    store: RelayStore,
    host: str,
    port: int,
    options: RelayOptions,
    certificate: Certificate | None = None,
    *,
    share_port: bool = False,
) -> AsyncIterator[str]:
    """Serve for the length of the block, and give the URL. It closes the store."""
    reuse_large_blocks()
    async with AsyncExitStack() as stack:
        stack.push_async_callback(store.close)
        state = RelayState(store, options)
        server = _HttpServer(state)
        runner = web.ServerRunner(server.connection_limits, shutdown_timeout=_CLOSE_WAIT)
        tls = certificate.context if certificate else None
        port = await stack.enter_async_context(
            running(runner, host, [port], ssl_context=tls, reuse_port=share_port, backlog=_BACKLOG)
        )
        if options.metrics_port:
            monitor = web.Server(server.monitor, auto_decompress=False, **QUIET)
            monitoring = web.ServerRunner(monitor, shutdown_timeout=_CLOSE_WAIT)
            await stack.enter_async_context(running(monitoring, host, [options.metrics_port]))
        loops = background(
            supervise("watching", partial(store.watch, state)),
            supervise("expiry", partial(_expire, state, certificate)),
            supervise("connections", partial(_drop_stalled, server.connection_limits)),
        )
        await stack.enter_async_context(loops)
        stack.push_async_callback(server.stop, runner)
        url = str(URL.build(scheme="https" if tls else "http", host=host, port=port))
        log.info("Listening on %s", url, extra={"event": "started"})
        yield url


def allow_many_sockets() -> None:
    """Raise the limit on open files as far as it goes. The usual one is 1,024."""
    if sys.platform != "win32":
        import resource

        with suppress(ValueError, OSError):
            most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
            resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


class _HttpServer:
    """Routes a relay's HTTP requests, and keeps its open WebSockets."""

    def __init__(self, state: RelayState) -> None:
        self.connection_limits = ConnectionLimits(state, self._handle)
        self._state = state
        self._sockets: set[web.WebSocketResponse] = set()
        # A proxy may pass on the path of a public URL, or strip it.
        prefixes = {"", *(URL(url).path.rstrip("/") for url in state.options.urls)}
        self._routes = {prefix + route: route for prefix in prefixes for route in _ROUTES}

    async def stop(self, runner: web.ServerRunner) -> None:
        """Take nothing new, answer what was begun, and send the clients to another process."""
        self._state.is_stopping = True
        log.info("Closing %d connections", len(self._sockets), extra={"event": "stopping"})
        for site in runner.sites:
            await site.stop()
        deadline = time.monotonic() + limits.RELAY_DRAIN
        while self._state.answering and time.monotonic() < deadline:
            await asyncio.sleep(0.01)
        leaving = [
            socket.close(code=WSCloseCode.GOING_AWAY, drain=False) for socket in self._sockets
        ]
        with suppress(TimeoutError):
            await asyncio.wait_for(asyncio.gather(*leaving), 2 * _CLOSE_WAIT)

    async def monitor(self, request: web.BaseRequest) -> web.Response:
        """Answer one request on the metrics' own port."""
        if request.path == "/metrics" and metrics_access.is_from_inside(request):
            response = self._metrics()
        else:
            response = web.Response(status=404, text="This port has /metrics, for insiders.\n")
        response.force_close()
        return response

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        """Answer one HTTP request. Only a WebSocket keeps its connection open."""
        route = self._routes.get(request.path, request.path)
        match route if request.method in ("GET", "HEAD") else None:
            case frames.PATH:
                return await self._connect(request)
            case "/healthz":
                response = web.Response(text="ok\n")
            case "/readyz":
                if await self._is_ready():
                    response = web.Response(text="true\n")
                else:
                    response = web.Response(status=503, text="false\n")
            case "/metrics" if metrics_access.may_see_on_public_port(request, self._state.options):
                response = self._metrics()
            case _:
                response = web.Response(status=404, text="This is a recado relay.\n")
        response.force_close()
        return response

    def _metrics(self) -> web.Response:
        self._state.metrics.connections = len(self._sockets)
        self._state.metrics.logins = len(self._state.owners)
        kind = {"Content-Type": CONTENT_TYPE_LATEST}
        return web.Response(body=self._state.metrics.text(), headers=kind)

    async def _is_ready(self) -> bool:
        """Say whether the store answers, and the relay is not stopping."""
        with suppress(StorageError, TimeoutError):
            await asyncio.wait_for(self._state.store.check(), limits.CONNECT_TIMEOUT)
            return not self._state.is_stopping
        return False

    async def _connect(self, request: web.BaseRequest) -> web.WebSocketResponse:
        """Upgrade a request to a WebSocket, and serve it until it closes."""
        socket = web.WebSocketResponse(
            timeout=_CLOSE_WAIT,
            heartbeat=2 * limits.HEARTBEAT,  # clients ping first; this finds the ones that vanished
            compress=False,
            max_msg_size=limits.FRAME_BYTES,
        )
        if not request.remote or not socket.can_prepare(request):
            raise web.HTTPBadRequest(text="This is a WebSocket.")
        forwarded_for = request.headers.getall("X-Forwarded-For", [])
        client = self._state.options.client(parse_address(request.remote), forwarded_for)
        local = request.get_extra_info("sockname", ("",))[0]
        with self.connection_limits.upgraded(request, client):
            self._sockets.add(socket)
            try:
                await socket.prepare(request)
                await Connection(self._state, socket, client_key(client), local).serve()
            except ConnectionError:
                pass
            except Exception as bug:
                self._state.report(unexpected(bug))
            finally:
                self._sockets.discard(socket)
        return socket


async def _expire(state: RelayState, certificate: Certificate | None) -> None:
    """Each minute, delete what has expired and reload the TLS certificate."""
    while True:
        try:
            await state.store.expire(time.time())
            if certificate:
                certificate.renew()
        except RecadoError as fault:
            state.report(fault)
        await asyncio.sleep(limits.MINUTE)


async def _drop_stalled(connection_limits: ConnectionLimits) -> None:
    """Keep cutting the connections that have stalled."""
    while True:
        await asyncio.sleep(limits.BODY_WAIT / 4)
        connection_limits.drop_stalled()
