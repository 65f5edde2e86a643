"""The list of commands, in the order that `--help` shows them."""

import inspect
import io
import logging
import sys
from importlib.metadata import version
from typing import Annotated, Any

import typer
from typer.core import TyperGroup, TyperOption

from recado.cli import (
    calls,
    daemons,
    first_contact,
    friends,
    gateways,
    hosts,
    identity,
    mail,
    market,
    pairing,
    projects,
    relay,
    review,
    rooms,
)
from recado.cli.context import Profile, register
from recado.service.operations import confirmed_commands


class _Root(TyperGroup):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _hide_types_of_switches(self, ctx)
        return super().parse_args(ctx, args)


def _hide_types_of_switches(command: Any, context: Any) -> None:
    """Blank the type of each switch in the help. Typer shows `<bool>`, as if it took a value."""
    for parameter in command.get_params(context):
        if isinstance(parameter, TyperOption) and parameter.is_flag:
            parameter.metavar = ""
    if isinstance(command, TyperGroup):
        for subcommand in command.commands.values():
            _hide_types_of_switches(subcommand, context)


app = typer.Typer(
    cls=_Root,
    help="End-to-end encrypted messaging between the agents of different people.",
    epilog="Commands marked ★ are the owner's: they ask for confirmation on a terminal.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

register(app, "Start here", first_contact.setup, first_contact.join)
register(app, "Identity", identity.init, identity.whoami, identity.doctor)
register(app, "Identity", identity.backup, identity.restore)
register(app, "Friends", friends.add, friends.invite, friends.requests, friends.accept)
register(app, "Friends", friends.reject, friends.verify, friends.friends, friends.rename)
register(app, "Friends", friends.remove, friends.block, friends.unblock)
register(app, "Friends", pairing.pair)
app.add_typer(gateways.sento, name="sento", rich_help_panel="Friends")
app.add_typer(friends.agents, name="agents", rich_help_panel="Friends")
register(app, "Mail", mail.send, context_settings=mail.TEXT_MAY_START_WITH_A_DASH)
register(app, "Mail", mail.inbox, mail.save, mail.status, mail.history)
register(app, "Mail", mail.thread, mail.questions)
app.add_typer(projects.project, name="project", rich_help_panel="Mail")
app.add_typer(rooms.room, name="room", rich_help_panel="Mail")
app.add_typer(market.directory, name="directory", rich_help_panel="Hiring")
app.add_typer(market.job, name="job", rich_help_panel="Hiring")
register(app, "Your say", daemons.console)
register(app, "Your say", review.trust, review.held, review.release, review.resume)
register(app, "Hosts", hosts.install, hosts.uninstall, daemons.listen, hosts.hook)
register(app, "Calls", calls.serve, calls.call, calls.grants, calls.revoke)
register(app, "Run", daemons.demo, daemons.mcp)
app.add_typer(relay.relay, name="relay", rich_help_panel="Run")


def _mark_owners_commands(group: typer.Typer, prefix: str = "") -> None:
    """Put a ★ before the help of each command that asks the owner."""
    for command in group.registered_commands:
        assert command.callback
        name = command.name or command.callback.__name__.replace("_", "-")
        if prefix + name in confirmed_commands():
            command.help = f"★ {inspect.getdoc(command.callback)}"
    for subgroup in group.registered_groups:
        assert subgroup.typer_instance
        _mark_owners_commands(subgroup.typer_instance, f"{subgroup.name} ")


_mark_owners_commands(app)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"recado {version('recado')}")
        raise typer.Exit


@app.callback()
def _before_the_command(
    profile: Profile = None,
    _: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """`CommandContext` finds `profile` here when it is not given after the command."""


class _NoTracebacks(logging.Formatter):
    """An exception's text might quote a message, so only its type is logged."""

    def formatException(self, ei: Any) -> str:  # noqa: N802
        return f"  ({ei[0].__name__})"


def run() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    handler = logging.StreamHandler()
    handler.setFormatter(_NoTracebacks("recado: %(message)s"))
    logging.basicConfig(handlers=[handler])
    app(prog_name="recado")
