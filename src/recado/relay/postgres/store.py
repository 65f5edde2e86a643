"""The PostgreSQL store's mailboxes, and its other parts put together."""

import hmac
from collections.abc import Awaitable

from recado import limits
from recado.protocol import frames
from recado.protocol.card import read_card
from recado.protocol.listing import ListingContent
from recado.relay.postgres import directory, files, mail
from recado.relay.postgres.database import PostgresDatabase, Session
from recado.relay.postgres.notify import Notifier
from recado.relay.rules import (
    REQUESTS,
    PendingDeposit,
    Quotas,
    Refusal,
    Waiting,
    check_succession,
    was_lost,
)
from recado.relay.store import Page, Watcher


class PostgresStore:
    """A `RelayStore` in PostgreSQL. That protocol describes each public method."""

    def __init__(self, db: PostgresDatabase, quotas: Quotas) -> None:
        self._db = db
        self._quotas = quotas
        self._notifier = Notifier(db)
        self._mail = mail.PostgresMail(db, self._notifier, quotas)

    async def watch(self, watcher: Watcher) -> None:
        await self._notifier.watch(watcher)

    async def check(self) -> None:
        await self._db.run("SELECT FROM mailboxes WHERE owner = '' FOR UPDATE")  # a replica fails

    async def register(self, owner: bytes, card: bytes, bearer_hash: bytes) -> None:
        async with self._db.transaction() as session:
            await _lock_identity(session, owner)
            if await session.fetch("SELECT FROM bans WHERE owner = $1", owner):
                raise Refusal("banned", limits.HOUR)
            await session.execute(
                """WITH account AS (
                       INSERT INTO accounts (owner, card, bearer_hash) VALUES ($1, $2, $3)
                       ON CONFLICT (owner) DO UPDATE SET bearer_hash = $3),
                   mailbox AS (INSERT INTO mailboxes VALUES ($1, $4) ON CONFLICT DO NOTHING)
                   INSERT INTO slots VALUES ($1, $5) ON CONFLICT DO NOTHING""",
                owner,
                card,
                bearer_hash,
                read_card(card).header,
                REQUESTS,
            )

    async def log_in(self, owner: bytes, bearer_hash: bytes) -> int:
        held = await self._db.value("SELECT bearer_hash FROM accounts WHERE owner = $1", owner)
        if not hmac.compare_digest(held or b"", bearer_hash):
            raise Refusal("unknown_bearer")
        async with self._db.transaction(synced=False) as session:
            return await self._next_session(session, owner)

    async def publish(
        self, owner: bytes, session: int, card: bytes, token_hashes: list[bytes]
    ) -> None:
        wanted = {REQUESTS, *token_hashes}
        async with self._db.transaction() as db:
            held = await _locked_card(db, owner)
            latest = "SELECT session FROM mailboxes WHERE owner = $1 FOR UPDATE"
            if await db.fetchval(latest, owner) > session:  # at another process
                raise Refusal("not_logged_in")
            check_succession(held, card)
            if card != held:
                await _set_card(db, owner, card)
            rows = await db.fetch("SELECT token_hash FROM slots WHERE owner = $1", owner)
            slots = {token_hash for (token_hash,) in rows}
            if revoked := list(slots - wanted):
                theirs = "owner = $1 AND token_hash = ANY($2)"
                await mail.delete(db, theirs, owner, revoked)
                await db.execute(f"DELETE FROM slots WHERE {theirs}", owner, revoked)
            if added := list(wanted - slots):
                await db.execute("INSERT INTO slots SELECT $1, unnest($2::bytea[])", owner, added)

    async def remind(self, owner: bytes, card: bytes) -> bool:
        async with self._db.transaction() as session:
            is_taken = was_lost(await _locked_card(session, owner), card)
            if is_taken:
                await _set_card(session, owner, card)
                await self._next_session(session, owner)
        return is_taken

    async def cards_between(self, low: bytes, high: bytes) -> list[bytes]:
        sql = "SELECT card FROM accounts WHERE owner BETWEEN $1 AND $2 ORDER BY n LIMIT $3"
        return [card for (card,) in await self._db.run(sql, low, high, limits.LOOKUP_CARDS)]

    def deposit(self, parcel: PendingDeposit) -> Awaitable[None]:
        return self._mail.deposit(parcel)

    async def holds(self, to: bytes, digest: bytes) -> bool:
        sql = "SELECT FROM envelopes WHERE owner = $1 AND digest = $2 LIMIT 1"
        return bool(await self._db.run(sql, to, digest))

    async def collect(self, owner: bytes, done: list[int], most: int) -> Page:
        return await self._mail.collect(owner, done, most)

    async def waiting(self, owner: bytes, limit: int) -> list[Waiting]:
        return await self._mail.waiting(owner, limit)

    async def read(self, owner: bytes, id: int, offset: int, length: int) -> bytes:
        return await self._mail.read(owner, id, offset, length)

    async def pin(self, slot: int, step: int, body: bytes, now: float) -> bool:
        async with self._db.transaction() as session:
            await session.execute(
                "DELETE FROM pairings WHERE slot = $1 AND expires_at <= $2", slot, now
            )
            opened = "SELECT expires_at FROM pairings WHERE slot = $1 AND step = 0"
            until = await session.fetchval(opened, slot) if step else now + limits.PAIRING_LIFETIME
            once = "INSERT INTO pairings VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING RETURNING 1"
            return bool(until and await session.fetch(once, slot, step, until, body))

    async def peek(self, slot: int, step: int, now: float) -> bytes | None:
        sql = "SELECT body FROM pairings WHERE slot = $1 AND step = $2 AND expires_at > $3"
        body: bytes | None = await self._db.value(sql, slot, step, now)
        return body

    async def put_chunk(self, owner: bytes, put: frames.Put, now: float) -> int:
        return await files.put(self._db, self._quotas, owner, put, now)

    async def get_chunk(self, owner: bytes, file: bytes, offset: int, length: int) -> bytes:
        return await files.get(self._db, owner, file, offset, length)

    async def drop_file(self, owner: bytes, file: bytes) -> None:
        await self._db.run("DELETE FROM files WHERE owner = $1 AND file = $2", owner, file)

    async def advertise(self, signed: bytes, listing: ListingContent) -> None:
        async with self._db.transaction() as session:
            await directory.add(session, signed, listing)

    async def listing(self, id: bytes) -> bytes | None:
        signed: bytes | None = await self._db.value("SELECT signed FROM listings WHERE id = $1", id)
        return signed

    async def withdraw(self, id: bytes) -> None:
        await self._db.run("UPDATE listings SET signed = NULL WHERE id = $1", id)

    async def search(self, query: frames.Search, now: float) -> list[bytes]:
        return await directory.search(self._db, query, now)

    async def ban(self, owner: bytes) -> None:
        async with self._db.transaction() as session:
            await _lock_identity(session, owner)
            await session.execute("INSERT INTO bans VALUES ($1) ON CONFLICT DO NOTHING", owner)
            for table in ("accounts", "slots", "envelopes"):  # the first waits for any deposit
                await session.execute(f"DELETE FROM {table} WHERE owner = $1", owner)
            await session.execute("UPDATE listings SET signed = NULL WHERE author = $1", owner)

    async def unban(self, owner: bytes) -> None:
        await self._db.run("DELETE FROM bans WHERE owner = $1", owner)

    async def bans(self) -> list[bytes]:
        return [owner for (owner,) in await self._db.run("SELECT owner FROM bans ORDER BY owner")]

    async def expire(self, now: float) -> None:
        for table in ("listings", "pairings"):
            await self._db.run(f"DELETE FROM {table} WHERE expires_at <= $1", now)
        before = now - self._quotas.retention
        for (id,) in await self._db.run("SELECT id FROM files WHERE put_at < $1", before):
            await self._db.run("DELETE FROM files WHERE id = $1", id)
        await self._mail.expire(before)

    async def close(self) -> None:
        await self._db.close()

    async def _next_session(self, session: Session, owner: bytes) -> int:
        """Raise a mailbox's session number, which ends its login at every other process."""
        sql = "UPDATE mailboxes SET session = session + 1 WHERE owner = $1 RETURNING session"
        number: int = await session.fetchval(sql, owner) or 0
        await self._notifier.tell_of_login(session, owner, number)
        return number


async def _locked_card(session: Session, owner: bytes) -> bytes:
    """Lock an account and return its card, or refuse with `unknown_mailbox`."""
    sql = "SELECT card FROM accounts WHERE owner = $1 FOR NO KEY UPDATE"
    card = await session.fetchval(sql, owner)
    if card is None:
        raise Refusal("unknown_mailbox")
    return bytes(card)


async def _set_card(session: Session, owner: bytes, card: bytes) -> None:
    """Replace a mailbox's card, and the header that deposits are checked against."""
    await session.execute(
        """WITH account AS (UPDATE accounts SET card = $2 WHERE owner = $1)
           UPDATE mailboxes SET header = $3 WHERE owner = $1""",
        owner,
        card,
        read_card(card).header,
    )


async def _lock_identity(session: Session, owner: bytes) -> None:
    """Lock a fingerprint until the transaction ends. It may have no row to lock yet."""
    await session.execute("SELECT pg_advisory_xact_lock($1)", int.from_bytes(owner[:7]))
