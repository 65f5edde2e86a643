"""The owner's settings for each conversation, and the default. Hooks load this."""

from typing import NamedTuple

from recado.util.sqlite import Database

DEFAULT = 0  # in place of a conversation's id
TOPICS = ("policies",)


class Overrides(NamedTuple):
    """What is None is left to the default."""

    turns: int | None = None
    outgoing: str | None = None
    keep_days: int | None = None  # 0 keeps for good


def get(db: Database, id: int) -> Overrides:
    rows = db.cached("SELECT turns, outgoing, keep_days FROM policies WHERE id = ?", id)
    return Overrides(*rows[0]) if rows else Overrides()


def save(db: Database, id: int, overrides: Overrides) -> None:
    db.run("INSERT OR REPLACE INTO policies VALUES (?, ?, ?, ?)", id, *overrides)


def with_retention(db: Database) -> list[tuple[int, int]]:
    """Each conversation whose messages are not kept for good, and for how many days they are."""
    return db.run(
        """SELECT id, coalesce(keep_days, (SELECT keep_days FROM policies WHERE id = 0)) AS days
           FROM peers LEFT JOIN policies USING (id) WHERE coalesce(hall, id) = id AND days > 0"""
    )


def has_retention(db: Database) -> bool:
    return bool(db.run("SELECT 1 FROM policies WHERE keep_days LIMIT 1"))
