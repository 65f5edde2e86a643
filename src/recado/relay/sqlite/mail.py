"""The SQLite store's envelopes. All that one turn of the event loop brings shares a commit."""

import itertools
from functools import lru_cache

from recado import limits
from recado.protocol import frames
from recado.protocol.card import read_card
from recado.relay import rules
from recado.relay.rules import (
    REQUESTS,
    Mailbox,
    PendingDeposit,
    Quotas,
    Refusal,
    Slot,
    Waiting,
    WaitingRequest,
)
from recado.relay.store import Page
from recado.util.batching import GroupCommit
from recado.util.sqlite import Database

_MAILBOX = "(SELECT id FROM mailboxes WHERE fingerprint = ?)"
_OLDEST = f"FROM envelopes WHERE mailbox = {_MAILBOX} ORDER BY id LIMIT ?"
_INSERT = "INSERT INTO envelopes VALUES (NULL, ?, ?, ?, ?, ?)"

_Row = tuple[int, int, bytes, float, bytes]  # of `envelopes`, without its id


class SqliteMail:
    """Deposits, pages and deletes envelopes in SQLite."""

    def __init__(self, db: Database, quotas: Quotas) -> None:
        self._db = db
        self._quotas = quotas
        self.deposit = GroupCommit[PendingDeposit, None](self._deposit_all).submit
        self._collect = GroupCommit(self._collect_all).submit

    def holds(self, to: bytes, digest: bytes) -> bool:
        sql = f"SELECT 1 FROM envelopes WHERE mailbox = {_MAILBOX} AND digest = ? LIMIT 1"
        return bool(self._db.run(sql, to, digest))

    async def collect(self, owner: bytes, done: list[int], most: int) -> Page:
        """Delete `done`, and return the oldest page. With nothing to delete it needs no commit."""
        return await self._collect((owner, done, most)) if done else self._page(owner, most)

    def waiting(self, owner: bytes, limit: int) -> list[Waiting]:
        rows = self._db.run(f"SELECT id, slot, length(body) {_OLDEST}", owner, limit)
        return [Waiting(*row) for row in rows]

    def read(self, owner: bytes, id: int, offset: int, length: int) -> bytes:
        sql = f"SELECT 1 FROM envelopes WHERE id = ? AND mailbox = {_MAILBOX}"
        if not self._db.run(sql, id, owner):
            return b""
        return self._db.part_of_blob("envelopes", "body", id, offset, length)

    def _deposit_all(self, parcels: list[PendingDeposit]) -> list[Refusal | None]:
        """Store a group of deposits in one commit. Returns a refusal or None for each."""
        refusals, rows = [], []
        with self._db.transaction():
            mailboxes = {
                to: self._mailbox(to, theirs) for to, theirs in rules.by_mailbox(parcels).items()
            }
            slots = {
                (to, token): self._slot(mailboxes[to][0], token)
                for to, token in {(parcel.to, parcel.token_hash) for parcel in parcels}
            }
            for parcel in parcels:
                mailbox_id, mailbox = mailboxes[parcel.to]
                slot_id, slot = slots[parcel.to, parcel.token_hash]
                refusal = rules.admit(self._quotas, mailbox, slot, parcel)
                refusals.append(refusal)
                if refusal is None:
                    digest = frames.digest(parcel.envelope)
                    row = mailbox_id, slot_id, digest, parcel.at, parcel.envelope
                    rows.append((parcel.source, row))
            self._insert(rows)
            for _, mailbox in mailboxes.values():
                for id in mailbox.evicted if mailbox else ():
                    self._db.run("DELETE FROM envelopes WHERE id = ?", id)
        return refusals

    def _insert(self, rows: list[tuple[int | None, _Row]]) -> None:
        """Store envelopes in their order, and the source of each request."""
        for source, run in itertools.groupby(rows, lambda each: each[0]):
            if source is None:
                self._db.run_many(_INSERT, [row for _, row in run])
                continue
            for _, row in run:
                id = self._db.value(f"{_INSERT} RETURNING id", *row)
                self._db.run("INSERT INTO request_sources VALUES (?, ?)", id, source)

    def _collect_all(self, asked: list[tuple[bytes, list[int], int]]) -> list[Page]:
        """Delete what each owner is done with, in one unsynced commit, and return their pages.

        If a power cut undoes a deletion, the owner gets a repeat, and drops it.
        """
        with self._db.unsynced(), self._db.transaction():
            sql = f"DELETE FROM envelopes WHERE id = ? AND mailbox = {_MAILBOX}"
            self._db.run_many(sql, [(id, owner) for owner, done, _ in asked for id in done])
            return [self._page(owner, most) for owner, _, most in asked]

    def _page(self, owner: bytes, most: int) -> Page:
        """Return the oldest envelopes that fit in a page. Sizes are read first, to load no more."""
        sizes = self._db.run(f"SELECT length(body) {_OLDEST}", owner, limits.PAGE_ENVELOPES)
        count = sum(upto <= most for upto in itertools.accumulate(size for (size,) in sizes))
        envelopes = self._db.run(f"SELECT id, body {_OLDEST}", owner, count) if count else []
        return Page(envelopes, is_last=count == len(sizes) < limits.PAGE_ENVELOPES)

    def _mailbox(self, owner: bytes, parcels: list[PendingDeposit]) -> tuple[int, Mailbox | None]:
        """Return a mailbox's row id and what these deposits are judged by, or (0, None)."""
        row = self._db.row(
            """SELECT id, card, (
                   SELECT coalesce(sum(bytes), 0) FROM slots
                   WHERE mailbox = mailboxes.id AND bytes > 0 AND token_hash != ?)
               FROM mailboxes WHERE fingerprint = ?""",
            REQUESTS,
            owner,
        )
        if row is None:
            return 0, None
        id, mailbox = row[0], Mailbox(_header_of(row[1]), row[2])
        if rules.needs_reserves(self._quotas, mailbox, parcels):
            sql = "SELECT count(*) FROM slots WHERE mailbox = ? AND token_hash != ?"
            mailbox.tokens = self._db.value(sql, id, REQUESTS)
        if any(parcel.token_hash == REQUESTS for parcel in parcels):
            sql = """SELECT id, source, deposited_at
                     FROM envelopes LEFT JOIN request_sources ON envelope = id
                     WHERE slot = ? ORDER BY id"""
            rows = self._db.run(sql, self._slot(id, REQUESTS)[0])
            mailbox.requests = [WaitingRequest(*each) for each in rows]
        return id, mailbox

    def _slot(self, mailbox: int, token_hash: bytes) -> tuple[int, Slot | None]:
        """Return the row id and usage of a token's slot, or (0, None)."""
        sql = "SELECT id, envelopes, bytes FROM slots WHERE mailbox = ? AND token_hash = ?"
        row = self._db.row(sql, mailbox, token_hash)
        return (row[0], Slot(*row[1:])) if row else (0, None)


@lru_cache(maxsize=1024)
def _header_of(card: bytes) -> bytes:
    return read_card(card).header
