"""PostgreSQL as the relay uses it: a pool, a schema of its own, and errors that keep no secret."""

import ssl
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import TYPE_CHECKING, Any, Self

import asyncpg

from recado import limits
from recado.errors import StorageError
from recado.relay.postgres.url import connect_arguments
from recado.util.sqlite import Schema

if TYPE_CHECKING:
    Session = asyncpg.pool.PoolConnectionProxy[asyncpg.Record]
else:
    Session = asyncpg.pool.PoolConnectionProxy

SCHEMA = Schema("relay database", "recado.relay.postgres", 0x72636452)

_CONNECTIONS = 8
# They are set after connecting, since PgBouncer refuses them as startup parameters.
_SETTINGS = {
    "search_path": "recado",
    # A process that hangs must not keep mailboxes locked for the others.
    "idle_in_transaction_session_timeout": f"{limits.LOCK_WAIT}s",
    "default_transaction_isolation": "read committed",
    # A queue is empty when its queries are planned, and any size when they run.
    "enable_seqscan": "off",
    "enable_hashjoin": "off",
    "enable_mergejoin": "off",
    "jit": "off",
}
_ASYNCPG_FAULTS = asyncpg.PostgresError, asyncpg.InterfaceError, asyncpg.InternalClientError


class PostgresDatabase:
    """A pool of connections to the relay's schema. Its failures are StorageErrors."""

    def __init__(self, arguments: dict[str, Any], pool: "asyncpg.Pool[asyncpg.Record]") -> None:
        self._arguments = arguments
        self._pool = pool

    @classmethod
    async def open(cls, url: str, *, may_create: bool) -> Self:
        """Connect, and bring the schema up to date. Without `may_create`, it must exist."""
        with explained():
            try:
                arguments = connect_arguments(url)
                arguments["server_settings"] = {"application_name": "recado"}
                await _require_own_sessions(arguments)
                pool = await asyncpg.create_pool(
                    **arguments,
                    min_size=1,
                    max_size=_CONNECTIONS,
                    command_timeout=limits.CALL_TIMEOUT,
                    init=_configure,
                    reset=_leave_as_it_is,
                )
            except ssl.SSLCertVerificationError:  # which is a ValueError too
                raise StorageError(
                    "database_unreachable",
                    "PostgreSQL's certificate is not trusted, or is for another name.",
                    "Check the URL's host, and add sslrootcert=FILE with its authority's.",
                ) from None
            except (ValueError, IndexError, OverflowError):
                raise StorageError(
                    "bad_database",
                    "That is no PostgreSQL URL, or its port or an option after the ? is wrong.",
                    "Write it like postgresql://USER:PASSWORD@HOST/NAME, with any @ / : # escaped.",
                ) from None
        try:
            database = cls(arguments, pool)
            await database._migrate(may_create)
        except BaseException:
            pool.terminate()
            raise
        return database

    async def close(self) -> None:
        self._pool.terminate()

    async def run(self, sql: str, *values: object) -> list[Any]:
        """Run one statement, and return its rows."""
        with explained():
            async with self._pool.acquire(timeout=limits.LOCK_WAIT) as session:
                return await session.fetch(sql, *values)

    async def value(self, sql: str, *values: object) -> Any:
        """Run one statement, and return its first value, or None."""
        rows = await self.run(sql, *values)
        return rows[0][0] if rows else None

    @asynccontextmanager
    async def transaction(self, *, synced: bool = True) -> AsyncIterator[Session]:
        """Run the block in a transaction.

        If it is not `synced`, a crash may undo it, but whole, and only with all that came after.
        """
        with explained():
            async with self._pool.acquire(timeout=limits.LOCK_WAIT) as session:
                begin = "BEGIN" if synced else "BEGIN; SET LOCAL synchronous_commit = off"
                await session.execute(begin)
                try:
                    yield session
                except Exception:
                    await session.execute("ROLLBACK")
                    raise
                await session.execute("COMMIT")

    @asynccontextmanager
    async def apart(self) -> AsyncIterator["asyncpg.Connection[asyncpg.Record]"]:
        """Open a connection outside the pool, to listen on."""
        with explained():
            async with _connected(self._arguments) as connection:
                await _configure(connection)
                yield connection

    async def _migrate(self, may_create: bool) -> None:
        """Apply the missing migrations, under a lock, since several processes may start at once."""
        migrations = SCHEMA.migrations()
        async with self.transaction() as session:
            await session.execute("SELECT pg_advisory_xact_lock($1)", SCHEMA.application_id)
            if not await session.fetchval("SELECT 1 FROM pg_namespace WHERE nspname = 'recado'"):
                if not may_create:
                    message = "No relay has run on that PostgreSQL database."
                    raise StorageError("bad_database", message, "Give the relay's --db.")
                await session.execute("CREATE SCHEMA recado")
            await session.execute("CREATE TABLE IF NOT EXISTS format (version integer PRIMARY KEY)")
            version = await session.fetchval("SELECT coalesce(max(version), 0) FROM format")
            if version > len(migrations):
                raise StorageError(
                    "database_too_new",
                    f"A newer recado wrote that database (format {version}).",
                    "Upgrade recado. The database was left as it is.",
                )
            for number, script in enumerate(migrations[version:], version + 1):
                await session.execute(script)
                await session.execute("INSERT INTO format VALUES ($1)", number)


@contextmanager
def explained() -> Iterator[None]:
    """Turn the driver's failures in the block into `database_unreachable`.

    PostgreSQL's own words are passed on only where they cannot quote a row.
    """
    try:
        yield
    except (*_ASYNCPG_FAULTS, OSError) as error:
        is_about_access = getattr(error, "sqlstate", "")[:2] in ("08", "28", "3D", "42", "53", "57")
        cause = error.args[0] if is_about_access else type(error).__name__
        raise StorageError(
            "database_unreachable",
            f"PostgreSQL cannot be used: {cause}.",
            "Check that it runs and has room, and the URL's host, database, user and password.",
        ) from None


@asynccontextmanager
async def _connected(
    arguments: dict[str, Any],
) -> AsyncIterator["asyncpg.Connection[asyncpg.Record]"]:
    connection = await asyncpg.connect(**arguments, command_timeout=limits.LOCK_WAIT)
    try:
        yield connection
    finally:
        connection.terminate()


async def _require_own_sessions(arguments: dict[str, Any]) -> None:
    """Refuse a pooler that gives two clients one session, where settings and LISTEN get lost."""
    plain = arguments | {"statement_cache_size": 0}  # which leaves no statement in a shared session
    async with _connected(plain) as first, _connected(plain) as second:
        backends = {await each.fetchval("SELECT pg_backend_pid()") for each in (first, second)}
    if len(backends) == 1:
        raise StorageError(
            "bad_database",
            "That URL leads to a pooler in transaction mode.",
            "Set its pool_mode to session, or give PostgreSQL's own address.",
        )


async def _configure(connection: "asyncpg.Connection[asyncpg.Record]") -> None:
    """Apply our settings, and turn synchronous commits on. A stricter one, for replicas, stays."""
    await connection.execute(";".join(f"SET {name} = '{to}'" for name, to in _SETTINGS.items()))
    if await connection.fetchval("SHOW synchronous_commit") == "off":
        await connection.execute("SET synchronous_commit = on")


async def _leave_as_it_is(_: "asyncpg.Connection[asyncpg.Record]") -> None:
    """Skip the pool's reset, which would cost a round trip for each use and undo our settings."""
