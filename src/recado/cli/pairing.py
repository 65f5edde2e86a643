"""Commands that need no relay: pairing, listening, and the gateway to Sentō."""

import asyncio
import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from recado import limits
from recado.cli import views
from recado.cli.context import CommandContext, Yes, say, with_context
from recado.results import Friend, FriendRequest
from recado.util.escaping import compare_fingerprints, one_line
from recado.util.paths import absolute
from recado.util.tasks import background

if TYPE_CHECKING:
    from recado.service.runtime import Runtime

_PLAIN = "Sentō's wire is not encrypted, and has no receipts."


def pair(
    ctx: CommandContext,
    code: Annotated[
        list[str] | None, typer.Argument(help="Your friend's code. Leave it out to make one.")
    ] = None,
    at: Annotated[
        str | None,
        typer.Option(metavar="HOST[:PORT]", help="With no relay: where the code is made."),
    ] = None,
    yes: Yes = False,
) -> None:
    """★ Become verified friends by a short code that you can say aloud."""
    from recado.direct import pairing

    async def make_code(core: "Runtime") -> Friend:
        async def approve(guest: FriendRequest) -> bool:
            say(f"{guest.quote} has the code, and calls themselves: {one_line(guest.name)}")
            say(compare_fingerprints(await core.whoami(), guest))
            return yes or await _agrees("Become friends?")

        def show(made: str) -> None:
            say(f"code: {made}\nWithin ten minutes, your friend runs `recado pair` with it.")

        return await pairing.host(core.home, show, approve, at)

    if code:
        ctx.confirm("Whoever made this code becomes your friend. Go on?", given=yes)
        say("Waiting for your friend to approve.")
        friend = ctx.run(lambda core: pairing.join(core.home, " ".join(code), at), collect=False)
    else:
        if not yes:
            ctx.require_terminal("--yes")
        friend = ctx.run(make_code, collect=False)
    listen = " To talk directly, both run `recado listen`." if friend.route == "direct" else ""
    ctx.show(friend, lambda _: views.friend(friend) + listen)


async def _agrees(question: str) -> bool:
    """The event loop has to go on while the owner thinks."""
    import termios  # not on Windows

    termios.tcflush(sys.stdin, termios.TCIFLUSH)  # what was typed while waiting is no answer
    print(f"{question} [y/N]: ", end="", file=sys.stderr, flush=True)
    loop, typed = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(sys.stdin, typed.set)
    try:
        await typed.wait()
    finally:
        loop.remove_reader(sys.stdin)
        os.set_blocking(sys.stdin.fileno(), True)  # uvloop leaves it otherwise
    return sys.stdin.readline().strip().lower() in ("y", "yes")


def listen(
    ctx: CommandContext,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[
        int | None, typer.Option(min=0, max=65535, help="At first, the first free one from 9876.")
    ] = None,
    rate: Annotated[
        float, typer.Option(min=0, metavar="N", help="Requests a minute for each pair; 0: any.")
    ] = limits.DIRECT_PER_MINUTE,
    tmux: Annotated[
        str | None, typer.Option(metavar="TARGET", help="A pane whose agent is woken.")
    ] = None,
    command: Annotated[
        str | None,
        typer.Option("--exec", metavar="COMMAND", help="Run on new mail, with details on stdin."),
    ] = None,
    sento: Annotated[
        bool, typer.Option("--sento", help="Also take Sentō agents' mail, which is not encrypted.")
    ] = False,
) -> None:
    """Stay connected, take paired friends' mail directly, and wake an unattended agent."""
    from recado.direct.server import listening
    from recado.gateways.sento.incoming import Gateway
    from recado.hosts import desktop
    from recado.hosts.wakers import command as listener
    from recado.hosts.wakers.tmux import Pane

    async def work(core: "Runtime") -> None:
        if pane := Pane(tmux, core.home, core.inbox) if tmux else None:
            await pane.check()
        me, more = await core.whoami(), Gateway(core.home).routes() if sento else []
        async with (
            listening(core.home, host, port, rate, more) as place,
            background(desktop.keep(core.home)),
        ):
            shown = {"address": me.address, "host": place.host, "port": place.port}
            ctx.show(shown, lambda _: f"Listening on http://{place} as {me.address}")
            await ctx.collect(core)
            if pane or command:
                await listener.listen(core.home, pane, command)
            await asyncio.Event().wait()

    with suppress(KeyboardInterrupt):
        ctx.run(work, collect=False)


sento = typer.Typer(help="Talk to Sentō agents, unencrypted.", no_args_is_help=True)


@sento.command("pair")
@with_context
def sento_pair(
    ctx: CommandContext,
    place: Annotated[str, typer.Argument(metavar="HOST[:PORT]")],
    yes: Yes = False,
) -> None:
    """★ Ask a Sentō agent to pair, or accept if it has asked. Run `listen --sento` first."""
    from recado.gateways.sento import pairing as links

    ctx.confirm(f"{_PLAIN} Pair with it?", given=yes)
    ctx.show(ctx.run(lambda core: links.pair(core.home, place)), views.friend)


@sento.command("import")
@with_context
def sento_import(
    ctx: CommandContext,
    config: Annotated[Path, typer.Argument(help="A .sento-config.json")],
    yes: Yes = False,
) -> None:
    """★ Take over the pairings of a Sentō agent."""
    from recado.gateways.sento import pairing as links

    async def work(core: "Runtime") -> list[Friend]:
        return links.import_config(core.home, absolute(config))

    ctx.confirm(f"{_PLAIN} Make its paired agents your friends?", given=yes)
    then = "\nStop that agent, and run `recado listen --sento` in its place."
    ctx.show(ctx.run(work), lambda friends: views.friends(friends) + then)
