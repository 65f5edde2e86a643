"""Commands about rooms."""

from typing import Annotated

import typer

from recado.cli.context import Call, FriendName, Yes, with_call
from recado.cli.views import table
from recado.render.consent import about_joining
from recado.results import Room

RoomName = Annotated[str, typer.Argument(help="The room's name.")]
Member = Annotated[str, typer.Argument(help="As `recado room list` shows them.")]

room = typer.Typer(help="Rooms of up to 100 members.", no_args_is_help=True)

_NEXT = {
    "invited": "Join with `recado room join {}`.",
    "joining": "You are in #{} once its owner's recado next connects.",
}


@room.command()
@with_call
def create(call: Call, name: RoomName) -> None:
    """Make a room that you own."""
    call.show(call.run(lambda core: core.rooms.create(name)), _one)


@room.command()
@with_call
def invite(call: Call, name: RoomName, friend: FriendName) -> None:
    """Invite a friend to a room of yours."""
    shown = call.run(lambda core: core.rooms.invite(name, friend))
    call.show(shown, lambda _: f"Invited. They join with `recado room join {shown.name}`.")


@room.command()
@with_call
def join(call: Call, name: RoomName, yes: Yes = False) -> None:
    """★ Accept an invitation."""
    if not yes:
        call.confirm(
            about_joining(call.run(lambda core: core.rooms.get(name))) + " Join?", given=False
        )
    call.show(call.run(lambda core: core.rooms.join(name)), _one)


@room.command()
@with_call
def leave(call: Call, name: RoomName) -> None:
    """Leave a room, or turn down its invitation. The history stays."""
    call.show(call.run(lambda core: core.rooms.leave(name)), _one)


@room.command()
@with_call
def remove(call: Call, name: RoomName, member: Member) -> None:
    """Take a member out of a room of yours, or withdraw their invitation."""
    call.show(call.run(lambda core: core.rooms.remove(name, member)), _one)


@room.command()
@with_call
def hand_over(call: Call, name: RoomName, member: Member, yes: Yes = False) -> None:
    """★ Make another member the owner."""
    call.confirm("They will then decide who is in the room, you included. Go on?", given=yes)
    call.show(call.run(lambda core: core.rooms.hand_over(name, member)), _one)


@room.command("list")
@with_call
def list_rooms(call: Call) -> None:
    """List your rooms and invitations."""
    call.show(call.run(lambda core: core.rooms.all()), _many)


def _one(shown: Room) -> str:
    return _many([shown])


def _many(rooms: list[Room]) -> str:
    if not rooms:
        return "No rooms yet. Make one with `recado room create NAME`."
    rows = [(f"#{r.name}", r.state, r.owner, ", ".join(r.members)) for r in rooms]
    steps = (_NEXT[r.state].format(r.name) for r in rooms if r.state in _NEXT)
    return "\n".join([table([("ROOM", "STATE", "OWNER", "MEMBERS"), *rows]), *steps])
