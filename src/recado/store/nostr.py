"""What a home keeps for a mailbox on Nostr: its keys, its relays' health, and what it has seen."""

import secrets
import time
from collections.abc import Iterable
from typing import Self

import msgspec

from recado import limits
from recado.errors import RecadoError
from recado.protocol.card import NostrInbox
from recado.store import key_values
from recado.store.record import Record, dump_problem, load_problem
from recado.util.sqlite import Database


class RelayHealth(Record):
    table = "nostr_relays"

    id: str  # its URL
    visit_problem: str | None = None
    probe_problem: str | None = None  # only a test shows a relay that says OK and keeps nothing
    probed_at: float = 0.0
    failing_since: float | None = None  # the first of the tests that it has failed in a row

    @classmethod
    def of(cls, db: Database, url: str) -> Self:
        return cls.find(db, url) or cls(url)

    @property
    def problem(self) -> RecadoError | None:
        return load_problem(self.visit_problem or self.probe_problem)


def note_visit(db: Database, url: str, problem: RecadoError | None) -> None:
    health = RelayHealth.of(db, url)
    health.visit_problem = dump_problem(problem) if problem else None
    health.save(db)


def note_probe(db: Database, url: str, problem: RecadoError | None) -> None:
    health = RelayHealth.of(db, url)
    health.probe_problem = dump_problem(problem) if problem else None
    health.probed_at = time.time()
    health.failing_since = (health.failing_since or health.probed_at) if problem else None
    health.save(db)


def secret(db: Database) -> bytes:
    """The secret of our mailbox, made on first use. It stays the same wherever that moves."""
    if key_values.get(db, key_values.NOSTR_SECRET) is None:
        key_values.put(db, key_values.NOSTR_SECRET, secrets.token_bytes(32))
    return bytes(key_values.get(db, key_values.NOSTR_SECRET))


def inbox(db: Database) -> NostrInbox | None:
    stored = key_values.get(db, key_values.NOSTR_INBOX)
    return msgspec.msgpack.decode(stored, type=NostrInbox) if stored else None


def set_inbox(db: Database, new: NostrInbox | None) -> None:
    """Record where our mailbox is on Nostr, and which relays it has thereby left."""
    old, staying = inbox(db), new.relays if new else ()
    left = dict.fromkeys([*left_relays(db), *(old.relays if old else ())])
    set_left_relays(db, [url for url in left if url not in staying])
    key_values.put(db, key_values.NOSTR_INBOX, new and msgspec.msgpack.encode(new))
    db.run_many("DELETE FROM nostr_relays WHERE id = ?", [(url,) for url in left_relays(db)])
    for url in staying:
        if RelayHealth.find(db, url) is None:  # it was tested as it was chosen
            RelayHealth(url, probed_at=time.time()).save(db)


def left_relays(db: Database) -> list[str]:
    return str(key_values.get(db, key_values.LEFT_NOSTR) or "").split()


def set_left_relays(db: Database, urls: list[str]) -> None:
    key_values.put(db, key_values.LEFT_NOSTR, " ".join(urls[-limits.NOSTR_RELAYS_IN_CARD :]))


def has_seen(db: Database, name: bytes) -> bool:
    return bool(db.run("SELECT 1 FROM nostr_seen WHERE name = ?", name))


def mark_seen(db: Database, names: Iterable[bytes]) -> None:
    now = time.time()
    db.run_many("INSERT OR IGNORE INTO nostr_seen VALUES (?, ?)", [(name, now) for name in names])


def forget_expired(db: Database) -> None:
    """Forget envelopes whose events have expired. One that comes even so is known by `seen`."""
    db.run("DELETE FROM nostr_seen WHERE seen_at < ?", time.time() - limits.RETENTION)
