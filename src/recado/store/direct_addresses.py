"""How paired friends are reached directly, and the envelopes that they have brought."""

from typing import Self

from recado.protocol.urls import place_of
from recado.store import key_values, process_locks
from recado.store.home import Home
from recado.store.record import Record
from recado.util.sqlite import Database

ENVELOPE_TOPICS = ("doorstep",)


class DirectAddress(Record):
    """A paired friend's listener, and the two keys that sign requests between us."""

    table = "doors"
    is_cached = True

    id: int  # the friend's
    our_key: bytes
    their_key: bytes | None  # gone once the friendship ends; ours stays, for the goodbye
    key_id: str | None
    host: str | None = None  # where they last answered
    port: int | None = None
    seen_host: str | None = None  # where they last said, or seemed, to be
    seen_port: int | None = None
    failed_at: float | None = None

    @property
    def place(self) -> str | None:
        return place_of(self.host, self.port) if self.host and self.port else None

    @classmethod
    def of_identity(cls, db: Database, fingerprint: bytes) -> Self | None:
        """That identity's address, if its host is known. It serves for their rooms too."""
        theirs = "id = (SELECT id FROM peers WHERE fingerprint = ?)"
        return cls._first(db, f"{theirs} AND coalesce(host, seen_host) IS NOT NULL", fingerprint)

    @classmethod
    def with_key_id(cls, db: Database, key_id: str) -> Self | None:
        return cls._first(db, "key_id = ?", key_id)

    @classmethod
    def paired(cls, db: Database) -> list[Self]:
        return cls._all(db, "key_id != ''")


def revoke(db: Database, peer: int) -> None:
    """Take no more requests from that friend."""
    db.run("UPDATE doors SET their_key = NULL, key_id = NULL WHERE id = ?", peer)


def is_newest_request(db: Database, peer: int, signed_at: float) -> bool:
    """Remember the time in a friend's request, and say whether it is later than all before."""
    sql = """INSERT INTO direct_stamps VALUES (?1, ?2)
             ON CONFLICT DO UPDATE SET signed_at = ?2 WHERE signed_at < ?2 RETURNING 1"""
    return bool(db.run(sql, peer, signed_at))


def our_port(home: Home) -> int | None:
    """The port that `listen` serves, if it is running."""
    listener = key_values.get(home.db, key_values.LISTENER)
    if not listener or not process_locks.is_held(home.path, listener):
        return None
    return int(key_values.get(home.db, key_values.PORT))


def add_envelope(db: Database, envelope: bytes) -> None:
    """Keep what the listener took in `doorstep`, until the process that delivers has opened it."""
    db.run("INSERT INTO doorstep (envelope) VALUES (?)", envelope)


def has_envelopes(db: Database) -> bool:
    return bool(db.cached("SELECT 1 FROM doorstep LIMIT 1"))


def take_envelopes(db: Database, limit: int) -> list[bytes]:
    """Remove the oldest, in the transaction that opens them."""
    rows = db.run("SELECT n, envelope FROM doorstep ORDER BY n LIMIT ?", limit)
    db.run_many("DELETE FROM doorstep WHERE n = ?", [(n,) for n, _ in rows])
    return [envelope for _, envelope in rows]
