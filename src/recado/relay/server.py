"""The relay's HTTP server, from its start to its stop."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Iterable
from contextlib import AsyncExitStack, asynccontextmanager, suppress

from aiohttp import WSCloseCode, web
from yarl import URL

from recado import limits
from recado.errors import StorageError
from recado.protocol import frames
from recado.relay.connection import Connection, Hub
from recado.relay.store import Store
from recado.serving import serving

log = logging.getLogger(__name__)

_GOODBYE = 1  # seconds that a closing socket waits for the other end


@asynccontextmanager
async def serve(
    store: Store,
    host: str,
    port: int,
    *,
    urls: Iterable[str] = (),
    deposit_rate: float = limits.DEPOSITS_PER_SECOND,
) -> AsyncIterator[str]:
    """Serve for the length of the block, and give the URL. `urls` are this relay's public names."""
    async with AsyncExitStack() as stack:
        stack.push_async_callback(store.close)
        app = _application(Hub(store, urls, deposit_rate))
        port = await stack.enter_async_context(serving(app, host, [port]))
        stack.callback(asyncio.create_task(_expire_forever(store)).cancel)
        yield str(URL.build(scheme="http", host=host, port=port))


def _application(hub: Hub) -> web.Application:
    sockets: set[web.WebSocketResponse] = set()

    async def health(_: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    async def connect(request: web.Request) -> web.WebSocketResponse:
        socket = web.WebSocketResponse(
            timeout=_GOODBYE,
            heartbeat=2 * limits.HEARTBEAT,  # clients ping first; this finds the ones that vanished
            compress=False,
            max_msg_size=limits.FRAME_BYTES,
        )
        local = request.get_extra_info("sockname", ("",))[0]
        try:
            await socket.prepare(request)
        except ConnectionError:
            raise web.HTTPBadRequest from None  # or aiohttp logs the client's address
        sockets.add(socket)
        try:
            with suppress(ConnectionError, TimeoutError):
                await Connection(hub, socket, request.remote or "", local).serve()
        finally:
            sockets.discard(socket)
        return socket

    async def close_sockets(_: web.Application) -> None:
        await asyncio.gather(*(s.close(code=WSCloseCode.GOING_AWAY, drain=False) for s in sockets))

    app = web.Application()
    app.add_routes([web.get("/healthz", health), web.get(frames.PATH, connect)])
    app.on_shutdown.append(close_sockets)
    return app


async def _expire_forever(store: Store) -> None:
    while True:
        try:
            await store.expire(time.time())
        except StorageError as error:
            log.error("%s", error)
        await asyncio.sleep(limits.MINUTE)
