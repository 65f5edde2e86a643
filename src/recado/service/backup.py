"""Backups: a home's database, without the secrets that `store/profile.py` strips from it."""

import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from recado.errors import RecadoError, StorageError
from recado.store.home import Home
from recado.store.paths import DATABASE, SCHEMA, is_lost, make_folder, mark_used
from recado.store.profile import Profile, strip_for_backup
from recado.util.sqlite import Database, unwritable

_SQLITE_FILES = [DATABASE + suffix for suffix in ("", "-wal", "-shm", "-journal")]


def back_up(home: Home, target: Path) -> None:
    with _temp_dir(home.path, target) as folder:  # inside the home, since it holds ratchets
        home.db.run("VACUUM INTO ?", str(folder / "draft.db"))
        _copy_new(_stripped(folder / "draft.db"), target)


def restore(source: Path, path: Path) -> None:
    """Make a home from a backup, where there is none or its database is empty or missing."""
    remnants = [path / name for name in _SQLITE_FILES if (path / name).exists()]
    if remnants and not is_lost(path):
        raise RecadoError(
            "home_exists",
            f"{path} holds an identity already, and restoring would replace it.",
            "Move that folder away first, or restore into another with --profile.",
        )
    if not source.is_file():
        raise RecadoError("no_backup", f"There is no file {source}.", "Check the path.")
    make_folder(path)
    with _temp_dir(path, path / DATABASE) as folder:
        draft = shutil.copyfile(source, folder / "draft.db")
        try:
            clean = _stripped(draft)
        except StorageError as error:  # it names our draft, which would only puzzle
            message = error.message.replace(str(draft), str(source))
            hint = "Choose a file that `recado backup` made."
            raise StorageError(
                error.code, message, hint if error.code == "database_damaged" else error.hint
            ) from None
        mark_used(path)  # so that a kill in between leads to no new identity
        for remnant in remnants:  # a leftover log would be replayed over the copy
            remnant.replace(remnant.with_name(f"lost-{remnant.name}"))
        _copy_new(clean, path / DATABASE)


def write_new(target: Path, text: str) -> None:
    """Write a private file, and never over another."""
    with _temp_dir(target.parent, target) as folder:
        (folder / "draft").write_text(text, "utf-8")
        _copy_new(folder / "draft", target)


@contextmanager
def _temp_dir(parent: Path, target: Path) -> Iterator[Path]:
    """A private folder for drafts. The system's errors in the block are told of `target`."""
    try:
        with tempfile.TemporaryDirectory(dir=parent) as folder:
            yield Path(folder)
    except FileExistsError:
        raise RecadoError(
            "file_exists", f"{target} exists already.", "Choose another name, or remove it."
        ) from None
    except OSError as error:
        raise unwritable(target, error) from None


def _stripped(draft: Path) -> Path:
    """A fresh copy of a draft, with no trace of the secrets that a backup must not hold."""
    clean = draft.with_name("clean.db")
    with closing(Database(draft, SCHEMA)) as db:
        if db.value("PRAGMA quick_check") != "ok" or not Profile.is_intact(db):
            raise StorageError("database_damaged", f"{draft} is damaged.", "Run `recado doctor`.")
        with db.transaction():
            strip_for_backup(db, time.time())
        db.run("VACUUM INTO ?", str(clean))
    return clean


def _copy_new(source: Path, target: Path) -> None:
    """Copy to a new, private file: never over an existing one, and never leaving part of one."""
    descriptor = os.open(target, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600)
    try:
        with os.fdopen(descriptor, "wb") as copy, source.open("rb") as original:
            shutil.copyfileobj(original, copy)
            copy.flush()
            os.fsync(descriptor)
    except BaseException:
        target.unlink()
        raise
