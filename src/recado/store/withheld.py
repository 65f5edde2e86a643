"""What an agent wrote that waits for the owner before it leaves. Hooks load this."""

from typing import NamedTuple

from recado.util.sqlite import Database

_ROWS = "SELECT id, conversation, project, kind, sent_at, reason, body FROM withheld"
TOPICS = ("withheld",)


class Withheld(NamedTuple):
    id: bytes  # which it keeps once it is released
    conversation: int
    project: int
    kind: str
    sent_at: int
    reason: str
    body: bytes

    def __repr__(self) -> str:
        return "<Withheld>"


def add(db: Database, message: Withheld) -> None:
    db.run("INSERT INTO withheld VALUES (?, ?, ?, ?, ?, ?, ?)", *message)


def find(db: Database, id: bytes) -> Withheld | None:
    row = db.row(f"{_ROWS} WHERE id = ?", id)
    return Withheld(*row) if row else None


def ids(db: Database, conversation: int | None = None) -> list[bytes]:
    """Oldest first."""
    sql = "SELECT id FROM withheld WHERE conversation = coalesce(?, conversation) ORDER BY rowid"
    return [id for (id,) in db.run(sql, conversation)]


def remove(db: Database, id: bytes) -> None:
    db.run("DELETE FROM withheld WHERE id = ?", id)
