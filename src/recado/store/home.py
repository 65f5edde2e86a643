"""An open home: its database, and the transactions on it.

Every hook of a host opens one, so this loads no keys, no network and no asyncio.
"""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from recado.errors import StorageError
from recado.store import paths
from recado.store.notices import Notices
from recado.store.registry import Registry
from recado.util.sqlite import Database

if TYPE_CHECKING:
    from recado.store.changes import Changes

# It writes in another's transaction, and gives what to do once that is on the disk.
CommitStep = Callable[[], Iterable[Callable[[], object]]]


class Home:
    """One process's connection to a home. Other processes may have the same home open."""

    def __init__(self, path: Path, registry: Registry | None = None) -> None:
        if paths.is_lost(path):  # SQLite would take it for a new database
            raise StorageError(
                "database_damaged",
                f"{path / paths.DATABASE} is empty or missing, and the identity in it is lost.",
                "Run `recado restore FILE` with your latest backup. "
                f"To start afresh with no friends, move {path} away.",
            )
        self.path = path
        self.db = Database(path / paths.DATABASE, paths.SCHEMA)
        self.registry = registry or Registry()
        self._file = self.db.path.stat()
        self._after_begin: list[CommitStep] = []
        self._before_commit: list[CommitStep] = []
        self._last_before_commit: list[CommitStep] = []
        self._notices = Notices(path)
        self.db.on_commit = self._notices.send

    @cached_property
    def changes(self) -> "Changes":
        """For waiting until something is written, here or in another process."""
        from recado.store.changes import Changes

        changes = Changes(self.db, self._notices)

        def on_commit(tables: set[str]) -> None:
            self._notices.send(tables)
            changes.notify(tables)

        self.db.on_commit = on_commit
        return changes

    @contextmanager
    def write(self) -> Iterator[None]:
        """A synced transaction, or part of the one that is open. Never `await` in it."""
        if self.db.in_transaction:
            with self.db.transaction():
                yield
            return
        self.require_in_place()
        with self.db.transaction():
            sequels = [sequel for step in self._after_begin for sequel in step()]
            yield
            steps = self._before_commit + self._last_before_commit
            sequels += [sequel for step in steps for sequel in step()]
        for sequel in sequels:
            sequel()

    @contextmanager
    def write_unsynced(self) -> Iterator[None]:
        """A transaction that a power cut may undo, for what is then simply done again.

        It runs no `before_commit` step: a ratchet must never advance unsynced.
        """
        with self.db.unsynced(), self.db.transaction():
            yield

    def before_commit(
        self, step: CommitStep, *, is_last: bool = False
    ) -> AbstractContextManager[None]:
        """For the length of the block, run `step` at the end of each `write` of this process.

        So a message is sealed in the commit that queues it, and a task is claimed in the one that
        stores it. That saves half the syncs of a round trip.
        """
        return _listed(step, self._last_before_commit if is_last else self._before_commit)

    def after_begin(self, step: CommitStep) -> AbstractContextManager[None]:
        """The same at the start, for recording what happened before that `write`."""
        return _listed(step, self._after_begin)

    def run_commit_steps(self) -> None:
        """Run the steps now, for work that another process has left them."""
        with self.write():
            pass

    def command(self, words: str) -> str:
        """A command line that reaches this home from the owner's own terminal."""
        return paths.command(self.path, words)

    def require_in_place(self) -> None:
        """Raise if the database was deleted or replaced: all that we store then is lost."""
        with suppress(FileNotFoundError):
            if os.path.samestat(self._file, self.db.path.stat()):
                return
        message = f"{self.db.path} was deleted or replaced while this process had it open."
        raise StorageError("home_replaced", message, "Restart this process.")

    def close(self) -> None:
        self.db.close()


@contextmanager
def _listed(step: CommitStep, steps: list[CommitStep]) -> Iterator[None]:
    steps.append(step)
    try:
        yield
    finally:
        steps.remove(step)
