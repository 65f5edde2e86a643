"""Copying a SQLite relay into PostgreSQL: all of it or nothing, and the file stays as it is."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from recado import limits
from recado.errors import RecadoError
from recado.protocol.card import read_card
from recado.relay.postgres import directory, files, mail
from recado.relay.postgres.database import PostgresDatabase, Session
from recado.relay.rules import PendingDeposit, Quotas
from recado.relay.sqlite.files import SqliteFiles
from recado.util import sqlite

_OWNER = "(SELECT fingerprint FROM mailboxes WHERE mailboxes.id = mailbox)"


async def move(source: sqlite.Database, target: PostgresDatabase) -> dict[str, int]:
    """Copy everything but pairings under way. Returns the count of rows in each main table."""
    async with target.transaction() as session:
        await session.execute("SET LOCAL idle_in_transaction_session_timeout = 0")
        await session.execute("LOCK accounts")
        if await session.fetch("SELECT FROM accounts LIMIT 1"):
            raise RecadoError(
                "database_in_use",
                "That PostgreSQL database has mailboxes already. Nothing was copied.",
                "Give an empty one, and start no relay on it until the move is done.",
            )
        await _mailboxes(source, session)
        await _files(source, session)
        await _listings(source, session)
        bans = source.run("SELECT fingerprint FROM bans")
        await session.executemany("INSERT INTO bans VALUES ($1) ON CONFLICT DO NOTHING", bans)
        counts = {
            table: await session.fetchval(f"SELECT count(*) FROM {table}")
            for table in ("mailboxes", "envelopes", "files", "listings", "bans")
        }
        await session.execute("ANALYZE accounts, mailboxes, slots, listings")
    return counts


async def _mailboxes(source: sqlite.Database, session: Session) -> None:
    """Copy accounts, delivery tokens and waiting envelopes."""
    for rows in _pages(source, "mailboxes", "fingerprint, bearer_hash, card", 5000):
        columns = ["owner", "bearer_hash", "card"]
        await session.copy_records_to_table("accounts", records=rows, columns=columns)
        headers = [(owner, read_card(card).header) for owner, _, card in rows]
        await session.copy_records_to_table(
            "mailboxes", records=headers, columns=["owner", "header"]
        )
    for rows in _pages(source, "slots", f"{_OWNER}, token_hash", 5000):
        await session.copy_records_to_table("slots", records=rows, columns=["owner", "token_hash"])
    kept = f"""{_OWNER}, (SELECT token_hash FROM slots WHERE slots.id = slot), body, deposited_at,
               (SELECT source FROM request_sources WHERE envelope = envelopes.id)"""
    for rows in _pages(source, "envelopes", kept, limits.PAGE_ENVELOPES):
        await mail.insert(session, [PendingDeposit(*row) for row in rows])


async def _files(source: sqlite.Database, session: Session) -> None:
    """Copy the finished files. An unfinished one is uploaded again by its sender."""
    folder = SqliteFiles(source, Quotas())
    for id, *about in source.run("SELECT id, owner, file, size, put_at FROM files WHERE is_whole"):
        with suppress(FileNotFoundError), folder.path(id).open("rb") as stored:
            file = await files.add(session, *about)
            while chunk := stored.read(limits.CHUNK_BYTES):
                await files.append(session, file, stored.tell() - len(chunk), chunk)


async def _listings(source: sqlite.Database, session: Session) -> None:
    """Copy and index the listings. A withdrawn one keeps its row, with no words."""
    for rows in _pages(source, "listings", "id, author, expires_at, signed", 1000):
        indexed = [directory.row_of(row[-1]) if row[-1] else (*row, [], [], [], []) for row in rows]
        await session.executemany(directory.INSERT, indexed)


def _pages(source: sqlite.Database, table: str, columns: str, size: int) -> Iterator[list[Any]]:
    """Yield a table's rows in order, `size` at a time."""
    sql, after = f"SELECT rowid, {columns} FROM {table} WHERE rowid > ? ORDER BY rowid LIMIT ?", 0
    while rows := source.run(sql, after, size):
        after = rows[-1][0]
        yield [row[1:] for row in rows]
