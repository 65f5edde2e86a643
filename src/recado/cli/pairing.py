"""The command that pairs by a code."""

import asyncio
import os
import sys
from typing import TYPE_CHECKING, Annotated

import typer

from recado.cli import views
from recado.cli.context import CommandContext, Yes, say
from recado.render.consent import NOSTR, compare_fingerprints, mailbox_of
from recado.results import Friend, FriendRequest
from recado.util.escaping import one_line

if TYPE_CHECKING:
    from recado.service.owner import OwnerService


def pair(
    ctx: CommandContext,
    code: Annotated[
        list[str] | None, typer.Argument(help="Your friend's code. Leave it out to make one.")
    ] = None,
    at: Annotated[
        str | None,
        typer.Option(metavar="HOST[:PORT]", help="With no relay: where the code is made."),
    ] = None,
    yes: Yes = False,
) -> None:
    """Become verified friends by a short code that you can say aloud."""

    async def make_code(owner: "OwnerService") -> Friend:
        me = await owner.whoami()

        async def approve(guest: FriendRequest) -> bool:
            say(f"{guest.quote} has the code, and calls themselves: {one_line(guest.name)}")
            if guest.nostr:
                say(mailbox_of(guest))
            say(compare_fingerprints(me, guest))
            return yes or await _agrees("Become friends?")

        def show(made: str) -> None:
            say(f"code: {made}\nWithin ten minutes, your friend runs `recado pair` with it.")
            if place := me.address.partition("@")[2]:
                say(f"If their mailbox is elsewhere, they run: recado pair {made}@{place}")

        return await owner.offer_code(show, approve, at)

    if code:
        from recado.service.first_contact import needs_nostr

        if needs_nostr(" ".join(code)):
            say(f"Their mailbox is on Nostr. {NOSTR}")
        ctx.confirm("Whoever made this code becomes your friend. Go on?", given=yes)
        say("Waiting for your friend to approve.")
        friend = ctx.run(lambda owner: owner.pair(" ".join(code), at), collect=False)
    else:
        if not yes:
            ctx.require_terminal("--yes")
        friend = ctx.run(make_code, collect=False)
    listen = " To talk directly, both run `recado listen`." if friend.route == "direct" else ""
    ctx.show(friend, lambda _: views.friend(friend) + listen)


async def _agrees(question: str) -> bool:
    """Ask on the terminal, while the event loop goes on."""
    import termios  # not on Windows

    termios.tcflush(sys.stdin, termios.TCIFLUSH)  # what was typed while waiting is no answer
    print(f"{question} [y/N]: ", end="", file=sys.stderr, flush=True)
    loop, typed = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(sys.stdin, typed.set)
    try:
        await typed.wait()
    finally:
        loop.remove_reader(sys.stdin)
        os.set_blocking(sys.stdin.fileno(), True)  # uvloop leaves it otherwise
    return sys.stdin.readline().strip().lower() in ("y", "yes")
