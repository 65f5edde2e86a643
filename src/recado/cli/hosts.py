"""Commands that connect recado to the agent's host."""

from typing import TYPE_CHECKING, Annotated

import typer

from recado.cli.context import CommandContext, run_loop
from recado.cli.views import table
from recado.hosts import hook as hooks
from recado.service.setup import Settings
from recado.util.paths import working_folder

if TYPE_CHECKING:
    from recado.hosts.install import SettingsChange

Host = Annotated[str, typer.Argument(metavar="claude|codex|gemini")]
Project = Annotated[
    bool, typer.Option("--project", help="For the project in this folder, not for every one.")
]


def install(
    ctx: CommandContext,
    host: Host,
    project: Project = False,
    name: Annotated[str | None, typer.Option(help="For a new identity: your name.")] = None,
    relay: Annotated[
        str | None, typer.Option(metavar="URL", help="For a new identity: its relay.")
    ] = None,
) -> None:
    """Set up your identity, the MCP server and the hooks in a host. It is safe to repeat."""
    from recado.hosts import install as setup

    spec = setup.spec_for(host, ctx.home, working_folder() if project else None)
    me = ctx.run(lambda owner: owner.whoami(), settings=Settings(name, relay))
    changes = run_loop(setup.install(spec))
    ctx.show(
        {"identity": me, "changes": changes, "next": spec.afterwards},
        lambda _: f"{_told(changes)}\n\nYou are {me.name}, at {me.address}\n{spec.afterwards}",
    )


def uninstall(ctx: CommandContext, host: Host, project: Project = False) -> None:
    """Take recado out of a host's settings. Your identity and mail stay."""
    from recado.hosts import install as setup

    spec = setup.spec_for(host, ctx.home, working_folder() if project else None)
    changes = run_loop(setup.uninstall(spec))
    ctx.show({"changes": changes}, lambda _: _told(changes))


def _told(changes: "list[SettingsChange]") -> str:
    return table([(change.file, change.what) for change in changes]) or "Nothing had to change."


def hook(
    ctx: CommandContext,
    host: Host,
    wait: Annotated[bool, typer.Option("--wait", help="Wait for mail, then exit 2.")] = False,
) -> None:
    """What a host runs around each turn, with its event on stdin."""
    raise typer.Exit(hooks.main(host.strip().lower(), wait=wait, profile=ctx.profile))
