"""Opens the store that `--db` names, and the operator's tasks on one: move, back up, identify."""

import os
import re
from collections.abc import Iterator
from contextlib import closing, contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock, Timeout

from recado import limits
from recado.errors import RecadoError, quoted
from recado.protocol.card import read_card
from recado.protocol.quote import fingerprints_of, parse_quote, prefix_of, quote_of
from recado.relay.rules import Quotas
from recado.relay.sqlite.store import SCHEMA, SqliteStore
from recado.relay.store import RelayStore
from recado.util import sqlite
from recado.util.paths import absolute

if TYPE_CHECKING:
    from recado.relay.postgres.database import PostgresDatabase


def is_postgres(db: str) -> bool:
    """Say whether `--db` is a PostgreSQL URL, or seems meant as one.

    A mistyped URL must not become a file's name, password and all.
    """
    return bool(re.search(r"(?i)://|^\s*postgres(ql)?(:|//)|\b(host|dbname|password)\s*=", db))


async def open_store(db: str, quotas: Quotas, *, may_create: bool = True) -> RelayStore:
    """Open the SQLite or PostgreSQL store that `db` names."""
    if not is_postgres(db):
        return SqliteStore(_file(db) if may_create else _existing(db), quotas)
    database = await _postgres(db, may_create=may_create)
    from recado.relay.postgres.store import PostgresStore

    return PostgresStore(database, quotas)


@contextmanager
def claimed(db: str) -> Iterator[None]:
    """Keep other relays off a SQLite file for the length of the block.

    Two relays on one SQLite file would not hear of each other's mail.
    """
    if is_postgres(db):
        yield
        return
    path = _file(db).resolve()
    if not path.parent.is_dir():
        raise RecadoError("cannot_write", f"There is no folder {path.parent}.", "Make it first.")
    try:
        held = FileLock(f"{path}.lock", mode=0o600).acquire(timeout=limits.RELAY_DRAIN)
    except Timeout:
        hint = "Stop it first. Several relays can share only PostgreSQL."
        raise RecadoError("database_in_use", f"A relay is running on {path}.", hint) from None
    except OSError as error:
        raise sqlite.unwritable(path, error) from None
    with held:
        yield


async def move(db: str, url: str) -> dict[str, int]:
    """Copy the SQLite relay `db` into PostgreSQL, and return the counts of what is there now."""
    with closing(sqlite.Database(_existing(db), SCHEMA)) as source, claimed(db):
        target = await _postgres(url)
        from recado.relay import to_postgres

        try:
            return await to_postgres.move(source, target)
        finally:
            await target.close()


def back_up(db: str, target: Path) -> None:
    """Copy a SQLite relay to a new file, without attachments, which their senders upload again."""
    with closing(sqlite.Database(_existing(db), SCHEMA)) as source:
        try:
            os.close(os.open(target, os.O_CREAT | os.O_EXCL, 0o600))
        except FileExistsError:
            message = f"{target} exists already."
            raise RecadoError("file_exists", message, "Choose another name.") from None
        except OSError as error:
            raise sqlite.unwritable(target, error) from None
        try:
            source.run("VACUUM INTO ?", str(target))
            with closing(sqlite.Database(target, SCHEMA)) as copy:
                copy.run("DELETE FROM files")
        except BaseException:
            target.unlink()
            raise


async def identify(store: RelayStore, typed: str) -> bytes:
    """Return the fingerprint that was typed, or that of the one mailbox or ban with that quote."""
    digits = "".join(typed.split())
    if re.fullmatch(r"[0-9a-fA-F]{64}", digits):
        return bytes.fromhex(digits)
    quote = parse_quote(typed)
    cards = await store.cards_between(*fingerprints_of(prefix_of(quote)))
    known = [*(read_card(card).fingerprint for card in cards), *await store.bans()]
    found = [fingerprint for fingerprint in known if quote_of(fingerprint) == quote]
    if len(found) != 1:
        message = f"{len(found)} identities at this relay have the quote {quoted(quote)}."
        raise RecadoError("unknown_quote", message, "Give the whole fingerprint.")
    return found[0]


def _file(db: str) -> Path:
    if not db.strip():
        raise RecadoError("bad_database", "--db is empty.", "Give a path, or a postgresql:// URL.")
    return absolute(db)


def _existing(db: str) -> Path:
    """Return the path of a SQLite file that must exist already."""
    if is_postgres(db):
        hint = "PostgreSQL is backed up with `pg_dump --schema recado`."
        raise RecadoError("bad_database", "This needs a relay's SQLite file as --db.", hint)
    path = _file(db)
    if not path.is_file():
        raise RecadoError("bad_database", f"There is no file {path}.", "Give the relay's --db.")
    return path


async def _postgres(url: str, *, may_create: bool = True) -> "PostgresDatabase":
    """Connect to PostgreSQL. Its driver is an extra, so it is imported only here."""
    scheme, _, rest = url.strip().partition("://")
    if scheme.lower() not in ("postgres", "postgresql"):
        message = "A relay stores in a SQLite file, or in PostgreSQL."
        raise RecadoError("bad_database", message, "Give a path, or a postgresql:// URL.")
    if not find_spec("asyncpg"):
        hint = "Install recado with the extra `postgres`: pip install '.[postgres]'"
        raise RecadoError("missing_extra", "PostgreSQL needs the package asyncpg.", hint)
    from recado.relay.postgres.database import PostgresDatabase

    return await PostgresDatabase.open(f"postgresql://{rest}", may_create=may_create)
