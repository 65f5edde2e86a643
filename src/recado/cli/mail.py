"""Commands that send and read."""

import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import msgspec
import typer

from recado import limits
from recado.cli import views
from recado.cli.context import CommandContext, OutputLost, say
from recado.util.text import decode_text

if TYPE_CHECKING:
    from recado.service.owner import OwnerService
    from recado.service.types import Taken

Limit = Annotated[int, typer.Option(min=1, max=limits.ROWS, metavar="N", help="At most so many.")]


def send(
    ctx: CommandContext,
    to: Annotated[
        str, typer.Argument(help="A friend, FRIEND:PROJECT, me:PROJECT, or '#room' in quotes.")
    ],
    text: Annotated[
        str | None, typer.Argument(help="The message, or - to read it from stdin.")
    ] = None,
    reply_to: Annotated[
        str | None, typer.Option(metavar="ID", help="The message that this answers.")
    ] = None,
    file: Annotated[
        list[Path] | None, typer.Option(help="A file or a folder to send with it.")
    ] = None,
    wait: Annotated[
        float, typer.Option(min=0, metavar="SECONDS", help="Wait for the answer, and show it.")
    ] = 0,
    ask: Annotated[bool, typer.Option("--ask", help="Keep it open until it has a reply.")] = False,
) -> None:
    """Send a message. It is kept until your friend has it."""
    text = text if text is not None else "" if file else "-"
    for word in (to, text):
        if re.fullmatch(r"--?[a-z][\w-]*(=.*)?", word) and "--" not in sys.argv:
            raise typer.BadParameter(f"No such option: {word}. To send that, put -- before it.")
    words = _from_stdin() if text == "-" else text

    async def work(owner: "OwnerService") -> None:
        await ctx.collect(owner, is_patient=False)  # it is not to wait behind a backlog
        with _bars() as progress:
            done = await owner.exchange(
                to, words, reply_to, file or (), wait=wait, ask=ask, progress=progress
            )
        if done.sent.warning and ctx.json:
            say(f"warning: {done.sent.warning}")
        if done.problem:
            say(f"warning: It is kept, so do not send it again. Then: {done.problem}")
        if not wait:
            ctx.show(done.sent, views.sent)
            return
        answer = {"messages": done.answer.messages, "is_reply": done.is_reply}
        with _handing_over(ctx, done.answer):
            shown = msgspec.to_builtins(done.sent) | answer
            ctx.show(
                shown,
                lambda _: views.answered(
                    done.sent, done.answer.messages, done.is_reply, done.last_seen
                ),
            )

    ctx.run(work, collect=False)


def save(
    ctx: CommandContext,
    id: Annotated[str, typer.Argument(help="A message's id.")],
    to: Annotated[Path, typer.Option(metavar="FOLDER", help="Where to put them.")] = Path(),
) -> None:
    """Save the files of a message. Nothing is ever overwritten."""

    async def work(owner: "OwnerService") -> list[str]:
        with _bars() as progress:
            return list(map(str, await owner.save(id, to, progress)))

    ctx.show({"paths": ctx.run(work)}, lambda saved: "\n".join(saved["paths"]))


@contextmanager
def _bars() -> Iterator[Callable[[str, int, int], None]]:
    """Draw a progress bar for each stage, on a terminal."""
    from rich.console import Console
    from rich.progress import DownloadColumn, Progress

    columns = *Progress.get_default_columns(), DownloadColumn(binary_units=True)
    bars = Progress(*columns, console=Console(stderr=True), disable=not sys.stderr.isatty())
    stage_of = cache(bars.add_task)

    def show(stage: str, done: int, total: int) -> None:
        bars.start()
        bars.update(stage_of(stage), completed=done, total=total)

    try:
        yield show
    finally:
        if bars.live.is_started:
            bars.stop()


def _from_stdin() -> str:
    if sys.stdin.isatty():
        say("Type the message, then press Ctrl-D on a line of its own.")
    return decode_text(sys.stdin.buffer.read(limits.TEXT_BYTES + 1))


def inbox(
    ctx: CommandContext,
    wait: Annotated[
        float, typer.Option(min=0, metavar="SECONDS", help="If there is no mail, wait for some.")
    ] = 0,
    limit: Limit = 50,
    peek: Annotated[bool, typer.Option("--peek", help="Leave it unread.")] = False,
    friend: Annotated[
        str | None,
        typer.Option("--from", metavar="NAME", help="Only from this friend, or '#room'."),
    ] = None,
    project: Annotated[
        str | None, typer.Option(metavar="NAME", help="Only this project's.")
    ] = None,
) -> None:
    """Show unread mail, and mark it read."""

    async def work(owner: "OwnerService") -> None:
        page, taken = await owner.read(limit, wait, peek=peek, friend=friend, project=project)
        with nullcontext() if peek else _handing_over(ctx, taken):
            ctx.show(page, views.page)

    ctx.run(work)


@contextmanager
def _handing_over(ctx: CommandContext, taken: "Taken") -> Iterator[None]:
    """Around the showing of mail that was marked read, so that none goes unseen in silence."""
    # A pipe takes what is written whether or not its reader, like `head`, goes on to show it.
    if taken.messages and not ctx.json and not sys.stdout.isatty():
        say(f"Marking {len(taken.messages)} as read. To see them again, run `recado history`.")
    try:
        yield
    except OutputLost:
        taken.put_back()
        raise


def status(ctx: CommandContext, id: Annotated[str, typer.Argument(help="A message's id.")]) -> None:
    """Say how far a message has got: queued, sent, delivered, read or failed."""
    ctx.show(ctx.run(lambda owner: owner.status(id)), views.sent)


def history(
    ctx: CommandContext,
    name: Annotated[
        str | None, typer.Argument(help="Only with this friend, or in this '#room'.")
    ] = None,
    search: Annotated[
        str | None, typer.Option(metavar="WORDS", help="Only messages with all these words.")
    ] = None,
    limit: Limit = 50,
) -> None:
    """Show the latest messages, both ways. Nothing is marked read."""
    messages = ctx.run(lambda owner: owner.history(name, search, limit))
    ctx.show({"messages": messages}, lambda _: views.messages(messages) or "No messages.")


def thread(ctx: CommandContext, id: Annotated[str, typer.Argument(help="A message's id.")]) -> None:
    """Show the whole exchange that a message is part of. Nothing is marked read."""
    messages = ctx.run(lambda owner: owner.thread(id))
    ctx.show({"messages": messages}, lambda _: views.messages(messages))


def questions(ctx: CommandContext) -> None:
    """Show the questions that have no reply: those put to you, and yours."""
    ctx.show(ctx.run(lambda owner: owner.questions()), views.questions)
