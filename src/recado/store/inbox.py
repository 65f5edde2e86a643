"""Mail that has arrived and has not been read: it is either `unread` or `held`. Hooks load this."""

import json
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from recado.util.sqlite import Database

_CONVERSATION = "(SELECT coalesce(hall, id) FROM peers WHERE id = unread.peer)"


class Unannounced(NamedTuple):
    """A conversation with unread mail that no agent has been told of."""

    conversation: int
    name: str
    trust: str
    unread: int  # whether announced or not
    is_encrypted: bool
    last_announced_at: float


def add(db: Database, peer: int, rows: Sequence[tuple[int, bool]], *, is_held: bool) -> None:
    """Add mail to the inbox, or hold it. Each row comes with whether it is quiet: wakes nobody."""
    table = "held" if is_held else "unread"
    db.run_many(f"INSERT INTO {table} (peer, n, quiet) VALUES ({peer}, ?, ?)", rows)


def hold_all(db: Database, peer: int) -> None:
    _move(db, "unread", "held", "peer", peer)


def release_all(db: Database, peer: int) -> None:
    _move(db, "held", "unread", "peer", peer)


def release(db: Database, n: int) -> None:
    _move(db, "held", "unread", "n", n)


def remove(db: Database, rows: Sequence[int]) -> None:
    """Take messages out of the inbox, since they have been read."""
    for table in ("unread", "held"):
        sql = f"DELETE FROM {table} WHERE n IN (SELECT value FROM json_each(?))"
        db.run(sql, json.dumps(rows))


def oldest_unread(db: Database, limit: int, conversation: int | None) -> list[tuple[int, int, int]]:
    """The row, the sender and the size of each, in one conversation or in all."""
    return db.run(
        f"""SELECT n, unread.peer, length(body) FROM unread CROSS JOIN messages USING (n)
            WHERE ?1 IS NULL OR {_CONVERSATION} = ?1 ORDER BY n LIMIT ?2""",
        *(conversation, limit),
    )


def unread_rows(db: Database) -> list[int]:
    return [n for (n,) in db.run("SELECT n FROM unread")]


def held_rows(db: Database, limit: int) -> list[int]:
    return [n for (n,) in db.run("SELECT n FROM held ORDER BY n LIMIT ?", limit)]


def unread_among(db: Database, rows: Iterable[int]) -> set[int]:
    return _among(db, "unread", rows)


def held_among(db: Database, rows: Iterable[int]) -> set[int]:
    return _among(db, "held", rows)


def count_unread(db: Database) -> int:
    return int(db.value("SELECT count(*) FROM unread"))


def count_held(db: Database, peer: int | None = None) -> int:
    if peer is None:
        return int(db.value("SELECT count(*) FROM held"))
    return int(db.value("SELECT count(*) FROM held WHERE peer = ?", peer))


def has_held(db: Database, peer: int) -> bool:
    return bool(db.run("SELECT 1 FROM held WHERE peer = ? LIMIT 1", peer))


def first_held_by_sender(db: Database) -> dict[int, int]:
    return dict(db.run("SELECT peer, min(n) FROM held GROUP BY peer"))


def add_unreported(db: Database, peer: int, rows: Iterable[int]) -> None:
    """Note messages that were read, until their sender has been told."""
    sql = "INSERT OR IGNORE INTO unreported SELECT ?, value FROM json_each(?)"
    db.run(sql, peer, json.dumps(list(rows)))


def unreported(db: Database, peer: int, limit: int) -> dict[int, bytes]:
    """The ids of the oldest of those, by their rows."""
    sql = """SELECT n, id FROM unreported JOIN messages USING (n)
             WHERE unreported.peer = ? ORDER BY n LIMIT ?"""
    return dict(db.run(sql, peer, limit))


def remove_unreported(db: Database, peer: int, rows: Iterable[int]) -> None:
    sql = "DELETE FROM unreported WHERE peer = ? AND n IN (SELECT value FROM json_each(?))"
    db.run(sql, peer, json.dumps(list(rows)))


def clear_unreported(db: Database, peer: int) -> None:
    db.run("DELETE FROM unreported WHERE peer = ?", peer)


def unannounced(db: Database) -> list[Unannounced]:
    rows = db.run(
        f"""SELECT id, name, trust, count(*), gateway IS NULL, coalesce(max(announced_at), 0)
            FROM unread CROSS JOIN peers ON id = {_CONVERSATION} WHERE NOT quiet
            GROUP BY id HAVING count(announced_at) < count(*)"""
    )
    return [Unannounced(*row) for row in rows]


def announce(db: Database, conversation: int, session: str, at: float) -> None:
    sql = f"UPDATE unread SET announced_to = ?, announced_at = ? WHERE {_CONVERSATION} = ?"
    db.run(sql, session, at, conversation)


def unannounce(db: Database, session: str, at: float | None = None) -> None:
    """Make news again of what a session was told: at that time, or ever."""
    db.run(
        """UPDATE unread SET announced_to = NULL, announced_at = NULL
           WHERE announced_to = ? AND announced_at = coalesce(?, announced_at)""",
        *(session, at),
    )


def sessions_told(db: Database) -> set[str]:
    """The sessions that were told of mail which is still unread."""
    return {id for (id,) in db.run("SELECT DISTINCT announced_to FROM unread WHERE announced_at")}


def _among(db: Database, table: str, rows: Iterable[int]) -> set[int]:
    sql = f"SELECT n FROM {table} WHERE n IN (SELECT value FROM json_each(?))"
    return {n for (n,) in db.run(sql, json.dumps(list(rows)))}


def _move(db: Database, source: str, target: str, column: str, value: int) -> None:
    moved = db.run(f"DELETE FROM {source} WHERE {column} = ? RETURNING n, peer, quiet", value)
    db.run_many(f"INSERT INTO {target} (n, peer, quiet) VALUES (?, ?, ?)", moved)
