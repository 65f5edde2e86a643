"""The SQLite store's mailboxes, and its other parts put together."""

import asyncio
import hmac
import itertools
from collections.abc import Awaitable, Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from recado import limits
from recado.errors import StorageError
from recado.protocol import frames
from recado.protocol.listing import ListingContent
from recado.relay.rules import (
    REQUESTS,
    PendingDeposit,
    Quotas,
    Refusal,
    Waiting,
    check_succession,
    was_lost,
)
from recado.relay.sqlite import directory
from recado.relay.sqlite.files import SqliteFiles
from recado.relay.sqlite.mail import SqliteMail
from recado.relay.store import Page, Watcher
from recado.util import pairing_slots
from recado.util.batching import GroupCommit
from recado.util.sqlite import Database, Schema

SCHEMA = Schema("relay database", "recado.relay.sqlite", 0x72636452)

_EXPIRED_AT_ONCE = 200  # keeps each transaction short


def waiting_envelopes(path: Path) -> list[tuple[bytes, bytes]]:
    """List each waiting envelope with its recipient's fingerprint, as an operator can."""
    with closing(Database(path, SCHEMA)) as db:
        return db.run("SELECT fingerprint, body FROM envelopes JOIN mailboxes m ON m.id = mailbox")


class SqliteStore:
    """A `RelayStore` in one SQLite file. That protocol describes each public method."""

    def __init__(self, path: Path, quotas: Quotas) -> None:
        self._db = Database(path, SCHEMA)
        # Envelopes are ciphertext, so overwriting deleted ones would only double the writing.
        self._db.run("PRAGMA secure_delete = FAST")
        self._quotas = quotas
        self.files = SqliteFiles(self._db, quotas)
        self._mail = SqliteMail(self._db, quotas)
        self._write = GroupCommit(self._commit).submit
        self._sessions = itertools.count()

    async def watch(self, watcher: Watcher) -> None:
        """End the logins of mailboxes that are deleted.

        No other process serves this store, but an operator's command may ban someone.
        """
        known = None
        while True:
            with suppress(StorageError):
                version = self._db.value("PRAGMA data_version")
                if version != known:
                    known = version
                    for owner, session in watcher.sessions().items():
                        if not await self.cards_between(owner, owner):
                            watcher.end_session(owner, session)
            await asyncio.sleep(limits.RELAY_POLL)

    async def check(self) -> None:
        self._db.run("SELECT 1 FROM mailboxes LIMIT 1")

    async def register(self, owner: bytes, card: bytes, bearer_hash: bytes) -> None:
        def write() -> None:
            if self._db.run("SELECT 1 FROM bans WHERE fingerprint = ?", owner):
                raise Refusal("banned", limits.HOUR)
            mailbox = self._db.value(
                """INSERT INTO mailboxes (fingerprint, bearer_hash, card) VALUES (?, ?, ?)
                   ON CONFLICT DO UPDATE SET bearer_hash = excluded.bearer_hash RETURNING id""",
                owner,
                bearer_hash,
                card,
            )
            self._add_slots(mailbox, {REQUESTS})

        await self._write(write)

    async def log_in(self, owner: bytes, bearer_hash: bytes) -> int:
        held = self._db.value("SELECT bearer_hash FROM mailboxes WHERE fingerprint = ?", owner)
        if not hmac.compare_digest(held or b"", bearer_hash):
            raise Refusal("unknown_bearer")
        return next(self._sessions)

    async def publish(
        self, owner: bytes, session: int, card: bytes, token_hashes: list[bytes]
    ) -> None:
        def write() -> None:
            mailbox, held = self._mailbox(owner)
            check_succession(held, card)
            if card != held:
                self._db.run("UPDATE mailboxes SET card = ? WHERE id = ?", card, mailbox)
            slots = dict(
                self._db.run("SELECT token_hash, id FROM slots WHERE mailbox = ?", mailbox)
            )
            wanted = {REQUESTS, *token_hashes}
            revoked = [(slots[token_hash],) for token_hash in slots.keys() - wanted]
            self._db.run_many("DELETE FROM slots WHERE id = ?", revoked)
            self._add_slots(mailbox, wanted - slots.keys())

        await self._write(write)

    async def remind(self, owner: bytes, card: bytes) -> bool:
        def write() -> bool:
            mailbox, held = self._mailbox(owner)
            is_taken = was_lost(held, card)
            if is_taken:
                self._db.run("UPDATE mailboxes SET card = ? WHERE id = ?", card, mailbox)
            return is_taken

        return bool(await self._write(write))

    async def cards_between(self, low: bytes, high: bytes) -> list[bytes]:
        rows = self._db.run(
            "SELECT card FROM mailboxes WHERE fingerprint BETWEEN ? AND ? ORDER BY +id LIMIT ?",
            low,
            high,
            limits.LOOKUP_CARDS,
        )
        return [card for (card,) in rows]

    def deposit(self, parcel: PendingDeposit) -> Awaitable[None]:
        return self._mail.deposit(parcel)

    async def holds(self, to: bytes, digest: bytes) -> bool:
        return self._mail.holds(to, digest)

    async def collect(self, owner: bytes, done: list[int], most: int) -> Page:
        return await self._mail.collect(owner, done, most)

    async def waiting(self, owner: bytes, limit: int) -> list[Waiting]:
        return self._mail.waiting(owner, limit)

    async def read(self, owner: bytes, id: int, offset: int, length: int) -> bytes:
        return self._mail.read(owner, id, offset, length)

    async def pin(self, slot: int, step: int, body: bytes, now: float) -> bool:
        return bool(await self._write(lambda: pairing_slots.pin(self._db, slot, step, body, now)))

    async def peek(self, slot: int, step: int, now: float) -> bytes | None:
        return pairing_slots.peek(self._db, slot, step, now)

    async def put_chunk(self, owner: bytes, put: frames.Put, now: float) -> int:
        return await self.files.put(owner, put, now)

    async def get_chunk(self, owner: bytes, file: bytes, offset: int, length: int) -> bytes:
        return self.files.get(owner, file, offset, length)

    async def drop_file(self, owner: bytes, file: bytes) -> None:
        self.files.drop("owner = ? AND file = ?", owner, file)

    async def advertise(self, signed: bytes, listing: ListingContent) -> None:
        def write() -> None:
            self._mailbox(listing.author.fingerprint)
            directory.add(self._db, signed, listing)

        await self._write(write)

    async def listing(self, id: bytes) -> bytes | None:
        signed: bytes | None = self._db.value("SELECT signed FROM listings WHERE id = ?", id)
        return signed

    async def withdraw(self, id: bytes) -> None:
        self._db.run("UPDATE listings SET signed = NULL WHERE id = ?", id)

    async def search(self, query: frames.Search, now: float) -> list[bytes]:
        return directory.search(self._db, query, now)

    async def ban(self, owner: bytes) -> None:
        with self._db.transaction():
            self._db.run("INSERT OR IGNORE INTO bans VALUES (?)", owner)
            self._db.run("DELETE FROM mailboxes WHERE fingerprint = ?", owner)
            self._db.run("UPDATE listings SET signed = NULL WHERE author = ?", owner)
        self.files.drop("owner = ?", owner)

    async def unban(self, owner: bytes) -> None:
        self._db.run("DELETE FROM bans WHERE fingerprint = ?", owner)

    async def bans(self) -> list[bytes]:
        return [owner for (owner,) in self._db.run("SELECT fingerprint FROM bans")]

    async def expire(self, now: float) -> None:
        self._db.run("DELETE FROM listings WHERE expires_at <= ?", now)
        self.files.drop("put_at < ?", now - self._quotas.retention)

        def write() -> list[Any]:
            return self._db.run(
                """DELETE FROM envelopes WHERE id IN
                   (SELECT id FROM envelopes WHERE deposited_at < ? LIMIT ?) RETURNING id""",
                now - self._quotas.retention,
                _EXPIRED_AT_ONCE,
            )

        while await self._write(write):
            pass

    async def close(self) -> None:
        self._db.close()

    def _commit(self, writes: list[Callable[[], Any]]) -> list[Any]:
        """Run a group of writes in one transaction. Returns each one's result or refusal."""
        outcomes = []
        with self._db.transaction():
            for write in writes:
                try:
                    outcomes.append(write())
                except Refusal as refusal:  # always raised before anything is written
                    outcomes.append(refusal)
        return outcomes

    def _mailbox(self, owner: bytes) -> tuple[int, bytes]:
        """Return a mailbox's row id and card, or refuse with `unknown_mailbox`."""
        row = self._db.row("SELECT id, card FROM mailboxes WHERE fingerprint = ?", owner)
        if row is None:
            raise Refusal("unknown_mailbox")
        return row[0], row[1]

    def _add_slots(self, mailbox: int, token_hashes: set[bytes]) -> None:
        self._db.run_many(
            "INSERT OR IGNORE INTO slots (mailbox, token_hash) VALUES (?, ?)",
            [(mailbox, token_hash) for token_hash in token_hashes],
        )
