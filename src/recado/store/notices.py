"""Telling a home's other processes which tables a commit has changed. Hooks load this.

Each process that waits has a named pipe in the home. A notice is only a hint to look at the
database, so one that is lost delays its reader until the next poll, and no more.
"""

import errno
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

_PREFIX = "notices-"
_PIPE_BYTES = 65536


class Notices:
    def __init__(self, home: Path) -> None:
        self._home = os.fspath(home)
        self._our_name = f"{_PREFIX}{os.urandom(8).hex()}"

    def send(self, tables: Iterable[str]) -> None:
        """Write to every other process's pipe. It never waits, and never fails."""
        with suppress(OSError):
            for name in os.listdir(self._home):  # noqa: PTH208, since this follows every commit
                if name.startswith(_PREFIX) and name != self._our_name:
                    _write(f"{self._home}/{name}", f"{' '.join(tables)} ".encode())

    @contextmanager
    def listening(self, on_notice: Callable[[list[str]], None]) -> Iterator[bool]:
        """Pass on others' notices for the length of the block. Says whether that can be done."""
        import asyncio

        loop, path = asyncio.get_running_loop(), Path(self._home, self._our_name)
        draft = path.with_name(f".{path.name}")
        with ExitStack() as stack:
            try:
                os.mkfifo(draft, 0o600)
                # For writing too, so that it does not report an end after each writer.
                pipe = os.open(draft, os.O_RDWR | os.O_NONBLOCK)
                stack.callback(os.close, pipe)
                draft.rename(path)  # only now, since a pipe with no reader counts as a dead one's
            except OSError:  # a full disk, or a file system with no pipes
                yield False
                return

            def read() -> None:
                on_notice(os.read(pipe, _PIPE_BYTES).decode(errors="replace").split())

            stack.callback(_remove, path)
            loop.add_reader(pipe, read)
            stack.callback(loop.remove_reader, pipe)
            yield True


def _write(path: str, notice: bytes) -> None:
    try:
        pipe = os.open(path, os.O_WRONLY | os.O_NONBLOCK)
        try:
            os.write(pipe, notice)
        finally:
            os.close(pipe)
    except OSError as error:
        if error.errno == errno.ENXIO:  # its process was killed
            _remove(Path(path))


def _remove(pipe: Path) -> None:
    with suppress(OSError):
        pipe.unlink()
