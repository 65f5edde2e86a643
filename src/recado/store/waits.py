"""The callers, in any process, who wait for an answer. A wait's id is its process lock."""

from recado.store import messages
from recado.util.sqlite import Database


def add(db: Database, id: str, conversation: int, after: int) -> None:
    db.run("INSERT INTO waits VALUES (?, ?, ?)", id, conversation, after)


def others(db: Database, id: str, conversation: int) -> list[str]:
    sql = "SELECT id FROM waits WHERE conversation = ? AND id != ?"
    return [other for (other,) in db.run(sql, conversation, id)]


def alone_after(db: Database, id: str) -> int:
    """The last row that may have come while another wait was open beside this one."""
    return int(db.value("SELECT after FROM waits WHERE id = ?", id))


def remove(db: Database, id: str, conversation: int) -> None:
    """End a wait. What came while it was open stays in doubt for the others."""
    if db.run("DELETE FROM waits WHERE id = ? RETURNING 1", id):
        sql = "UPDATE waits SET after = ? WHERE conversation = ?"
        db.run(sql, messages.newest(db), conversation)
