"""Mail that a process was given and has yet to acknowledge, by the lock of that process."""

import json
from collections.abc import Iterable

from recado.util.sqlite import Database

TOPICS = ("unacknowledged",)

_THESE = "n IN (SELECT value FROM json_each(?))"


def add(db: Database, n: int, sender: int, lock: str) -> None:
    db.run("INSERT OR REPLACE INTO unacknowledged VALUES (?, ?, ?)", n, sender, lock)


def locks(db: Database) -> list[str]:
    return [lock for (lock,) in db.run("SELECT DISTINCT lock FROM unacknowledged")]


def given_to(db: Database, lock: str) -> set[int]:
    return {n for (n,) in db.run("SELECT n FROM unacknowledged WHERE lock = ?", lock)}


def among(db: Database, rows: Iterable[int]) -> set[int]:
    sql = f"SELECT n FROM unacknowledged WHERE {_THESE}"
    return {n for (n,) in db.run(sql, json.dumps(list(rows)))}


def remove(db: Database, rows: Iterable[int]) -> list[tuple[int, int]]:
    """Gives each row that was there, with its sender."""
    sql = f"DELETE FROM unacknowledged WHERE {_THESE} RETURNING n, peer"
    return db.run(sql, json.dumps(list(rows)))


def waiting_with_id(db: Database, id: bytes) -> list[tuple[int, int]]:
    """The row and the sender of each such message that is unacknowledged, unread or held."""
    waits = " OR ".join(f"n IN (SELECT n FROM {t})" for t in ("unacknowledged", "unread", "held"))
    return db.run(f"SELECT n, peer FROM messages WHERE id = ? AND ({waits})", id)
