"""A friend's file once it is saved. Our own copy goes, and the saved one stands in for it."""

import hashlib
import os
import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from recado.errors import RecadoError, StorageError
from recado.files import encryption, scratch
from recado.messages.text import Attachment
from recado.store.home import Home
from recado.util.paths import sync_folder
from recado.util.sqlite import Database


def replace_our_copies(
    home: Home, peer: int, files: Iterable[Attachment], paths: Iterable[Path]
) -> None:
    for file, path in zip(files, paths, strict=True):
        ours = encryption.fetched(home.path, peer, file.id)
        if file.is_folder:  # which could not be checked against its archive
            scratch.keep_for_a_day(ours)
            continue
        with suppress(StorageError, OSError):  # then it stays, as before
            sync_folder(path.parent)
            row = peer, file.id, os.fsencode(path)
            home.db.run("INSERT OR REPLACE INTO saved_files VALUES (?, ?, ?)", *row)
            encryption.remove_fetched(home.path, peer, file.id)


def place_of(db: Database, peer: int, file: bytes) -> Path | None:
    path = db.value("SELECT path FROM saved_files WHERE peer = ? AND file = ?", peer, file)
    return path and Path(os.fsdecode(path))


def copy(source: Path, file: Attachment, target: Path) -> bool:
    """Copy a saved file, and say whether it is still what was sent. It blocks."""
    with suppress(OSError):
        if source.is_file() and source.stat().st_size == file.size:
            with encryption.new_file(target) as new, source.open("rb") as old:
                shutil.copyfileobj(old, new)
            with target.open("rb") as copied:
                if hashlib.file_digest(copied, "sha256").digest() == file.sha256:
                    return True
            target.unlink()
    return False


def forget(db: Database, peer: int, file: bytes) -> None:
    db.run("DELETE FROM saved_files WHERE peer = ? AND file = ?", peer, file)


def gone() -> RecadoError:
    return RecadoError(
        "unknown_file",
        "That file was saved before, and has since been moved or changed. No other copy is kept.",
        "Use the one that was saved, or ask its sender for it again.",
    )
