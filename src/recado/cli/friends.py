"""Commands about friends."""

from typing import TYPE_CHECKING, Annotated

import typer

from recado import limits
from recado.cli import views
from recado.cli.context import Call, FriendName, Yes, say, with_call
from recado.results import Friend, FriendRequest, Me
from recado.util.escaping import compare_fingerprints

if TYPE_CHECKING:
    from recado.service.runtime import Core

RequestId = Annotated[str, typer.Argument(help="An id from `recado requests`.")]
LocalName = Annotated[str | None, typer.Option("--as", help="What you will call them.")]
Fingerprint = Annotated[
    str | None,
    typer.Option(help="Their fingerprint, as they told it to you.", metavar="HEX"),
]


def add(
    call: Call,
    who: Annotated[list[str], typer.Argument(help="A quote, an address or an invite link.")],
    name: LocalName = None,
    note: Annotated[str, typer.Option(help="Shown to them with the request.")] = "",
) -> None:
    """Ask someone to be your friend."""

    async def work(core: "Core") -> tuple[Me, Friend]:
        return await core.whoami(), await core.friends.add(" ".join(who), name=name, note=note)

    me, friend = call.run(work)
    call.show(friend, lambda _: views.added(me, friend))


def invite(
    call: Call,
    hours: Annotated[float, typer.Option(help="How long the link lasts.")] = (
        limits.INVITE_LIFETIME // limits.HOUR
    ),
    yes: Yes = False,
) -> None:
    """★ Make a link that its first user becomes your friend with."""
    call.confirm("Whoever uses this link first becomes your friend. Make it?", given=yes)
    made = call.run(lambda core: core.friends.invite(lifetime=hours * limits.HOUR))
    call.show(made, views.invite)


def requests(call: Call) -> None:
    """List the friend requests that wait for you."""
    call.show(call.run(lambda core: core.friends.requests()), views.requests)


def accept(
    call: Call,
    id: RequestId,
    fingerprint: Fingerprint = None,
    name: LocalName = None,
    yes: Yes = False,
) -> None:
    """★ Accept a friend request. With their fingerprint, they are verified too."""

    async def look(core: "Core") -> tuple[Me, FriendRequest]:
        return await core.whoami(), await core.friends.request(id)

    if fingerprint is None and not yes:
        me, request = call.run(look)
        say(f"{views.stranger(request)}\n{compare_fingerprints(me, request)}")
        call.confirm("Accept?", given=False, flag="--fingerprint")
        id = request.id  # what was shown, even if another request has come since
    friend = call.run(lambda core: core.friends.accept(id, fingerprint=fingerprint, name=name))
    call.show(friend, views.friend)


def reject(call: Call, id: RequestId) -> None:
    """Turn down a friend request. Its sender is not told."""
    rejected = call.run(lambda core: core.friends.reject(id))
    call.show(rejected, lambda _: f"Rejected the request from {rejected.quote}.")


def verify(call: Call, name: FriendName, fingerprint: Fingerprint = None) -> None:
    """★ Record that you compared fingerprints with a friend."""

    async def look(core: "Core") -> tuple[Me, Friend]:
        return await core.whoami(), await core.friends.get(name)

    if fingerprint is None:
        me, shown = call.run(look)
        say(compare_fingerprints(me, shown))
        call.confirm(f"Does {shown.name} see the same two?", given=False, flag="--fingerprint")
        fingerprint = shown.fingerprint
    call.show(call.run(lambda core: core.friends.verify(name, fingerprint)), views.friend)


def friends(call: Call) -> None:
    """List your friends."""
    call.show(call.run(lambda core: core.friends.all()), views.friends)


def rename(
    call: Call, old: FriendName, new: Annotated[str, typer.Argument(help="The new name.")]
) -> None:
    """Change what you call a friend. They are not told."""
    call.show(call.run(lambda core: core.friends.rename(old, new)), views.friend)


def remove(call: Call, name: FriendName) -> None:
    """End a friendship. They are told, and the history stays."""
    call.show(call.run(lambda core: core.friends.remove(name)), views.friend)


def block(
    call: Call, name: Annotated[str, typer.Argument(help="A friend, or a request's id.")]
) -> None:
    """Remove someone, and drop their friend requests from now on."""
    call.show(call.run(lambda core: core.friends.block(name)), views.friend)


def unblock(call: Call, name: FriendName, yes: Yes = False) -> None:
    """★ Let someone you blocked ask again."""
    call.confirm("Let them send friend requests again?", given=yes)
    call.show(call.run(lambda core: core.friends.unblock(name)), views.friend)


def _list_unless_removing(call: Call) -> None:
    """The same as `friends`. `agents remove NAME` is the same as `remove`."""
    if not call.has_subcommand:
        friends(call)


agents = typer.Typer(callback=with_call(_list_unless_removing), invoke_without_command=True)
agents.command()(with_call(remove))
