"""Background loops that keep failing, noted where another process's `doctor` can see them.

The notes are files, since it is often the database that fails.
"""

import os
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

import psutil

from recado import limits
from recado.errors import RecadoError
from recado.store.record import dump_problem, load_problem
from recado.util.tasks import Loop, supervise

_FOLDER = "failing"


async def supervised(
    home: Path, name: str, loop: Loop, longest_pause: float = limits.LOOP_PAUSE
) -> None:
    """Keep one of a home's background loops running, and note it if it keeps failing."""
    await supervise(name, loop, partial(_note, home), longest_pause)


def _note(home: Path, loop: str, error: RecadoError | None) -> None:
    """Record a loop's failure or, with None, that it is mended."""
    file = home / _FOLDER / f"{os.getpid()}-{loop}"
    with suppress(OSError):  # `doctor` sees a full or read-only disk for itself
        if error is None:
            file.unlink()
            return
        file.parent.mkdir(0o700, exist_ok=True)
        draft = file.with_name(f".{file.name}")
        draft.write_text(dump_problem(error), "utf-8")
        draft.replace(file)


def current(home: Path) -> Iterator[tuple[int, str, RecadoError]]:
    """The process, name and last failure of each failing loop."""
    for file in sorted((home / _FOLDER).glob("[0-9]*-*")):
        pid, _, loop = file.name.partition("-")
        with suppress(OSError, ValueError):
            if not _was_running(int(pid), file.stat().st_mtime):
                file.unlink()
            elif error := load_problem(file.read_text("utf-8")):
                yield int(pid), loop, error


def _was_running(pid: int, since: float) -> bool:
    """Whether the process with that id is alive, and is not a later one that got the same id."""
    try:
        return psutil.Process(pid).create_time() <= since + 1
    except psutil.Error:
        return False
