"""Writing the history to a file: JSON Lines, or Markdown in which all that was said stays text."""

import asyncio
import json
import re
from collections.abc import AsyncIterator

import msgspec

from recado.messages import mail
from recado.results import Mail
from recado.store import history
from recado.store.conversations import Conversation
from recado.store.home import Home
from recado.util.escaping import one_line, visible

_AT_ONCE = 32  # messages in memory


async def entries(
    home: Home, conversation: Conversation | None, since: float, *, is_markdown: bool
) -> AsyncIterator[str]:
    """The text of each message, oldest first."""
    kinds, after = home.registry.history_kinds, 0
    while rows := history.shown_after(home.db, kinds, conversation, since, after, _AT_ONCE):
        for message in mail.load(home, rows):
            # ASCII-only JSON is exact for programs, and has no other line ends than ours.
            yield (
                _markdown(message)
                if is_markdown
                else f"{json.dumps(msgspec.to_builtins(message))}\n"
            )
        after = rows[-1]
        await asyncio.sleep(0)


def _markdown(message: Mail) -> str:
    facts = [f"{message.sent_at:%Y-%m-%d %H:%M:%S} UTC", message.kind, message.status]
    facts += ["held"] if message.held else []
    facts += [f"id {message.id}"]
    facts += [f"in reply to {message.reply_to}"] if message.reply_to else []
    facts += [f"passed on, as by {_code(message.passed_on)}"] if message.passed_on else []
    fence = _fence(text := visible(message.text), shortest=3)
    parts = [
        f"## {_code(message.sender)} to {_code(message.to)}",
        ", ".join(facts),
        f"{fence}\n{text}\n{fence}",
        *(f"File of {file.size:,} bytes: {_code(file.name)}" for file in message.files),
    ]
    return "\n\n".join(parts) + "\n\n"


def _code(words: str) -> str:
    fence = _fence(words, shortest=1)
    return f"{fence} {one_line(words)} {fence}"


def _fence(text: str, shortest: int) -> str:
    """More backticks than the text has in a row, so that it cannot close its block."""
    return "`" * max([shortest, *(len(run) + 1 for run in re.findall("`+", text))])
