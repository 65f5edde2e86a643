"""Lets many callers share one commit or one query, and gives each its own outcome."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from typing import Generic, TypeVar

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

_BATCH_BYTES = 16 * 1024 * 1024  # of the items, or of their outcomes, in one batch of a Batcher


class GroupCommit(Generic[Item, Outcome]):
    """Groups whatever is submitted in one turn of the event loop into one call of `commit`.

    `commit` gives an outcome for each item, or the exception that only its submitter sees.
    """

    def __init__(self, commit: Callable[[list[Item]], Sequence[Outcome | Exception]]) -> None:
        self._commit = commit
        self._waiting: list[tuple[Item, asyncio.Future[Outcome]]] = []

    def submit(self, item: Item) -> asyncio.Future[Outcome]:
        """Add an item to the next group. Cancelling the future before then takes it out."""
        loop = asyncio.get_running_loop()
        if not self._waiting:
            loop.call_soon(self._flush)
        future = loop.create_future()
        self._waiting.append((item, future))
        return future

    def _flush(self) -> None:
        """Commit the waiting items, and give each submitter its outcome."""
        group = [(item, future) for item, future in self._waiting if not future.cancelled()]
        self._waiting = []
        try:
            outcomes = self._commit([item for item, _ in group])
        except Exception as error:
            outcomes = [error] * len(group)
        for (_, future), outcome in zip(group, outcomes, strict=True):
            if isinstance(outcome, Exception):
                future.set_exception(outcome)
            else:
                future.set_result(outcome)


class Batcher(Generic[Item, Outcome]):
    """Groups items for an async `perform`: what is submitted during one batch makes up the next.

    `perform` gives an outcome for each item, or the exception that only its submitter sees.
    """

    def __init__(
        self, perform: Callable[[list[Item]], Awaitable[Sequence[Outcome | Exception]]]
    ) -> None:
        self._perform = perform
        self._waiting: deque[tuple[Item, int, asyncio.Future[Outcome]]] = deque()
        self._worker: asyncio.Task[None] | None = None

    def submit(self, item: Item, weight: int) -> asyncio.Future[Outcome]:
        """Queue an item of `weight` bytes. It is performed even if the future is cancelled."""
        loop = asyncio.get_running_loop()
        future = loop.create_future()
        self._waiting.append((item, weight, future))
        if self._worker is None:
            self._worker = loop.create_task(self._work())
        return future

    async def _work(self) -> None:
        """Perform one batch after another, until nothing waits."""
        while self._waiting:
            batch, bytes_left = [], _BATCH_BYTES
            while self._waiting and bytes_left > 0:
                item, weight, future = self._waiting.popleft()
                batch.append((item, future))
                bytes_left -= weight
            try:
                outcomes = await self._perform([item for item, _ in batch])
            except Exception as error:
                outcomes = [error] * len(batch)
            for (_, future), outcome in zip(batch, outcomes, strict=True):
                if future.cancelled():
                    continue
                if isinstance(outcome, Exception):
                    future.set_exception(outcome)
                else:
                    future.set_result(outcome)
        self._worker = None
