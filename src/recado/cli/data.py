"""The owner's commands over what may leave, what is kept and what is deleted."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from recado.cli import views
from recado.cli.context import CommandContext, Yes, say
from recado.render.data import OUT_OF_REACH, OUTCOMES, about_policy
from recado.results import Mail, Policy
from recado.service.offline import check_policy
from recado.util.paths import absolute

if TYPE_CHECKING:
    from recado.service.owner import OwnerService

MessageId = Annotated[str | None, typer.Argument(help="A message's id.", metavar="[ID]")]
Friend = Annotated[str | None, typer.Option(metavar="NAME", help="Only this friend, or '#room'.")]


def policy(
    ctx: CommandContext,
    name: Annotated[str, typer.Argument(help="A friend, '#room', or '*' for the default.")] = "*",
    turns: Annotated[
        int | None, typer.Option(metavar="N", help="Your agent's answers before a pause.")
    ] = None,
    outgoing: Annotated[
        str | None,
        typer.Option(metavar="free|scan|review", help="Which of its messages wait for you."),
    ] = None,
    keep: Annotated[
        int | None, typer.Option(metavar="DAYS", help="Delete older mail. 0 keeps it for good.")
    ] = None,
    reset: Annotated[bool, typer.Option("--reset", help="Go back to the default.")] = False,
    yes: Yes = False,
) -> None:
    """Show or set the turn budget, what may leave, and how long mail is kept."""
    check_policy(turns, outgoing, keep)
    if reset or (turns, outgoing, keep) != (None, None, None):
        effect = f"Mail older than {keep:,} days is deleted now. {OUT_OF_REACH} " if keep else ""
        ctx.confirm(f"{effect}Change the policy for {name}?", given=yes)
    result = ctx.run(
        lambda owner: owner.data.set_policy(name, turns, outgoing, keep, reset=reset), collect=False
    )
    ctx.show(result, _policy)


def discard(
    ctx: CommandContext,
    id: MessageId = None,
    sender: Annotated[
        str | None, typer.Option("--from", metavar="NAME", help="All of theirs that waits.")
    ] = None,
    yes: Yes = False,
) -> None:
    """Erase a message that is held, or all that is held or unread from a friend."""
    if sender is not None and id is None:
        ctx.confirm(
            f"Erase all from {sender} that is held or unread? They are not told.", given=yes
        )
        count = ctx.run(lambda owner: owner.data.discard_from(sender))
    elif id is not None and sender is None:
        _confirm_for(ctx, id, "Erase it?", given=yes)
        count = ctx.run(lambda owner: owner.data.discard(id))
    else:
        raise typer.BadParameter("Give an ID, or --from NAME.")
    ctx.show({"discarded": count}, lambda _: f"Discarded: {count:,}.")


def delete(
    ctx: CommandContext,
    id: MessageId = None,
    friend: Friend = None,
    before: Annotated[
        str | None, typer.Option(metavar="DATE", help="Only what was written before that.")
    ] = None,
    yes: Yes = False,
) -> None:
    """Erase messages from this machine, with their files."""
    if (id is None) == (friend is None and before is None):
        raise typer.BadParameter("Give an ID, or else --friend NAME, --before DATE or both.")
    if id is not None:
        _confirm_for(ctx, id, f"{OUT_OF_REACH} Delete it?", given=yes)
        count = ctx.run(lambda owner: owner.data.delete(id), collect=False)
    else:
        if not yes:
            ctx.require_terminal("--yes")
            count = ctx.run(lambda owner: owner.data.count(friend, before))
            also = "That includes what is unread or has not left, and their jobs."
            ctx.confirm(f"Messages to delete: {count:,}. {also} {OUT_OF_REACH} Go on?", given=False)
        count = ctx.run(lambda owner: owner.data.delete_all(friend, before))
    ctx.show({"deleted": count}, lambda _: f"Deleted: {count:,}. {OUT_OF_REACH}")


def unsend(
    ctx: CommandContext,
    id: Annotated[str, typer.Argument(help="A message of yours.")],
    yes: Yes = False,
) -> None:
    """Take a message back. That is certain only if it has not left."""
    ctx.confirm("Erase it here, and ask them to withdraw it if it has left?", given=yes)
    # Without collecting, it is erased before this process could send it.
    result = ctx.run(lambda owner: owner.data.unsend(id), collect=False)
    ctx.show(result, lambda _: OUTCOMES[result.outcome])


def export(
    ctx: CommandContext,
    file: Annotated[Path, typer.Argument(help="A new file: JSON Lines, or Markdown for .md.")],
    friend: Friend = None,
    since: Annotated[
        str | None, typer.Option(metavar="DATE", help="Only what was written from then on.")
    ] = None,
) -> None:
    """Write the history to a file, unencrypted and without the attachments."""
    path = absolute(file)
    count = ctx.run(lambda owner: owner.data.export(path, friend, since))
    ctx.show(
        {"path": str(path), "messages": count}, lambda _: f"Wrote {file}. Messages: {count:,}."
    )


def _confirm_for(ctx: CommandContext, id: str, question: str, *, given: bool) -> None:
    async def message(owner: "OwnerService") -> Mail:
        return owner.message(id)

    if not given:
        ctx.require_terminal("--yes")  # an agent that runs this must not be shown the text
        say(views.messages([ctx.run(message)]))
        ctx.confirm(question, given=False)


def _policy(policy: Policy) -> str:
    return views.table([("name", policy.name), *about_policy(policy)])
