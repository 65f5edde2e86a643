"""Messages that we took back, and how far our mail may have got."""

from recado.results import Outcome
from recado.util.sqlite import Database

TOPICS = ("unsent",)


def note_sealed(db: Database, peer: int, upto: int) -> None:
    """Record, before an envelope can leave, that it holds our rows up to this one."""
    sql = "INSERT INTO sealed VALUES (?1, ?2) ON CONFLICT DO UPDATE SET upto = ?2 WHERE upto < ?2"
    db.run(sql, peer, upto)


def sealed_upto(db: Database, peer: int) -> int:
    return int(db.value("SELECT upto FROM sealed WHERE peer = ?", peer) or 0)


def record(db: Database, n: int, outcome: Outcome) -> None:
    db.run("INSERT OR REPLACE INTO unsent VALUES (?, ?)", n, outcome)


def settle(db: Database, n: int, outcome: Outcome) -> None:
    """Record a friend's answer, if one was awaited."""
    db.run("UPDATE unsent SET outcome = ? WHERE n = ? AND outcome = 'pending'", outcome, n)


def outcomes(db: Database, id: bytes) -> list[Outcome]:
    """One for each copy of that message."""
    sql = "SELECT outcome FROM messages CROSS JOIN unsent USING (n) WHERE id = ?"
    return [outcome for (outcome,) in db.run(sql, id)]
