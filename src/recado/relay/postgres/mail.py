"""The PostgreSQL store's envelopes. Deposits and deletions share one transaction after another."""

from collections.abc import Awaitable, Iterable
from typing import Any, NamedTuple

from recado import limits
from recado.protocol import frames
from recado.relay import rules
from recado.relay.postgres.database import PostgresDatabase, Session
from recado.relay.postgres.notify import Notifier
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
from recado.util.batching import Batcher

_ROW = 4 * limits.KIB  # what an item weighs in a batch, beside its bytes
_PAGE = 128 * limits.KIB  # the same for a page, whose size is not known beforehand

# It follows a `WITH changed AS (…)` that gives an envelope's owner, token_hash and size.
_RECOUNT = """,
    by_slot AS (
        SELECT owner, token_hash, count(*) AS envelopes, sum(size) AS size
        FROM changed GROUP BY owner, token_hash),
    slots_recounted AS (
        UPDATE slots SET envelopes = slots.envelopes {0} c.envelopes, size = slots.size {0} c.size
        FROM by_slot c WHERE slots.owner = c.owner AND slots.token_hash = c.token_hash)
    UPDATE mailboxes SET size = mailboxes.size {0} c.size
    FROM (SELECT owner, sum(size) AS size FROM by_slot WHERE token_hash != '' GROUP BY owner) c
    WHERE mailboxes.owner = c.owner"""
_CHANGED = "RETURNING owner, token_hash, octet_length(body) AS size"
_INSERT = f"""WITH changed AS (
    INSERT INTO envelopes (owner, token_hash, body, deposited_at, source, digest)
    SELECT * FROM unnest(
        $1::bytea[], $2::bytea[], $3::bytea[], $4::float8[], $5::int[], $6::bytea[])
    {_CHANGED}){_RECOUNT.format("+")}"""
_NAMED = "(owner, id) IN (SELECT * FROM unnest($1::bytea[], $2::bigint[]))"
# It gives the first envelope that does not fit too, with no body.
_PAGES = """
    SELECT asked.at, page.id, CASE WHEN upto <= most THEN page.body END
    FROM unnest($1::bytea[], $2::bigint[]) WITH ORDINALITY asked (owner, most, at), LATERAL (
        SELECT id, body, sum(octet_length(body)) OVER (ORDER BY id ROWS UNBOUNDED PRECEDING) AS upto
        FROM envelopes WHERE owner = asked.owner ORDER BY id LIMIT $3) page
    WHERE upto - octet_length(page.body) <= most"""


class _Done(NamedTuple):
    """Envelopes that their owner has finished with, to be deleted."""

    owner: bytes
    ids: list[int]


