"""The HTTP server of `recado listen`."""

from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, closing

from aiohttp import web

from recado.direct import boards
from recado.direct.reception import Reception
from recado.node import facts, outbox
from recado.node.door import DOOR, Listening
from recado.node.home import Home
from recado.node.presence import Presence
from recado.protocol import direct
from recado.protocol.address import is_loopback, parse_place
from recado.routes.direct import Place, usual_ports
from recado.serving import serving

EVERYWHERE = "0.0.0.0", "::"


def named_host(home: Home) -> str | None:
    """The address that `listen` was last bound to, if it means anything to a friend."""
    host: str | None = facts.get(home.db, facts.HOST)
    return host if host and not is_loopback(host) and host not in EVERYWHERE else None


@asynccontextmanager
async def listening(
    home: Home, host: str, port: int | None, rate: float, more: Iterable[web.RouteDef] = ()
) -> AsyncIterator[Place]:
    """Without a `port`, on the last one if it is free, or else on the first of the usual ones."""
    host, app = parse_place(host)[0], web.Application()
    app.add_routes([web.post(direct.PATH, Reception(home, rate).take), *boards.routes(home), *more])
    remembered = filter(None, [facts.get(home.db, facts.PORT)])
    async with serving(
        app, host, [*remembered, *usual_ports()] if port is None else [port]
    ) as port:
        with closing(Presence(home.path)) as presence:
            with home.write():
                facts.put(home.db, facts.PORT, port)
                facts.put(home.db, facts.HOST, host)
                facts.put(home.db, facts.LISTENER, presence.id)
                for (peer,) in home.db.run("SELECT id FROM doors WHERE key_id != ''"):
                    outbox.post(home, peer, DOOR, Listening(port, named_host(home)))
            yield Place(host, port)
