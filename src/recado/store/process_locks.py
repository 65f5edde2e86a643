"""Whether a process of this home is still alive, however busy it is.

A lease cannot tell slow from dead. A file lock can: the system drops it when its holder ends.
"""

import secrets
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from filelock import FileLock, Timeout

from recado.util.sqlite import unwritable

_FOLDER = "present"

_ours: set[str] = set()


class ProcessLock:
    """Held from now until it is closed, or this process ends."""

    def __init__(self, home: Path) -> None:
        self.id = secrets.token_hex(8)
        self._lock = _lock_of(home, self.id)
        try:
            (home / _FOLDER).mkdir(0o700, exist_ok=True)
            self._lock.acquire()
        except OSError as error:
            raise unwritable(home / _FOLDER, error) from None
        _ours.add(self.id)

    def close(self) -> None:
        _ours.discard(self.id)
        _release(self._lock)


def is_held(home: Path, id: str) -> bool:
    """Whether the process that made this lock still has it. A dead one's file is removed."""
    lock = _lock_of(home, id)
    if Path(lock.lock_file).exists():
        try:
            lock.acquire(blocking=False)
        except Timeout:
            return True
        _release(lock)
    return False


def of_others(ids: Iterable[str]) -> list[str]:
    """Those that this process does not hold."""
    return [id for id in ids if id not in _ours]


def _lock_of(home: Path, id: str) -> FileLock:
    return FileLock(home / _FOLDER / id, mode=0o600, thread_local=False)


def _release(lock: FileLock) -> None:
    lock.release()
    with suppress(OSError):
        Path(lock.lock_file).unlink()
