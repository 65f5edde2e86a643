"""Work that goes on for the length of a block, and the supervisor of background loops."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import Any

from recado import limits
from recado.errors import RecadoError, unexpected

Loop = Callable[[], Coroutine[Any, Any, None]]
Report = Callable[[str, RecadoError | None], object]

log = logging.getLogger(__name__)

_FIRST_PAUSE = 0.25  # seconds
_EARLY = 0.005  # seconds by which a timer may fire early, and still count as on its tick


@asynccontextmanager
async def background(*works: Coroutine[Any, Any, None]) -> AsyncIterator[None]:
    """Unlike a TaskGroup, it leaves the block's own exceptions unwrapped."""
    tasks = [asyncio.create_task(work) for work in works]
    for task in tasks:
        task.add_done_callback(_report)
    try:
        yield
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)


class UnderWay:
    """Pieces of work that someone may want to see the end of."""

    def __init__(self) -> None:
        self._ends: set[asyncio.Future[None]] = set()

    @contextmanager
    def piece(self) -> Iterator[None]:
        self._ends.add(end := asyncio.get_running_loop().create_future())
        try:
            yield
        finally:
            self._ends.remove(end)
            end.set_result(None)

    async def finish(self) -> None:
        """Wait for those that have begun by now."""
        if self._ends:
            await asyncio.wait(self._ends)


def until_tick(period: float) -> float:
    """The seconds to the clock's next multiple of `period`. Chores that meet there share a wake."""
    return period - (time.monotonic() + _EARLY) % period + _EARLY


async def tick(period: float) -> None:
    await asyncio.sleep(until_tick(period))


def _report(task: asyncio.Task[None]) -> None:
    if not task.cancelled() and (error := task.exception()):
        log.error("%s", unexpected(error))


class Stop(Exception):
    """Ends a supervised loop on purpose. It passes the supervisor, to whoever started that."""


async def supervise(
    name: str, loop: Loop, report: Report | None = None, longest_pause: float = limits.LOOP_PAUSE
) -> None:
    """Run `loop` until it returns, and start it again whenever it fails.

    `report` is given the name and the failure of a loop that keeps failing, and later None.
    """
    failed_at: deque[float] = deque(maxlen=limits.LOOP_FAILURES)
    pause, logged, is_reported = _FIRST_PAUSE, None, False

    def mended() -> None:
        nonlocal pause, logged, is_reported
        if report and is_reported:
            report(name, None)
        pause, logged, is_reported = _FIRST_PAUSE, None, False

    timer = None
    try:
        while True:
            # In a task of its own: a TaskGroup that fails while it is cancelled forgets the cancel.
            (fault,) = await asyncio.gather(loop(), return_exceptions=True)
            if timer:
                timer.cancel()
            if fault is None:
                return
            if isinstance(fault, Stop):
                raise fault
            error = unexpected(fault)
            if error.message != logged:
                logged = error.message
                level = logging.ERROR if error.code == "internal_error" else logging.WARNING
                log.log(level, "The %s loop failed, and starts again. %s", name, error)
            failed_at.append(now := time.monotonic())
            is_often = (
                len(failed_at) == failed_at.maxlen and now - failed_at[0] < limits.LOOP_WINDOW
            )
            if report and is_often:
                is_reported = True
                report(name, error)
            await asyncio.sleep(pause)
            pause = min(2 * pause, longest_pause)
            timer = asyncio.get_running_loop().call_later(limits.LOOP_HEALTHY, mended)
    finally:
        if timer:
            timer.cancel()
        mended()
