"""The HTTP server of `recado listen`."""

from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, closing

from aiohttp import web

from recado.direct import addresses, rendezvous
from recado.direct.handler import DirectHandler
from recado.protocol import direct
from recado.protocol.urls import parse_place
from recado.store import key_values
from recado.store.home import Home
from recado.store.process_locks import ProcessLock
from recado.transport.direct import Place, usual_ports
from recado.util.http_server import serving


@asynccontextmanager
async def listening(
    home: Home, host: str, port: int | None, rate: float, more: Iterable[web.RouteDef] = ()
) -> AsyncIterator[Place]:
    """Serve the direct route. With no `port`, on the last one, or else the first free usual one."""
    host, app = parse_place(host)[0], web.Application()
    handler = DirectHandler(home, rate)
    app.add_routes([web.post(direct.PATH, handler.handle), web.get(direct.PATH, handler.stream)])
    app.add_routes([*rendezvous.routes(home), *more])
    app.on_shutdown.append(handler.close_streams)
    remembered = filter(None, [key_values.get(home.db, key_values.PORT)])
    ports = [*remembered, *usual_ports()] if port is None else [port]
    async with serving(app, host, ports) as port:
        with closing(ProcessLock(home.path)) as lock:
            with home.write():
                addresses.announce(home.db, host, port, lock.id)
            yield Place(host, port)
