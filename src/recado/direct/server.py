"""The HTTP server of `recado listen`."""

from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, closing

from aiohttp import web

from recado.direct import rendezvous
from recado.direct.handler import DirectHandler
from recado.protocol import direct
from recado.protocol.address import is_loopback, parse_place
from recado.store import key_values, outbox
from recado.store.direct_addresses import DOOR, Listening
from recado.store.home import Home
from recado.store.process_locks import ProcessLock
from recado.transport.direct import Place, usual_ports
from recado.util.http_server import serving

EVERYWHERE = "0.0.0.0", "::"


def named_host(home: Home) -> str | None:
    """The address that `listen` was last bound to, if it means anything to a friend."""
    host: str | None = key_values.get(home.db, key_values.HOST)
    return host if host and not is_loopback(host) and host not in EVERYWHERE else None


@asynccontextmanager
async def listening(
    home: Home, host: str, port: int | None, rate: float, more: Iterable[web.RouteDef] = ()
) -> AsyncIterator[Place]:
    """Without a `port`, on the last one if it is free, or else on the first of the usual ones."""
    host, app = parse_place(host)[0], web.Application()
    app.add_routes(
        [web.post(direct.PATH, DirectHandler(home, rate).take), *rendezvous.routes(home), *more]
    )
    remembered = filter(None, [key_values.get(home.db, key_values.PORT)])
    async with serving(
        app, host, [*remembered, *usual_ports()] if port is None else [port]
    ) as port:
        with closing(ProcessLock(home.path)) as presence:
            with home.write():
                key_values.put(home.db, key_values.PORT, port)
                key_values.put(home.db, key_values.HOST, host)
                key_values.put(home.db, key_values.LISTENER, presence.id)
                for (peer,) in home.db.run("SELECT id FROM doors WHERE key_id != ''"):
                    outbox.post(home, peer, DOOR, Listening(port, named_host(home)))
            yield Place(host, port)
