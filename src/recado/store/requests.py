"""Friend requests that have come in."""

import time
from typing import Self

from recado import limits
from recado.store.record import Record
from recado.util.sqlite import Database


class RequestRow(Record):
    """A stranger's request. `name` and `note` are their words."""

    table = "requests"

    id: str
    fingerprint: bytes
    card: bytes
    token: bytes
    name: str
    note: str
    heard_at: float
    rejected: bool = False  # kept, because its sender repeats a request until it is accepted
    gateway: str | None = None  # then `card` is empty, and `token` is their code on that wire
    place: str | None = None
    carried: bytes | None = None  # a first message, which is taken once the request is

    @classmethod
    def remembered(cls, db: Database) -> list[Self]:
        """All that have not expired, oldest first."""
        return cls._all(db, "heard_at > ? ORDER BY rowid", time.time() - limits.REQUEST_LIFETIME)

    @classmethod
    def waiting(cls, db: Database) -> list[Self]:
        return [request for request in cls.remembered(db) if not request.rejected]

    @classmethod
    def sent_by(cls, db: Database, fingerprint: bytes) -> Self | None:
        return cls._first(db, "fingerprint = ?", fingerprint)


def delete(db: Database, fingerprint: bytes) -> None:
    db.run("DELETE FROM requests WHERE fingerprint = ?", fingerprint)


def delete_expired(db: Database) -> None:
    db.run("DELETE FROM requests WHERE heard_at <= ?", time.time() - limits.REQUEST_LIFETIME)


def delete_all(db: Database) -> None:
    db.run("DELETE FROM requests")