class PostgresMail:
    """Deposits, pages and deletes envelopes in PostgreSQL, in batches."""

    def __init__(self, db: PostgresDatabase, notifier: Notifier, quotas: Quotas) -> None:
        self._db = db
        self._notifier = notifier
        self._quotas = quotas
        self._write = Batcher[PendingDeposit | _Done, None](self._write_all).submit
        self._read = Batcher[tuple[bytes, int], Page](self._read_all).submit

    def deposit(self, parcel: PendingDeposit) -> Awaitable[None]:
        """Queue an envelope for the next transaction."""
        return self._write(parcel, _ROW + len(parcel.envelope))

    async def collect(self, owner: bytes, done: list[int], most: int) -> Page:
        """Delete `done`, and return the oldest page."""
        if done:
            await self._write(_Done(owner, done), _ROW)
        return await self._read((owner, most), _PAGE)

    async def waiting(self, owner: bytes, limit: int) -> list[Waiting]:
        sql = """SELECT id, token_hash, octet_length(body) FROM envelopes
                 WHERE owner = $1 ORDER BY id LIMIT $2"""
        return [Waiting(*row) for row in await self._db.run(sql, owner, limit)]

    async def read(self, owner: bytes, id: int, offset: int, length: int) -> bytes:
        sql = "SELECT substr(body, $3, $4) FROM envelopes WHERE owner = $1 AND id = $2"
        return b"".join(part for (part,) in await self._db.run(sql, owner, id, offset + 1, length))

    async def expire(self, before: float) -> None:
        """Delete the envelopes deposited before that time, a few in each transaction."""
        old = "SELECT owner, id FROM envelopes WHERE deposited_at < $1 LIMIT 200"
        while rows := await self._db.run(old, before):
            await self._write_all([_Done(owner, [id]) for owner, id in rows])

    async def _write_all(self, writes: list[PendingDeposit | _Done]) -> list[Refusal | None]:
        """Run deposits and deletions in one transaction. Returns a refusal or None for each.

        Deletions alone are not synced: if a crash undoes one, the owner gets a repeat, and drops
        it.
        """
        parcels = [write for write in writes if isinstance(write, PendingDeposit)]
        done = [
            (write.owner, id) for write in writes if isinstance(write, _Done) for id in write.ids
        ]
        async with self._db.transaction(synced=bool(parcels)) as session:
            await lock(session, {write[0] for write in writes})
            if done:
                await delete(session, _NAMED, *_columns(done))
            refusals = iter(await self._admit(session, parcels) if parcels else ())
        return [next(refusals) if isinstance(write, PendingDeposit) else None for write in writes]

    async def _admit(self, session: Session, parcels: list[PendingDeposit]) -> list[Refusal | None]:
        """Store the deposits that the quotas allow, and tell the other processes of them."""
        mailboxes, slots = {}, {}
        for owner, token_hash, header, total, envelopes, size in await session.fetch(
            """SELECT owner, token_hash, header, mailboxes.size, envelopes, slots.size
               FROM unnest($1::bytea[], $2::bytea[]) asked (owner, token_hash)
               JOIN mailboxes USING (owner) LEFT JOIN slots USING (owner, token_hash)""",
            *_columns({(parcel.to, parcel.token_hash) for parcel in parcels}),
        ):
            mailboxes[owner] = Mailbox(header, total)
            slots[owner, token_hash] = None if size is None else Slot(envelopes, size)
        for owner, theirs in rules.by_mailbox(parcels).items():
            if owner in mailboxes:
                await self._complete(session, owner, mailboxes[owner], theirs)
        refusals = [
            rules.admit(
                self._quotas,
                mailboxes.get(parcel.to),
                slots.get((parcel.to, parcel.token_hash)),
                parcel,
            )
            for parcel in parcels
        ]
        taken = [parcel for parcel, refusal in zip(parcels, refusals, strict=True) if not refusal]
        if evicted := [(owner, id) for owner, each in mailboxes.items() for id in each.evicted]:
            await delete(session, _NAMED, *_columns(evicted))
        if taken:
            await insert(session, taken)
            await self._notifier.tell_of_mail(session, {parcel.to for parcel in taken})
        return refusals

    async def _complete(
        self, session: Session, owner: bytes, mailbox: Mailbox, parcels: list[PendingDeposit]
    ) -> None:
        """Add what only some deposits are judged by."""
        if rules.needs_reserves(self._quotas, mailbox, parcels):
            sql = "SELECT count(*) FROM slots WHERE owner = $1 AND token_hash != ''"
            mailbox.tokens = await session.fetchval(sql, owner)
        if any(parcel.token_hash == REQUESTS for parcel in parcels):
            sql = """SELECT id, source, deposited_at FROM envelopes
                     WHERE owner = $1 AND token_hash = '' ORDER BY id"""
            mailbox.requests = [WaitingRequest(*row) for row in await session.fetch(sql, owner)]

    async def _read_all(self, asked: list[tuple[bytes, int]]) -> list[Page]:
        """Read the oldest page of each mailbox, of at most so many bytes, in one query."""
        found: list[list[tuple[int, bytes | None]]] = [[] for _ in asked]
        for at, id, body in await self._db.run(_PAGES, *_columns(asked), limits.PAGE_ENVELOPES):
            found[at - 1].append((id, body))
        pages = []
        for rows in found:
            fitting = sorted((id, body) for id, body in rows if body is not None)
            pages.append(Page(fitting, is_last=len(fitting) == len(rows) < limits.PAGE_ENVELOPES))
        return pages


async def lock(session: Session, owners: Iterable[bytes]) -> None:
    """Lock these mailboxes, always in one order, so that two processes cannot deadlock."""
    sql = "SELECT FROM mailboxes WHERE owner = ANY($1) ORDER BY owner FOR UPDATE"
    await session.execute(sql, list(owners))


async def insert(session: Session, parcels: list[PendingDeposit]) -> None:
    """Store envelopes, and add them to the counts of their slots and mailboxes."""
    digests = [frames.digest(parcel.envelope) for parcel in parcels]
    await session.execute(_INSERT, *_columns(parcels), digests)


async def delete(session: Session, condition: str, *values: object) -> None:
    """Delete the envelopes that meet an SQL condition, and take them off those counts."""
    deleted = f"WITH changed AS (DELETE FROM envelopes WHERE {condition} {_CHANGED})"
    await session.execute(deleted + _RECOUNT.format("-"), *values)


def _columns(rows: Iterable[tuple[Any, ...]]) -> list[list[Any]]:
    """Turn rows into one list for each column, as `unnest` takes them."""
    return [list(column) for column in zip(*rows, strict=True)]
