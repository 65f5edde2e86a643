"""A backup is a home's database without the secrets that must never come back.

A ratchet that went back in time would use its keys twice, and an invite would work twice.
The keys that envelopes are sealed to are left out too, so a stolen backup opens no past traffic.
"""

import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from recado.errors import RecadoError, StorageError
from recado.store import channels, key_values
from recado.store.home import Home
from recado.store.paths import DATABASE, SCHEMA, is_lost, make_folder
from recado.store.profile import Profile
from recado.util.sqlite import Database, unwritable


def back_up(home: Home, target: Path) -> None:
    with _workshop(home.path, target) as draft:
        home.db.run("VACUUM INTO ?", str(draft))
        _finish(draft, target)


def write_new(target: Path, text: str) -> None:
    """A private file, and never over another."""
    with _workshop(target.parent, target) as draft:
        draft.write_text(text, "utf-8")
        _copy_new(draft, target)


def restore(source: Path, path: Path) -> None:
    if not is_lost(path):
        raise RecadoError(
            "home_exists",
            f"{path} holds an identity already, and restoring would replace it.",
            "Move that folder away first, or restore into another with --profile.",
        )
    if not source.is_file():
        raise RecadoError("no_backup", f"There is no file {source}.", "Check the path.")
    make_folder(path)
    with _workshop(path, path / DATABASE) as draft:
        shutil.copyfile(source, draft)
        # A log that a lost database left would be replayed over the copy.
        for remnant in path.glob(f"{DATABASE}*"):
            remnant.replace(remnant.with_name(f"lost-{remnant.name}"))
        try:
            _finish(draft, path / DATABASE)
        except StorageError as error:  # it names our draft, which would only puzzle
            message = error.message.replace(str(draft), str(source))
            hint = "Choose a file that `recado backup` made."
            raise StorageError(
                error.code, message, hint if error.code == "database_damaged" else error.hint
            ) from None


@contextmanager
def _workshop(folder: Path, target: Path) -> Iterator[Path]:
    """A draft inside the home, where ratchets may lie."""
    try:
        with tempfile.TemporaryDirectory(dir=folder) as private:
            yield Path(private, "draft.db")
    except FileExistsError:
        raise RecadoError(
            "file_exists", f"{target} exists already.", "Choose another name, or remove it."
        ) from None
    except OSError as error:
        raise unwritable(target, error) from None


def _finish(draft: Path, target: Path) -> None:
    with closing(Database(draft, SCHEMA)) as db:
        if db.value("PRAGMA quick_check") != "ok" or not Profile.is_intact(db):
            raise StorageError("database_damaged", f"{draft} is damaged.", "Run `recado doctor`.")
        with db.transaction():
            profile = Profile.of(db)
            profile.bearer = None
            for _ in ("current", "previous"):
                profile.rotate(db, time.time())
            db.run("DELETE FROM invites")
            db.run("DELETE FROM leases")
            db.run("DELETE FROM waits")
            db.run("UPDATE peers SET our_hold = '' WHERE state = 'active'")  # to be told afresh
            channels.start_all_over(db)
            key_values.put(db, key_values.RESTORED_AT, time.time())
        clean = draft.with_name("clean.db")
        db.run("VACUUM INTO ?", str(clean))
    _copy_new(clean, target)


def _copy_new(source: Path, target: Path) -> None:
    """Never over an existing file, and never leaving part of one."""
    descriptor = os.open(target, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600)
    try:
        with os.fdopen(descriptor, "wb") as copy, source.open("rb") as original:
            shutil.copyfileobj(original, copy)
            copy.flush()
            os.fsync(descriptor)
    except BaseException:
        target.unlink()
        raise
