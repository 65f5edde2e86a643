"""Commands about rooms."""

from typing import TYPE_CHECKING, Annotated

import typer

from recado.cli.context import CommandContext, FriendName, Yes, with_context
from recado.cli.views import table
from recado.render.consent import about_handing_over, about_joining
from recado.results import Room
from recado.util.escaping import one_line

if TYPE_CHECKING:
    from recado.service.owner import OwnerService

RoomName = Annotated[str, typer.Argument(help="The room's name.")]
Member = Annotated[str, typer.Argument(help="As `recado room list` shows them.")]

room = typer.Typer(help="Rooms of up to 100 members.", no_args_is_help=True)

_NEXT = {
    "invited": "Join with `recado room join {}`.",
    "joining": "You are in #{} once its owner's recado next connects.",
}


@room.command()
@with_context
def create(ctx: CommandContext, name: RoomName) -> None:
    """Make a room that you own."""
    ctx.show(ctx.run(lambda owner: owner.rooms.create(name)), _one)


@room.command()
@with_context
def invite(
    ctx: CommandContext,
    name: RoomName,
    friend: FriendName,
    history: Annotated[
        int, typer.Option(metavar="N", help="Pass on the last N messages. The members are told.")
    ] = 0,
) -> None:
    """Invite a friend to a room of yours."""
    shown = ctx.run(lambda owner: owner.rooms.invite(name, friend, history=history))
    ctx.show(shown, lambda _: f"Invited. They join with `recado room join {shown.name}`.")


@room.command()
@with_context
def topic(
    ctx: CommandContext,
    name: RoomName,
    text: Annotated[str | None, typer.Argument(help="The new topic. '' clears it.")] = None,
) -> None:
    """Show a room's topic, or set that of a room of yours."""
    if text is None:
        ctx.show(ctx.run(lambda owner: owner.rooms.get(name)), _one)
    else:
        ctx.show(ctx.run(lambda owner: owner.rooms.set_topic(name, text)), _one)


@room.command()
@with_context
def join(ctx: CommandContext, name: RoomName, yes: Yes = False) -> None:
    """Accept an invitation."""
    if not yes:
        ctx.confirm(
            about_joining(ctx.run(lambda owner: owner.rooms.get(name))) + " Join?", given=False
        )
    ctx.show(ctx.run(lambda owner: owner.rooms.join(name)), _one)


@room.command()
@with_context
def leave(ctx: CommandContext, name: RoomName) -> None:
    """Leave a room, or turn down its invitation. The history stays."""
    ctx.show(ctx.run(lambda owner: owner.rooms.leave(name)), _one)


@room.command()
@with_context
def remove(ctx: CommandContext, name: RoomName, member: Member) -> None:
    """Take a member out of a room of yours, or withdraw their invitation."""
    ctx.show(ctx.run(lambda owner: owner.rooms.remove(name, member)), _one)


@room.command()
@with_context
def hand_over(ctx: CommandContext, name: RoomName, member: Member, yes: Yes = False) -> None:
    """Make another member the owner."""

    async def look(owner: "OwnerService") -> tuple[Room, tuple[str, str]]:
        return await owner.rooms.get(name), owner.member(name, member)

    if not yes:
        ctx.require_terminal("--yes")
        shown, (heir, member) = ctx.run(look)  # from here on by quote, as it was shown
        ctx.confirm(about_handing_over(shown, heir, member), given=False)
    ctx.show(ctx.run(lambda owner: owner.rooms.hand_over(name, member)), _one)


@room.command("list")
@with_context
def list_rooms(ctx: CommandContext) -> None:
    """List your rooms and invitations."""
    ctx.show(ctx.run(lambda owner: owner.rooms.all()), _many)


def _one(shown: Room) -> str:
    addresses = table(list(shown.addresses.items()))
    return "\n\n".join(filter(None, [_many([shown]), addresses]))


def _many(rooms: list[Room]) -> str:
    if not rooms:
        return "No rooms yet. Make one with `recado room create NAME`."
    rows = [(f"#{r.name}", r.state, r.owner, ", ".join(r.members)) for r in rooms]
    topics = (f"Topic of #{r.name}: {one_line(r.topic)}" for r in rooms if r.topic)
    steps = (_NEXT[r.state].format(r.name) for r in rooms if r.state in _NEXT)
    return "\n".join([table([("ROOM", "STATE", "OWNER", "MEMBERS"), *rows]), *topics, *steps])
