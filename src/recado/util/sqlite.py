"""SQLite as both the node and the relay use it: private, synced and migrated."""

import os
import re
import sqlite3
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import lru_cache
from importlib import import_module
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from recado import limits
from recado.errors import StorageError
from recado.util.paths import network_file_system
from recado.util.query_cache import QueryCache

_OLDEST = 3, 35  # for RETURNING
_ROWS_AT_ONCE = 64
_STATEMENTS = 512  # that are kept parsed
_WRITE = re.compile(r"(?:INTO|DELETE\s+FROM|UPDATE(?:\s+OR\s+\w+)?)\s+(\w+)")


class Schema(NamedTuple):
    """A kind of database, and the package whose `migrations/NNN_*.sql` build it."""

    title: str
    package: str
    application_id: int
    views: Mapping[str, str] = {}  # the table behind each view that `cached` reads

    def migrations(self) -> list[str]:
        scripts = Path(*import_module(self.package).__path__, "migrations").glob("*.sql")
        return [script.read_text("utf-8") for script in sorted(scripts)]


class Database:
    """One connection, used from one thread. A commit returns once it is on the disk."""

    def __init__(self, path: Path, schema: Schema) -> None:
        self.path = path
        self.on_commit: Callable[[set[str]], None] | None = None  # is given the tables written
        self.written: set[str] = set()  # by the open transaction
        self._cache = QueryCache(schema.views)
        self._is_cache_true = False  # it was checked under the write lock, which we still hold
        self._is_writing = False
        self._data_version = None
        require_recent_sqlite()
        with self._explained():
            if not path.exists():  # closing any descriptor of an open database drops its locks
                os.close(os.open(path, os.O_CREAT | os.O_RDWR, 0o600))
            self._connection = sqlite3.connect(
                path, limits.LOCK_WAIT, isolation_level=None, cached_statements=_STATEMENTS
            )
        try:
            self._prepare(schema)
        except BaseException:
            self.close()
            raise

    @property
    def in_transaction(self) -> bool:
        return self._connection.in_transaction

    def close(self) -> None:
        self._connection.close()

    def run(self, sql: str, *values: object) -> list[Any]:
        try:
            cursor = self._connection.execute(sql, values)
            rows = cursor.fetchall()
        except sqlite3.DatabaseError as error:
            raise self._explain(error) from None
        if cursor.rowcount > 0:
            self._note_write(sql)
        return rows

    def cached(self, sql: str, *values: object) -> list[Any]:
        """The same for a query that is made often, on tables that no trigger or cascade changes.

        In a transaction, nobody else can write. So there the last result stands, unless another
        connection has committed since, or this one has written a table of the query.
        """
        if not self._is_writing:
            return self.run(sql, *values)
        if not self._is_cache_true:
            before, self._data_version = self._data_version, self.value("PRAGMA data_version")
            if before != self._data_version:
                self._cache.clear()
            self._is_cache_true = True
        if (rows := self._cache.get((sql, values))) is None:
            self._cache.put((sql, values), rows := self.run(sql, *values))
        return rows

    def row(self, sql: str, *values: object) -> Any:
        """The first row, or None."""
        rows = self.run(sql, *values)
        return rows[0] if rows else None

    def value(self, sql: str, *values: object) -> Any:
        """The first column of the first row, or None."""
        rows = self.run(sql, *values)
        return rows[0][0] if rows else None

    def part_of_blob(self, table: str, column: str, row: int, offset: int, length: int) -> bytes:
        """Read part of a value. SQL's `substr` would load all of it."""
        with self._explained():
            blob = self._connection.blobopen(table, column, row, readonly=True)
            with blob:
                blob.seek(min(offset, len(blob)))
                return blob.read(length)

    def run_many(self, sql: str, rows: Sequence[Sequence[object]]) -> None:
        with self._explained():
            cursor = self._connection.executemany(sql, rows)
        if cursor.rowcount > 0:
            self._note_write(sql)

    def run_on_rows(self, sql: str, row: str, rows: Sequence[Sequence[object]]) -> None:
        """Run `sql` with `{rows}` as a list of the pattern `row`. It is quicker than `run_many`."""
        whole = len(rows) - len(rows) % _ROWS_AT_ONCE
        for start in range(0, whole, _ROWS_AT_ONCE):
            many = sql.replace("{rows}", ", ".join([row] * _ROWS_AT_ONCE))
            self.run(many, *chain.from_iterable(rows[start : start + _ROWS_AT_ONCE]))
        if rest := rows[whole:]:
            self.run_many(sql.replace("{rows}", row), rest)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """All or nothing; inside another transaction, a savepoint. Never `await` in one."""
        nested = self._connection.in_transaction
        self.run("SAVEPOINT nested" if nested else "BEGIN IMMEDIATE")
        was_writing, self._is_writing = self._is_writing, self._is_writing or not nested
        try:
            yield
            self.run("RELEASE nested" if nested else "COMMIT")
        except BaseException:
            self._cache.clear()
            if self._connection.in_transaction:  # a full disk has rolled back already
                for undo in ["ROLLBACK TO nested", "RELEASE nested"] if nested else ["ROLLBACK"]:
                    self.run(undo)
            raise
        finally:
            self._is_writing = was_writing and self._connection.in_transaction
            self._is_cache_true &= self._is_writing
        if not nested:
            self._report_writes()

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        """Have several queries see the database at one moment. It holds up no writer."""
        if self._connection.in_transaction:
            yield
            return
        self.run("BEGIN")
        try:
            yield
        finally:
            if self._connection.in_transaction:
                self.run("ROLLBACK")

    @contextmanager
    def unsynced(self) -> Iterator[None]:
        """For commits that nothing is acknowledged on. A power cut may undo them, but whole."""
        self.run("PRAGMA synchronous = NORMAL")
        try:
            yield
        finally:
            self.run("PRAGMA synchronous = FULL")

    def empty_log(self, patience: float = 0) -> bool:
        """Erase the deleted secrets that linger in the write-ahead log, unless it is in use."""
        self.run(f"PRAGMA busy_timeout = {int(patience * 1000)}")
        try:
            return not self.value("PRAGMA wal_checkpoint(TRUNCATE)")
        finally:
            self.run(f"PRAGMA busy_timeout = {limits.LOCK_WAIT * 1000}")

    def _note_write(self, sql: str) -> None:
        self.written.add(table := _table_written_by(sql))
        self._cache.forget(table)
        if not self._connection.in_transaction:
            self._report_writes()

    def _report_writes(self) -> None:
        written, self.written = self.written, set()
        if written and self.on_commit:
            self.on_commit(written)

    def _prepare(self, schema: Schema) -> None:
        migrations = schema.migrations()
        version = self._version(schema, len(migrations))
        self._enter_wal()
        # fullfsync: on macOS a plain fsync stops at the drive's cache.
        for pragma in ("synchronous = FULL", "fullfsync = ON", "secure_delete = ON"):
            self.run(f"PRAGMA {pragma}")
        if version < len(migrations):
            with self.transaction():  # another process may have been quicker, so look again
                for script in migrations[self._version(schema, len(migrations)) :]:
                    for statement in _statements(script):
                        self.run(statement)
                self.run(f"PRAGMA application_id = {schema.application_id}")
                self.run(f"PRAGMA user_version = {len(migrations)}")
        self.run("PRAGMA foreign_keys = ON")

    def _version(self, schema: Schema, newest: int) -> int:
        application, version, tables = self.row(
            """SELECT application_id, user_version, (SELECT count(*) FROM sqlite_master)
               FROM pragma_application_id, pragma_user_version"""
        )
        if tables and application != schema.application_id:
            raise StorageError(
                "wrong_database",
                f"{self.path} is not a recado {schema.title}.",
                "Check the path. The file was left as it is.",
            )
        if version > newest:
            raise StorageError(
                "database_too_new",
                f"{self.path} was written by a newer recado (format {version}; "
                f"this one reads up to {newest}).",
                "Upgrade recado. The file was left as it is.",
            )
        return int(version)

    def _enter_wal(self) -> None:
        # SQLite does not wait for the lock here, and several processes may start at once.
        deadline = time.monotonic() + limits.LOCK_WAIT
        while True:
            try:
                self.run("PRAGMA journal_mode = WAL")
                return
            except StorageError as error:
                if error.code != "database_busy" or time.monotonic() > deadline:
                    raise
                time.sleep(0.01)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise unwritable(self.path, error) from None
        except sqlite3.DatabaseError as error:
            raise self._explain(error) from None

    def _explain(self, error: sqlite3.DatabaseError) -> Exception:
        """The surroundings' faults become a StorageError; our own stay what they are."""
        self._cache.clear()  # the statement may have been done in part, or the transaction undone
        if str(error).startswith(("no such module: fts5", "no such table: json_each")):
            return _unfit("was built without FTS5 or JSON")
        fault = _FAULTS.get(getattr(error, "sqlite_errorcode", 0) & 0xFF)
        if str(error).startswith("Could not decode to UTF-8"):  # Python's own, with no code
            fault = _DAMAGED
        if fault is None:
            return error
        code, what, hint = fault
        if warning := network_warning(self.path):
            hint = f"{warning} {hint}"
        return StorageError(code, f"{self.path} {what}.", hint)


