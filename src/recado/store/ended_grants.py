"""The delivery tokens that friends gave us and that have ended. A batch calls one its `grant`."""

from recado import limits
from recado.util.sqlite import Database


def add(db: Database, peer: int, grant: bytes) -> None:
    db.run("INSERT OR IGNORE INTO ended_grants VALUES (?, ?)", peer, grant)
    oldest = "SELECT rowid FROM ended_grants WHERE peer = ? ORDER BY rowid DESC LIMIT -1 OFFSET ?"
    db.run(f"DELETE FROM ended_grants WHERE rowid IN ({oldest})", peer, limits.ENDED_GRANTS)


def remove(db: Database, peer: int, grant: bytes) -> None:
    db.run("DELETE FROM ended_grants WHERE peer = ? AND token = ?", peer, grant)


def has(db: Database, peer: int, grant: bytes) -> bool:
    return bool(db.run("SELECT 1 FROM ended_grants WHERE peer = ? AND token = ?", peer, grant))
