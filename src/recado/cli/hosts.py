"""Commands that connect recado to the agent's host."""

import asyncio
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from recado.cli.call import Call, run_loop
from recado.cli.views import table
from recado.hosts import hook as hooks
from recado.node.settings import Settings
from recado.tasks import background

if TYPE_CHECKING:
    from recado.core import Core
    from recado.hosts.install import Change

Host = Annotated[str, typer.Argument(metavar="claude|codex|gemini")]
Project = Annotated[
    bool, typer.Option("--project", help="For the project in this folder, not for every one.")
]


def install(
    call: Call,
    host: Host,
    project: Project = False,
    name: Annotated[str | None, typer.Option(help="For a new identity: your name.")] = None,
    relay: Annotated[
        str | None, typer.Option(metavar="URL", help="For a new identity: its relay.")
    ] = None,
) -> None:
    """Set up your identity, the MCP server and the hooks in a host. It is safe to repeat."""
    from recado.hosts import install as setup

    plan = setup.plan_for(host, call.home, Path.cwd() if project else None)
    me = call.run(lambda core: core.whoami(), settings=Settings(name, relay))
    changes = run_loop(setup.install(plan))
    call.show(
        {"identity": me, "changes": changes, "next": plan.afterwards},
        lambda _: f"{_told(changes)}\n\nYou are {me.name}, at {me.address}\n{plan.afterwards}",
    )


def uninstall(call: Call, host: Host, project: Project = False) -> None:
    """Take recado out of a host's settings. Your identity and mail stay."""
    from recado.hosts import install as setup

    plan = setup.plan_for(host, call.home, Path.cwd() if project else None)
    changes = run_loop(setup.uninstall(plan))
    call.show({"changes": changes}, lambda _: _told(changes))


def _told(changes: "list[Change]") -> str:
    return table([(change.file, change.what) for change in changes]) or "Nothing had to change."


def hook(
    call: Call,
    host: Host,
    wait: Annotated[bool, typer.Option("--wait", help="Wait for mail, then exit 2.")] = False,
) -> None:
    """What a host runs around each turn, with its event on stdin."""
    raise typer.Exit(hooks.main(host.strip().lower(), wait=wait, profile=call.profile))


def listen(
    call: Call,
    tmux: Annotated[
        str | None, typer.Option(metavar="TARGET", help="A pane whose agent is woken.")
    ] = None,
    command: Annotated[
        str | None,
        typer.Option("--exec", metavar="COMMAND", help="Run on new mail, with details on stdin."),
    ] = None,
) -> None:
    """Stay connected, for an agent that nobody attends."""
    from recado.hosts import desktop, listener
    from recado.hosts.tmux import Pane

    async def work(core: "Core") -> None:
        if pane := Pane(tmux, core.home, core.inbox) if tmux else None:
            await pane.check()
        me = await core.whoami()
        async with background(desktop.keep(core.home)):
            call.show({"address": me.address}, lambda _: f"Listening as {me.address}")
            if pane or command:
                await listener.listen(core.home, pane, command)
            await asyncio.Event().wait()

    with suppress(KeyboardInterrupt):
        call.run(work)
