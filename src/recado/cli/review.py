"""The owner's commands over what their agent sees."""

from typing import Annotated

import typer

from recado.cli import views
from recado.cli.context import CommandContext, FriendName, Yes, say
from recado.cli.mail import Limit
from recado.render.friends import LEVELS
from recado.service.offline import parse_level


def trust(
    ctx: CommandContext,
    name: FriendName,
    level: Annotated[str, typer.Argument(metavar="review|normal|trusted")],
    yes: Yes = False,
) -> None:
    """Say how far your agent may go on a friend's word."""
    level = parse_level(level)
    friend = ctx.run(lambda owner: owner.conversation(name))
    effect = f"With {level}, {LEVELS[level]}."
    if friend.held and level != "review":
        effect += f" Their {friend.held} held messages are released."
    ctx.confirm(f"{effect} Set it for {friend.name}?", given=yes)
    changed = ctx.run(lambda owner: owner.trust(friend.name, level))
    ctx.show(changed, lambda _: f"{changed.name}: {level}, so {LEVELS[level]}.")


def held(ctx: CommandContext, limit: Limit = 50) -> None:
    """Show the mail that waits for you, before it reaches your agent or before it leaves."""
    messages = ctx.run(lambda owner: owner.held(limit))
    how = "\n\nUse `recado release ID` or `recado discard ID`. `recado resume NAME` lifts a pause."
    shown = views.messages(messages) + how if messages else "No mail is held."
    ctx.show({"messages": messages}, lambda _: shown)


def release(
    ctx: CommandContext,
    id: Annotated[str, typer.Argument(help="From `recado held`.")],
    yes: Yes = False,
) -> None:
    """Let a held message through: a friend's to your agent, or your agent's to the friend."""
    if not yes:
        ctx.require_terminal("--yes")  # an agent that runs this must not be shown the text
        say(views.messages([shown := ctx.run(lambda owner: owner.held_message(id))]))
        question = f"Send it to {shown.to}?" if shown.withheld else "Let your agent see it?"
        ctx.confirm(question, given=False)
    mail = ctx.run(lambda owner: owner.release(id))
    ctx.show({"id": mail.id, "status": mail.status}, lambda _: f"Released {mail.id}.")


def resume(ctx: CommandContext, name: FriendName, yes: Yes = False) -> None:
    """Lift the pause of a conversation that used up its turns."""
    ctx.confirm("Let the two agents go on?", given=yes)
    ctx.show(ctx.run(lambda owner: owner.resume(name)), views.friend)
