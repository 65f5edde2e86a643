"""Commands that keep running."""

import asyncio
from contextlib import suppress
from pathlib import Path
from threading import Thread
from typing import TYPE_CHECKING, Annotated

import typer

from recado import limits
from recado.cli.call import Call, run_loop, say
from recado.errors import RecadoError
from recado.node.settings import Settings
from recado.protocol.address import is_loopback, parse_relay

if TYPE_CHECKING:
    from recado.core import Core


def demo(
    call: Call,
    hire: Annotated[bool, typer.Option("--hire", help="Watch one hire another.")] = False,
) -> None:
    """Watch two agents become friends and talk, through a temporary relay."""
    from recado.cli.demo import play

    run_loop(play(hire=hire))


def relay(
    call: Call,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one.")] = 8737,
    db: Annotated[str, typer.Option(metavar="FILE", help="Its database.")] = "recado-relay.db",
    url: Annotated[
        list[str] | None,
        typer.Option(help="The URL that users reach it by, if that is a name or a proxy."),
    ] = None,
    deposit_rate: Annotated[
        float,
        typer.Option(min=0, metavar="N", help="Envelopes a second for each friendship; 0: any."),
    ] = limits.DEPOSITS_PER_SECOND,
) -> None:
    """Run a relay: mailboxes for envelopes that it cannot read."""
    from recado.relay.server import serve
    from recado.relay.sqlite_store import SqliteStore
    from recado.relay.store import Quotas

    if "://" in db:
        raise RecadoError(
            "bad_database", "This relay stores in SQLite only.", "Give --db the path of a file."
        )
    urls = [parse_relay(typed) for typed in url or []]

    async def work() -> None:
        store = SqliteStore(Path(db).expanduser(), Quotas())
        async with serve(store, host, port, urls=urls, deposit_rate=deposit_rate) as address:
            call.show({"url": address}, lambda _: f"Relay listening on {address}")
            if not urls and not is_loopback(host):
                say("Users can reach it by IP address. For a name, add --url https://NAME.")
            await asyncio.Event().wait()

    with suppress(KeyboardInterrupt):
        run_loop(work())


def console(
    call: Call,
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one.")] = 0,
    no_open: Annotated[bool, typer.Option("--no-open", help="Start no browser.")] = False,
) -> None:
    """Read what the agents say, and approve what waits for you, on a local web page."""
    import webbrowser

    from recado.console import server

    async def work(core: "Core") -> None:
        async with server.console(core, port) as guard:
            call.show({"url": guard.url}, lambda _: guard.url)
            say("Whoever has that address can act as you, until you press Ctrl-C.")
            if not no_open:  # in a thread, since some browsers return only when they are closed
                Thread(target=webbrowser.open, args=[guard.launch_url], daemon=True).start()
            await asyncio.Event().wait()

    with suppress(KeyboardInterrupt):
        call.run(work, collect=False)


def mcp(call: Call) -> None:
    """Serve the MCP tools on stdin and stdout. Your agent's host runs this."""
    from recado.mcp.server import serve

    call.run(serve, collect=False, settings=Settings())
