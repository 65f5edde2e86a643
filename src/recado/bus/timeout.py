"""Giving up on work, when the time runs out or when a signal is set."""

import asyncio
import inspect
from collections.abc import Awaitable
from typing import TypeVar

from recado.bus.errors import BusTimeoutError
from recado.errors import RecadoError

T = TypeVar("T")


async def with_timeout(
    awaitable: Awaitable[T], timeout: float | None = None, signal: asyncio.Event | None = None
) -> T:
    """Await something, but give up after `timeout` seconds or once `signal` is set.

    Giving up raises `BusTimeoutError`. By then the work has been cancelled, and its `finally`
    blocks have run.
    """
    try:
        check_may_start(timeout, signal)
    except RecadoError:
        if inspect.iscoroutine(awaitable):
            awaitable.close()
        elif asyncio.isfuture(awaitable):
            awaitable.cancel()
        raise
    limit = _Limit()
    timer = None if timeout is None else limit.task.get_loop().call_later(timeout, limit.expire)
    watcher = None if signal is None else asyncio.create_task(limit.expire_on(signal))
    try:
        result = await awaitable
    except asyncio.CancelledError:
        # A cancellation from outside goes on up, even if ours came too.
        if not limit.expired or limit.task.cancelling() > limit.others + 1:
            raise
    else:
        if not limit.expired:  # or else the work swallowed the cancellation
            return result
    finally:
        if timer:
            timer.cancel()
        if watcher:
            watcher.cancel()
        if limit.expired:
            limit.task.uncancel()
    raise gave_up(timeout, signal)


class _Limit:
    """Cancels the current task when the time runs out or a signal is set.

    `asyncio.timeout` knows no signal, and alone costs as much as the rest of an ask.
    """

    def __init__(self) -> None:
        task = asyncio.current_task()
        assert task is not None
        self.task = task
        self.others = task.cancelling()  # cancellations that are not ours
        self.expired = False

    def expire(self) -> None:
        if not self.expired:
            self.expired = True
            self.task.cancel()

    async def expire_on(self, signal: asyncio.Event) -> None:
        await signal.wait()
        self.expire()


def check_may_start(timeout: float | None, signal: asyncio.Event | None) -> None:
    """Raise if the time-out is not a number, or if it or the signal has ended the work already."""
    # Only NaN differs from itself.
    if timeout is not None and (not isinstance(timeout, int | float) or timeout != timeout):
        raise RecadoError("bad_timeout", "A time-out must be a number.", "Give it in seconds.")
    if (timeout is not None and timeout <= 0) or (signal is not None and signal.is_set()):
        raise gave_up(timeout, signal)


def gave_up(timeout: float | None, signal: asyncio.Event | None) -> BusTimeoutError:
    """Make the error for work that the signal or the time-out ended."""
    partly = "It may have been done in part."
    if timeout is None or (signal is not None and signal.is_set()):
        return BusTimeoutError("cancelled", "The work was cancelled by its signal.", partly)
    return BusTimeoutError(
        "timeout",
        f"No answer came within {timeout:g} seconds.",
        f"{partly} Allow more time, or check that its agent is running.",
    )
