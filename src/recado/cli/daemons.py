"""Commands that keep running."""

import asyncio
from contextlib import suppress
from threading import Thread
from typing import TYPE_CHECKING, Annotated

import typer

from recado.cli.context import CommandContext, run_loop, say
from recado.service.setup import Settings

if TYPE_CHECKING:
    from recado.service.runtime import Runtime


def demo(
    ctx: CommandContext,
    hire: Annotated[bool, typer.Option("--hire", help="Watch one hire another.")] = False,
) -> None:
    """Watch two agents become friends and talk, through a temporary relay."""
    from recado.cli.demo.story import play

    run_loop(play(hire=hire))


def console(
    ctx: CommandContext,
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one.")] = 0,
    no_open: Annotated[bool, typer.Option("--no-open", help="Start no browser.")] = False,
) -> None:
    """Read what the agents say, and approve what waits for you, on a local web page."""
    import webbrowser

    from recado.console import server

    async def work(core: "Runtime") -> None:
        async with server.console(core, port) as guard:
            ctx.show({"url": guard.url}, lambda _: guard.url)
            say("Whoever has that address can act as you, until you press Ctrl-C.")
            if not no_open:  # in a thread, since some browsers return only when they are closed
                Thread(target=webbrowser.open, args=[guard.launch_url], daemon=True).start()
            await asyncio.Event().wait()

    with suppress(KeyboardInterrupt):
        ctx.run(work, collect=False)


def mcp(ctx: CommandContext) -> None:
    """Serve the MCP tools on stdin and stdout. Your agent's host runs this."""
    from recado.mcp.server import serve

    ctx.run(serve, collect=False, settings=Settings())
