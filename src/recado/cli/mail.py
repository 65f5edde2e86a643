"""Commands that send and read."""

import re
import sys
from typing import TYPE_CHECKING, Annotated

import typer

from recado import limits
from recado.cli import views
from recado.cli.call import Call, FriendName, say
from recado.node.text import not_unicode, too_long

if TYPE_CHECKING:
    from recado.core import Core

# A list that begins "- first" is text, not an option.
TEXT_MAY_START_WITH_A_DASH = {"ignore_unknown_options": True, "help_option_names": ["--help"]}

Limit = Annotated[int, typer.Option(min=1, max=limits.ROWS, metavar="N", help="At most so many.")]


def send(
    call: Call,
    to: FriendName,
    text: Annotated[str, typer.Argument(help="The message, or - to read it from stdin.")] = "-",
    reply_to: Annotated[
        str | None, typer.Option(metavar="ID", help="The message that this answers.")
    ] = None,
) -> None:
    """Send a message. It is kept until your friend has it."""
    for word in (to, text):
        if re.fullmatch(r"--?[a-z][\w-]*(=.*)?", word) and "--" not in sys.argv:
            raise typer.BadParameter(f"No such option: {word}. To send that, put -- before it.")
    words = _from_stdin() if text == "-" else text
    call.show(call.run(lambda core: core.post.send_now(to, words, reply_to)), views.sent)


def _from_stdin() -> str:
    if sys.stdin.isatty():
        say("Type the message, then press Ctrl-D on a line of its own.")
    typed = sys.stdin.buffer.read(limits.TEXT_BYTES + 1)
    if len(typed) > limits.TEXT_BYTES:
        raise too_long()
    try:
        return typed.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise not_unicode(error.start) from None


def inbox(
    call: Call,
    wait: Annotated[
        float, typer.Option(min=0, metavar="SECONDS", help="If there is no mail, wait for some.")
    ] = 0,
    limit: Limit = 50,
    peek: Annotated[bool, typer.Option("--peek", help="Leave it unread.")] = False,
) -> None:
    """Show unread mail, and mark it read."""

    async def work(core: "Core") -> None:
        page = await core.inbox.read(limit, wait, peek=peek)
        try:
            call.show(page, views.page)
        except OSError:  # nobody is at the other end of the pipe
            if not peek:
                core.inbox.put_back(page.messages)
            raise

    call.run(work)


def status(call: Call, id: Annotated[str, typer.Argument(help="A message's id.")]) -> None:
    """Say how far a message has got: queued, sent, delivered, read or failed."""
    call.show(call.run(lambda core: core.post.status(id)), views.sent)


def history(
    call: Call,
    name: Annotated[str | None, typer.Argument(help="Only with this friend.")] = None,
    search: Annotated[
        str | None, typer.Option(metavar="WORDS", help="Only messages with all these words.")
    ] = None,
    limit: Limit = 50,
) -> None:
    """Show the latest messages, both ways. Nothing is marked read."""
    messages = call.run(lambda core: core.history.latest(name, search, limit))
    call.show({"messages": messages}, lambda _: views.messages(messages) or "No messages.")
