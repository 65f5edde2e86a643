"""Identities that their owners have given up for good: other people's, and perhaps our own.

Hooks read this, so it loads no keys.
"""

import time
from typing import NamedTuple

from recado import limits
from recado.errors import RecadoError
from recado.store import key_values
from recado.util.sqlite import Database

_OURS_AT = "retired_at"


class RetiredFriend(NamedTuple):
    id: int
    name: str
    retired_at: float  # when we heard


def ours_at(db: Database) -> float | None:
    """When the owner retired this identity, if they have."""
    at: float | None = key_values.get(db, _OURS_AT)
    return at


def require_in_use(db: Database) -> None:
    """Refuse to send or to befriend as an identity that is retired."""
    if ours_at(db) is not None:
        raise RecadoError(
            "retired",
            "This identity is retired, and can no longer send or make friends. Its history stays.",
            "Make a new one with `recado setup --profile NAME`, and invite your friends again.",
        )


def retire_ours(db: Database, peers: list[int]) -> None:
    """Record that this identity is retired, and which endpoints are to be told."""
    key_values.put(db, _OURS_AT, ours_at(db) or time.time())
    db.run_many("INSERT OR IGNORE INTO retirement_notices VALUES (?)", [(each,) for each in peers])


def notified(db: Database) -> list[int]:
    """The endpoints that are told of our retirement, or are yet to be."""
    return [peer for (peer,) in db.run("SELECT peer FROM retirement_notices")]


def is_notified(db: Database, peer: int) -> bool:
    return bool(db.cached("SELECT 1 FROM retirement_notices WHERE peer = ?", peer))


def theirs_at(db: Database, fingerprint: bytes) -> float | None:
    """When we heard that this identity is retired, if we have."""
    rows = db.cached("SELECT retired_at FROM retired_keys WHERE fingerprint = ?", fingerprint)
    return float(rows[0][0]) if rows else None


def require_not_retired(db: Database, fingerprint: bytes) -> None:
    """Refuse any new dealings with an identity that is retired."""
    if theirs_at(db, fingerprint) is not None:
        raise RecadoError(
            "friend_retired",
            "That identity was retired for good, and whoever uses it now may be a thief.",
            "Ask its owner, by another way than recado, for a link from their new identity.",
        )


def add_theirs(db: Database, fingerprint: bytes) -> None:
    db.run("INSERT OR IGNORE INTO retired_keys VALUES (?, ?)", fingerprint, time.time())
    db.run(
        """DELETE FROM retired_keys WHERE rowid IN (
               SELECT rowid FROM retired_keys
               WHERE fingerprint NOT IN (SELECT substr(fingerprint, 1, 32) FROM peers)
               ORDER BY rowid DESC LIMIT -1 OFFSET ?)""",
        limits.RETIRED_STRANGERS,
    )


def lately(db: Database) -> list[RetiredFriend]:
    """The friends, present or past, whose retirement is news. The oldest is first."""
    rows = db.run(
        """SELECT id, name, retired_at FROM retired_keys CROSS JOIN peers USING (fingerprint)
           WHERE retired_at > ? ORDER BY retired_at""",
        time.time() - limits.RETIREMENT_REPORTED,
    )
    return [RetiredFriend(*row) for row in rows]
