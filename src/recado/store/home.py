"""A home in a running process: its store, and waiting for what any process writes there."""

import asyncio
import math
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from recado import limits
from recado.errors import StorageError
from recado.store import failing_loops
from recado.store.paths import Store
from recado.store.registry import Registry
from recado.util.batching import GroupCommit
from recado.util.tasks import Loop, supervise

T = TypeVar("T")
Rider = Callable[[], Iterable[Callable[[], object]]]  # gives what to do once it is on the disk

_LONGEST_NAP = 0.5  # some conditions, like a lease running out, come true without a write


class Home(Store):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.kinds = Registry()
        self.together = GroupCommit(self._commit_all).submit  # for writes that can share a commit
        self._riders: list[Rider] = []
        self._sleepers: set[asyncio.Future[None]] = set()

    @contextmanager
    def write(self) -> Iterator[None]:
        """A transaction, after which everything in this process that waits looks again."""
        riders = [] if self.db.in_transaction else self._riders
        with self.db.transaction():
            yield
            sequels = [sequel for ride in riders for sequel in ride()]
        for sequel in sequels:
            sequel()
        self.notify()

    @contextmanager
    def riding(self, rider: Rider) -> Iterator[None]:
        """For the length of the block, `rider` adds its writes to each commit of this process.

        So a message is sealed in the commit that queues it, and a task is claimed in the one that
        stores it. That saves half the syncs of a round trip.
        """
        self._riders.append(rider)
        try:
            yield
        finally:
            self._riders.remove(rider)

    async def supervise(
        self, name: str, loop: Loop, longest_pause: float = limits.LOOP_PAUSE
    ) -> None:
        """Keep a background loop running, and tell `doctor` if it keeps failing."""
        await supervise(name, loop, partial(failing_loops.note, self.path), longest_pause)

    def notify(self) -> None:
        for sleeper in self._sleepers:
            _wake(sleeper)

    async def changed(self, timeout: float) -> None:
        """Sleep until something may have changed, here or in another process."""
        loop = asyncio.get_running_loop()
        sleeper = loop.create_future()
        timer = loop.call_later(min(timeout, _LONGEST_NAP), _wake, sleeper)
        self._sleepers.add(sleeper)
        try:
            await sleeper
        finally:
            timer.cancel()
            self._sleepers.remove(sleeper)

    async def until(self, look: Callable[[], T], timeout: float = math.inf) -> T:
        """The first true result of `look`, or its last when time is up."""
        deadline = time.monotonic() + timeout
        while not (found := look()) and (left := deadline - time.monotonic()) > 0:
            await self.changed(left)
        return found

    async def at_leisure(self, look: Callable[[], T]) -> T:
        """The same for a chore, which should not take a look after every commit of a busy home."""
        while not (found := look()):
            await self.changed(math.inf)
            await asyncio.sleep(limits.POLL)
        return found

    async def watch(self) -> None:
        """Notice other processes' commits. Each look reads one counter in shared memory."""
        known = None
        while True:
            try:
                version = self.db.value("PRAGMA data_version")
            except StorageError:  # whoever is woken meets the same error, and can report it
                version = None
            if version != known:
                known = version
                self.notify()
            await asyncio.sleep(limits.POLL)

    def _commit_all(self, writes: list[Callable[[], Any]]) -> list[Any]:
        outcomes = []
        with self.write():
            for write in writes:
                try:
                    with self.db.transaction():
                        outcomes.append(write())
                except StorageError:
                    raise
                except Exception as error:  # one caller's mistake must not fail the others
                    outcomes.append(error)
        return outcomes


def _wake(sleeper: asyncio.Future[None]) -> None:
    if not sleeper.done():
        sleeper.set_result(None)
