"""Waiting for what any process writes to a home. A change's topics are the tables that it wrote."""

import asyncio
import math
import time
from collections.abc import Callable, Collection
from typing import TypeVar

from recado import limits
from recado.errors import StorageError
from recado.store.notices import Notices
from recado.util.sqlite import Database
from recado.util.tasks import tick, until_tick

T = TypeVar("T")
Topics = tuple[str, ...]


class Changes:
    """Wakes those who wait in this process when what they wait for may have changed."""

    def __init__(self, db: Database, notices: Notices) -> None:
        self._db = db
        self._notices = notices
        self._waiters: dict[asyncio.Future[None], Topics] = {}

    def notify(self, topics: Collection[str] = ()) -> None:
        """Have those who wait on any of these topics look again. With none, everyone."""
        for waiter, wanted in self._waiters.items():
            if not (topics and wanted) or any(topic in topics for topic in wanted):
                _wake(waiter)

    async def wait(self, timeout: float = math.inf, on: Topics = ()) -> None:
        """Sleep until something may have changed. `watch` has to be running.

        With no topics, any commit ends the wait, and so does the next tick: some conditions, like
        a process's death, need no write. With topics, the caller minds such times itself.
        """
        loop = asyncio.get_running_loop()
        waiter = loop.create_future()
        longest = until_tick(limits.LONGEST_SLEEP if on else limits.TICK)
        timer = loop.call_later(min(timeout, longest), _wake, waiter)
        self._waiters[waiter] = on
        try:
            await waiter
        finally:
            timer.cancel()
            del self._waiters[waiter]

    async def until(
        self,
        look: Callable[[], T],
        timeout: float = math.inf,
        on: Topics = (),
        is_timed: Callable[[], bool] | None = None,
    ) -> T:
        """Call `look` after each change, and give its first true result, or its last in time.

        For as long as it `is_timed`, time alone may change that result, so it looks at each tick.
        """
        deadline = time.monotonic() + timeout
        while not (found := look()) and (left := deadline - time.monotonic()) > 0:
            if is_timed and is_timed():
                left = min(left, until_tick(limits.TICK))
            await self.wait(left, on)
        return found

    async def watch(self) -> None:
        """Hear of other processes' commits, and poll for those of which no notice came."""
        with self._notices.listening(self.notify) as is_listening:
            known = None
            while True:
                try:
                    version = self._db.value("PRAGMA data_version")
                except StorageError:  # whoever is woken meets the same error, and can report it
                    version = None
                if version != known or version is None:
                    known = version
                    self.notify()
                await tick(limits.POLL if is_listening else limits.POLL_WITHOUT_NOTICES)


def _wake(waiter: asyncio.Future[None]) -> None:
    if not waiter.done():
        waiter.set_result(None)
