"""Waiting for what any process writes to a home."""

import asyncio
import itertools
import math
import time
from collections.abc import Callable
from typing import TypeVar

from recado import limits
from recado.errors import StorageError
from recado.util.sqlite import Database

T = TypeVar("T")

_LONGEST_WAIT = 0.5  # seconds; some conditions, like a lease running out, need no write


class Changes:
    """Wakes all who wait in this process whenever the database may have changed."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._waiters: set[asyncio.Future[None]] = set()
        self._elsewhere = asyncio.Event()

    def notify(self) -> None:
        """Have everyone who waits look again."""
        for waiter in self._waiters:
            _wake(waiter)

    async def wait(self, timeout: float = math.inf) -> None:
        """Sleep until something may have changed. `watch` has to be running."""
        loop = asyncio.get_running_loop()
        waiter = loop.create_future()
        # `watch` ends a longer wait, which saves most waits a timer.
        timer = loop.call_later(timeout, _wake, waiter) if timeout < _LONGEST_WAIT else None
        self._waiters.add(waiter)
        try:
            await waiter
        finally:
            if timer:
                timer.cancel()
            self._waiters.remove(waiter)

    async def until(self, look: Callable[[], T], timeout: float = math.inf) -> T:
        """Call `look` after each change, and give its first true result, or its last in time."""
        deadline = time.monotonic() + timeout
        while not (found := look()) and (left := deadline - time.monotonic()) > 0:
            await self.wait(left)
        return found

    async def until_throttled(self, look: Callable[[], T]) -> T:
        """The same for a chore, which should not look after every commit of a busy home."""
        while not (found := look()):
            await self.wait()
            await asyncio.sleep(limits.POLL)
        return found

    async def wait_for_other_process(self) -> None:
        """Sleep until another process may have written."""
        await self._elsewhere.wait()

    async def watch(self) -> None:
        """Notice other processes' commits. Each look reads one counter in shared memory."""
        known, polls_in_longest_wait = None, max(int(_LONGEST_WAIT / limits.POLL), 1)
        for poll in itertools.count():
            try:
                version = self._db.value("PRAGMA data_version")
            except StorageError:  # whoever is woken meets the same error, and can report it
                version = None
            if version != known or poll % polls_in_longest_wait == 0:
                known = version
                self.notify()
                self._elsewhere.set()
                self._elsewhere.clear()
            await asyncio.sleep(limits.POLL)


def _wake(waiter: asyncio.Future[None]) -> None:
    if not waiter.done():
        waiter.set_result(None)
