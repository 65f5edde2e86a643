"""The messages that carry a task's progress, for as long as their bodies are needed."""

from recado.store import messages
from recado.util.sqlite import Database

_FULL = "FROM messages INDEXED BY progress WHERE kind = 'progress' AND length(body) > 0"


def rows(db: Database) -> list[int]:
    return [n for (n,) in db.run(f"SELECT n {_FULL}")]


def empty_receipted(db: Database) -> None:
    messages.empty_receipted(db, _FULL)