_NO_ROOM = "Free some disk space and try again. Nothing that was stored earlier is lost."
_NO_ACCESS = ("cannot_write", "cannot be opened for writing", "Check its owner and permissions.")
_DAMAGED = (
    "database_damaged",
    "is damaged, or is not a database",
    "Check the path. If it is right, move it away and restore a backup: for a home, "
    "move the whole folder and run `recado restore FILE`.",
)
_FAULTS = {
    sqlite3.SQLITE_FULL: ("disk_full", "cannot grow: the disk is full", _NO_ROOM),
    sqlite3.SQLITE_IOERR: (
        "disk_error",
        "cannot be written: the disk is full or failing",
        _NO_ROOM,
    ),
    sqlite3.SQLITE_BUSY: (
        "database_busy",
        "is locked by another process",
        "Try again. If a recado process was suspended, resume it or end it.",
    ),
    sqlite3.SQLITE_PROTOCOL: ("database_busy", "cannot be locked", "Try again."),
    sqlite3.SQLITE_CANTOPEN: _NO_ACCESS,
    sqlite3.SQLITE_READONLY: _NO_ACCESS,
    sqlite3.SQLITE_CORRUPT: _DAMAGED,
    sqlite3.SQLITE_NOTADB: _DAMAGED,
}


@lru_cache(maxsize=_STATEMENTS)
def _table_written_by(sql: str) -> str:
    found = _WRITE.search(sql)
    assert found
    return found[1]


