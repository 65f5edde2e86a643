"""The SQLite store's files: rows in the database, and bytes in a folder beside it."""

import asyncio
import os
from contextlib import suppress
from pathlib import Path

from recado.protocol.frames import Put
from recado.relay.rules import Quotas, Refusal, check_room_for_file, continues
from recado.util import write_behind
from recado.util.sqlite import Database, unwritable


class SqliteFiles:
    """Stores uploaded files, chunk by chunk."""

    def __init__(self, db: Database, quotas: Quotas) -> None:
        self._db = db
        self._quotas = quotas
        self._folder = db.path.with_name(f"{db.path.name}-files")

    async def put(self, owner: bytes, put: Put, now: float) -> int:
        """Append a chunk if it is the next, sync after the last, and return the bytes held."""
        id, size, is_whole = self._find(owner, put.file) or self._reserve(owner, put, now)
        try:
            self._folder.mkdir(0o700, exist_ok=True)
            with self.path(id).open("ab") as file:
                if continues(put, file.tell(), size):
                    write_behind.write(file, put.chunk)
                held = file.tell()
                if held == size and not is_whole:
                    file.flush()
                    await asyncio.to_thread(os.fsync, file.fileno())
                    self._db.run("UPDATE files SET is_whole = 1 WHERE id = ?", id)
        except OSError as error:
            raise unwritable(self._folder, error) from None
        return held

    def get(self, owner: bytes, file: bytes, offset: int, length: int) -> bytes:
        """Read one chunk, or refuse with `unknown_file` if it is not all there."""
        id, size, is_whole = self._find(owner, file) or (0, 0, False)
        with suppress(FileNotFoundError), self.path(id).open("rb") as stored:
            stored.seek(min(offset, size))
            chunk = stored.read(length)
            if is_whole or len(chunk) == length:  # a reader may follow the upload
                return chunk
        raise Refusal("unknown_file")

    def drop(self, condition: str, *values: object) -> None:
        """Delete the files whose rows meet an SQL condition."""
        for (id,) in self._db.run(f"SELECT id FROM files WHERE {condition}", *values):
            self.path(id).unlink(missing_ok=True)
            self._db.run("DELETE FROM files WHERE id = ?", id)

    def path(self, id: int) -> Path:
        return self._folder / str(id)

    def _find(self, owner: bytes, file: bytes) -> tuple[int, int, bool] | None:
        """Return a file's row id, its full size and whether it is whole, or None."""
        sql = "SELECT id, size, is_whole FROM files WHERE owner = ? AND file = ?"
        row: tuple[int, int, bool] | None = self._db.row(sql, owner, file)
        return row

    def _reserve(self, owner: bytes, put: Put, now: float) -> tuple[int, int, bool]:
        """Add a row for a new file, whose full size counts against the quota from now on."""
        if not self._db.run("SELECT 1 FROM mailboxes WHERE fingerprint = ?", owner):
            raise Refusal("unknown_mailbox")
        theirs = "SELECT count(*), coalesce(sum(size), 0) FROM files WHERE owner = ?"
        files, used = self._db.row(theirs, owner)
        check_room_for_file(self._quotas, files, used, put.size)
        row = owner, put.file, put.size, now
        id = self._db.value("INSERT INTO files VALUES (NULL, ?, ?, ?, 0, ?) RETURNING id", *row)
        self.path(id).unlink(missing_ok=True)  # left from a database that was lost
        return id, put.size, False
