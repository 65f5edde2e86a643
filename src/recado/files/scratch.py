"""Private folders in the home for files that are being made, and sweeping up what is left over."""

import os
import shutil
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from recado import limits
from recado.files import encryption
from recado.store.process_locks import ProcessLock, is_held

_PREFIX = "scratch-"
_KEPT = limits.RETENTION + limits.DAY  # a ciphertext that is not deleted before


@contextmanager
def folder(home: Path) -> Iterator[Path]:
    """A folder for the length of the block. If this process is killed, `sweep` removes it."""
    with closing(ProcessLock(home)) as lock:
        with encryption.writing(encryption.folder(home) / f"{_PREFIX}{lock.id}") as path:
            path.mkdir(0o700)
        try:
            yield path
        finally:
            shutil.rmtree(path, ignore_errors=True)


def keep_for_a_day(path: Path) -> None:
    with suppress(OSError):
        os.utime(path, (dated := time.time() - _KEPT + limits.DAY, dated))


def sweep(home: Path) -> None:
    """Delete ciphertexts that have had their time, and what a killed process left."""
    now = time.time()
    for path in (home / "files").glob("*"):
        with suppress(OSError):
            age = now - path.stat().st_mtime
            if path.name.startswith(_PREFIX):
                if not is_held(home, path.name.removeprefix(_PREFIX)):
                    shutil.rmtree(path)
            elif path.is_dir() and age > limits.DAY:  # of the first release
                shutil.rmtree(path)
            elif age > _KEPT:
                path.unlink()
