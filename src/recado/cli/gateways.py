"""Commands for the gateway to Sentō."""

from pathlib import Path
from typing import Annotated

import typer

from recado.cli import views
from recado.cli.context import CommandContext, Yes, with_context
from recado.util.paths import absolute

SENTO = "sento"
ListenForSento = Annotated[
    bool, typer.Option("--sento", help="Also take Sentō agents' mail, which is not encrypted.")
]
_WARNING = "Sentō's wire is not encrypted, and has no receipts."

sento = typer.Typer(help="Talk to Sentō agents, unencrypted.", no_args_is_help=True)


@sento.command("pair")
@with_context
def pair(
    ctx: CommandContext,
    place: Annotated[str, typer.Argument(metavar="HOST[:PORT]")],
    yes: Yes = False,
) -> None:
    """Ask a Sentō agent to pair, or accept if it has asked. Run `listen --sento` first."""
    ctx.confirm(f"{_WARNING} Pair with it?", given=yes)
    ctx.show(ctx.run(lambda owner: owner.pair_through(SENTO, place)), views.friend)


@sento.command("import")
@with_context
def import_pairings(
    ctx: CommandContext,
    config: Annotated[Path, typer.Argument(help="A .sento-config.json")],
    yes: Yes = False,
) -> None:
    """Take over the pairings of a Sentō agent."""
    ctx.confirm(f"{_WARNING} Make its paired agents your friends?", given=yes)
    friends = ctx.run(lambda owner: owner.import_pairings(SENTO, absolute(config)))
    then = "Stop that agent, and run `recado listen --sento` in its place."
    ctx.show(friends, lambda _: f"{views.friends(friends)}\n{then}")
