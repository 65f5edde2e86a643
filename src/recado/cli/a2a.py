"""Commands that carry A2A between friends."""

import asyncio
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, suppress
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from recado import limits
from recado.cli import views
from recado.cli.context import CommandContext, with_context
from recado.errors import RecadoError

if TYPE_CHECKING:
    from recado.service.owner import OwnerService

T = TypeVar("T")

a2a = typer.Typer(help="Carry A2A between friends, end-to-end encrypted.", no_args_is_help=True)


@a2a.command()
@with_context
def expose(
    ctx: CommandContext,
    url: Annotated[str, typer.Argument(metavar="URL", help="Of an A2A agent that is running.")],
    agent: Annotated[str, typer.Option("--as", metavar="AGENT", help="What friends call it.")],
    to: Annotated[
        list[str], typer.Option(metavar="NAME", help="A friend who is granted it. Can be repeated.")
    ],
    timeout: Annotated[
        float, typer.Option(metavar="SECONDS", help="For which the agent may be silent.")
    ] = limits.ASK_TIMEOUT,
) -> None:
    """Let friends use a local A2A agent, until this is stopped."""
    from recado.service import a2a as bridge  # `--help` need not load keys and network

    friends = [name for names in to for name in names.split(",")]
    _serve(
        ctx,
        lambda owner: bridge.expose(owner, url, agent, friends, timeout),
        lambda owner, _: ctx.show(owner.grants(), lambda given: f"Serving.\n{views.grants(given)}"),
    )


@a2a.command()
@with_context
def connect(
    ctx: CommandContext,
    to: Annotated[str, typer.Argument(metavar="NAME/AGENT", help="A friend's agent.")],
    port: Annotated[int, typer.Option(metavar="P", help="On loopback. 0 is any free one.")] = 0,
    timeout: Annotated[
        float, typer.Option(metavar="SECONDS", help="In which the friend must take up a call.")
    ] = limits.FACE_TIMEOUT,
) -> None:
    """Give local A2A clients a URL for a friend's agent, until this is stopped. Keep it secret."""
    from recado.service import a2a as bridge

    _serve(
        ctx,
        lambda owner: bridge.connect(owner, to, port, timeout),
        lambda _, url: ctx.show({"url": url}, lambda shown: shown["url"]),
    )


def _serve(
    ctx: CommandContext,
    serving: Callable[["OwnerService"], AbstractAsyncContextManager[T]],
    announce: Callable[["OwnerService", T], None],
) -> None:
    async def work(owner: "OwnerService") -> None:
        async with AsyncExitStack() as stack:
            try:
                # Before the mailbox is emptied: it may hold tasks for this agent.
                served = await stack.enter_async_context(serving(owner))
            except RecadoError as error:
                if error.code != "unknown_friend":
                    raise
                await ctx.collect(owner)  # or it may hold that friend's first word
                served = await stack.enter_async_context(serving(owner))
            await ctx.collect(owner)
            announce(owner, served)
            await asyncio.Event().wait()

    with suppress(KeyboardInterrupt):
        ctx.run(work, collect=False)
