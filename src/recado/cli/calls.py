"""Commands that serve our agents to friends, and call theirs."""

import asyncio
import sys
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

import typer

from recado import limits
from recado.cli import views
from recado.cli.context import CommandContext
from recado.errors import RecadoError
from recado.render.tasks import about
from recado.service.load_bus import load_bus
from recado.service.offline import parse_payload

if TYPE_CHECKING:
    from recado.service.owner import OwnerService
    from recado.service.types import BusBridge


def serve(
    ctx: CommandContext,
    bus: Annotated[
        str, typer.Argument(metavar="MODULE:BUS", help="A bus, or a function that makes one.")
    ],
    to: Annotated[list[str], typer.Option(metavar="NAME", help="A friend who is granted it.")],
    expose: Annotated[
        list[str] | None,
        typer.Option(metavar="AGENT[/ACTION]", help="An agent, or one action of it."),
    ] = None,
    share: Annotated[
        list[str] | None, typer.Option(metavar="EVENT", help="An event to send them.")
    ] = None,
) -> None:
    """Let friends call your Python agents, until this is stopped. Each option can be repeated."""

    if not expose and not share:
        raise typer.BadParameter("Say what to grant, with --expose AGENT or --share EVENT.")
    friends = [name for names in to for name in names.split(",")]

    chosen = _actions_by_agent(expose or [])

    def grant(owner: "OwnerService", bridge: "BusBridge") -> None:
        with owner.all_or_nothing():
            for agent, actions in chosen.items():
                bridge.expose(agent, friends, actions)
            for event in share or ():
                bridge.share_event(event, friends)

    async def work(owner: "OwnerService") -> None:
        async with owner.joined(loaded) as bridge:
            try:
                grant(owner, bridge)  # before the mailbox is emptied: it may hold tasks for it
            except RecadoError as error:
                if error.code != "unknown_friend":
                    raise
                await ctx.collect(owner)  # or it may hold that friend's first word
                grant(owner, bridge)
            await ctx.collect(owner)
            ctx.show(owner.grants(), lambda given: f"Serving.\n{views.grants(given)}")
            await asyncio.Event().wait()

    loaded = load_bus(bus)
    with suppress(KeyboardInterrupt):
        ctx.run(work, collect=False)


def _actions_by_agent(typed: list[str]) -> dict[str, list[str] | None]:
    """The chosen actions of each agent, or None for all. `calc/` may be an unset variable: none."""
    chosen: dict[str, list[str] | None] = {}
    for agent, slash, action in (each.strip().partition("/") for each in typed):
        so_far = chosen.get(agent, [])
        chosen[agent] = [*so_far, action] if slash and so_far is not None else None
    return chosen


def call(
    ctx: CommandContext,
    to: Annotated[str, typer.Argument(metavar="NAME/AGENT", help="A friend's agent.")],
    action: Annotated[
        str | None, typer.Argument(help="Leave it out to list what they grant you.")
    ] = None,
    payload: Annotated[
        str, typer.Argument(metavar="[JSON]", help="An object, or - to read it from stdin.")
    ] = "{}",
    timeout: Annotated[
        float,
        typer.Option(min=0, metavar="SECONDS", help="Then it is cancelled. With --detach: a day."),
    ] = limits.FACE_TIMEOUT,
    detach: Annotated[
        bool, typer.Option("--detach", help="Do not wait: see `recado task`, or the inbox.")
    ] = False,
) -> None:
    """Ask a friend's agent for an action, and show its result."""

    if detach and "timeout" in ctx.defaulted:
        timeout = limits.TASK_TIMEOUT
    if action is None and detach:
        raise typer.BadParameter("--detach needs an action.")
    if action is None:
        ctx.show(ctx.run(lambda owner: owner.actions_at(to, timeout)), views.actions)
        return
    typed = sys.stdin.buffer.read(2 * limits.TEXT_BYTES) if payload == "-" else payload
    parsed = parse_payload(typed)
    if detach:
        task = ctx.run(lambda owner: owner.tasks.start(to, action, parsed, timeout=timeout))
        ctx.show(task, lambda _: f"{about(task)}\nFor its result, run: recado task wait {task.id}")
        return
    answer = ctx.run(lambda owner: owner.call(to, action, parsed, timeout))
    ctx.show(answer.value, views.value)


def grants(ctx: CommandContext) -> None:
    """List the actions and events that you grant to friends."""

    async def work(owner: "OwnerService") -> None:
        ctx.show(owner.grants(), views.grants)

    ctx.run(work)


def revoke(
    ctx: CommandContext,
    name: Annotated[
        str,
        typer.Argument(
            metavar="AGENT[/ACTION]|EVENT", help="If an agent has an event's name: '*/EVENT'."
        ),
    ],
    friends: Annotated[
        list[str] | None, typer.Option("--from", metavar="NAME", help="Only from this friend.")
    ] = None,
) -> None:
    """Take back an agent, an action or an event. Tasks that have not started never will."""

    async def work(owner: "OwnerService") -> None:
        ctx.show(owner.revoke(name, friends or None), views.grants)

    ctx.run(work, collect=False)