def require_recent_sqlite() -> None:
    if sqlite3.sqlite_version_info < _OLDEST:
        raise _unfit("is too old")


def _unfit(why: str) -> StorageError:
    found, oldest = (".".join(map(str, v)) for v in (sqlite3.sqlite_version_info, _OLDEST))
    return StorageError(
        "sqlite_unfit",
        f"This Python's SQLite, {found}, {why}. recado needs {oldest} or newer, with FTS5.",
        "Install recado on a Python that brings its own: `uv tool install --managed-python`.",
    )


def network_warning(path: Path) -> str | None:
    """What to tell someone whose database lies on a network file system."""
    if kind := network_file_system(path):
        return (
            f"{path} is on a network file system ({kind}), where SQLite's locks may fail and "
            "a second machine would damage it. Keep it on a local disk."
        )
    return None


def damaged(path: Path, what: str = _DAMAGED[1]) -> StorageError:
    return StorageError(_DAMAGED[0], f"{path} {what}.", _DAMAGED[2])


def unwritable(path: Path, error: OSError) -> StorageError:
    return StorageError(
        "cannot_write",
        f"{path} cannot be written: {error.strerror}.",
        "Check that its folder exists, is yours and has room.",
    )


def _statements(script: str) -> Iterator[str]:
    # `executescript` would commit the transaction that makes a migration atomic.
    statement = ""
    for line in script.splitlines(keepends=True):
        statement += line
        if sqlite3.complete_statement(statement):
            yield statement
            statement = ""
