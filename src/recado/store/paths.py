"""A home's folder and its database. It imports little, since every hook of a host opens it."""

import os
import re
import shlex
import time
from contextlib import AbstractContextManager
from pathlib import Path

from recado.errors import RecadoError, StorageError, quoted
from recado.util.paths import absolute
from recado.util.sqlite import Database, Schema, unwritable

SCHEMA = Schema("home or backup", "recado.store", 0x72636448)
DATABASE = "home.db"
MARKER = "in-use"  # an empty file, which shows that a missing database was lost


def locate(profile: str | None = None) -> Path:
    if profile is None and (chosen := os.environ.get("RECADO_HOME", "").strip()):
        return absolute(chosen)
    name = (profile or "default").strip().lower()
    if not re.fullmatch(r"\w[\w.-]{0,63}", name):
        raise RecadoError(
            "bad_profile",
            f"{quoted(name)} cannot be the name of a profile.",
            "Use letters, digits and dashes. For a folder of your own, set RECADO_HOME.",
        )
    import platformdirs

    return platformdirs.user_data_path("recado", appauthor=False) / name


def make_folder(path: Path) -> None:
    try:
        path.mkdir(0o700, parents=True, exist_ok=True)
        if not (path / DATABASE).exists():
            path.chmod(0o700)
    except OSError as error:
        raise unwritable(path, error) from None


def was_used(path: Path) -> bool:
    """Whether this folder holds an identity, or once did."""
    return any(os.path.lexists(path / name) for name in (DATABASE, f"{DATABASE}-wal", MARKER))


def is_lost(path: Path) -> bool:
    """Whether the folder's database is missing or empty."""
    try:
        return (path / DATABASE).stat().st_size == 0
    except FileNotFoundError:
        return True
    except OSError as error:
        raise unwritable(path, error) from None


class Store:
    def __init__(self, path: Path) -> None:
        if is_lost(path):  # SQLite would take it for a new database
            raise StorageError(
                "database_damaged",
                f"{path / DATABASE} is empty or missing, and the identity in it is lost.",
                "Run `recado restore FILE` with your latest backup. "
                f"To start afresh with no friends, move {path} away.",
            )
        self.path = path
        self.now = time.time
        self.db = Database(path / DATABASE, SCHEMA)

    def write(self) -> AbstractContextManager[None]:
        return self.db.transaction()

    def command(self, words: str) -> str:
        """A command line that reaches this home from the owner's own terminal."""
        if self.path == locate("default"):
            return f"recado {words}"
        if self.path.parent == locate("default").parent:
            return f"recado {words} --profile {shlex.quote(self.path.name)}"
        return f"RECADO_HOME={shlex.quote(str(self.path))} recado {words}"
