"""Many callers, one query."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from typing import Generic, TypeVar

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

_ROOM = 16 * 1024 * 1024  # bytes of the items, or of their outcomes, in one batch


class Batcher(Generic[Item, Outcome]):
    """One batch is under way at a time, and what is submitted meanwhile makes up the next.

    `perform` gives an outcome for each item, or the exception that only its submitter sees.
    """

    def __init__(
        self, perform: Callable[[list[Item]], Awaitable[Sequence[Outcome | Exception]]]
    ) -> None:
        self._perform = perform
        self._waiting: deque[tuple[Item, int, asyncio.Future[Outcome]]] = deque()
        self._worker: asyncio.Task[None] | None = None

    def submit(self, item: Item, weight: int) -> asyncio.Future[Outcome]:
        loop = asyncio.get_running_loop()
        self._waiting.append((item, weight, future := loop.create_future()))
        if self._worker is None:
            self._worker = loop.create_task(self._work())
        return future

    async def _work(self) -> None:
        while self._waiting:
            batch, room = [], _ROOM
            while self._waiting and room > 0:
                batch.append(entry := self._waiting.popleft())
                room -= entry[1]
            try:
                outcomes = await self._perform([item for item, _, _ in batch])
            except Exception as error:
                outcomes = [error] * len(batch)
            for (_, _, future), outcome in zip(batch, outcomes, strict=True):
                if future.cancelled():
                    continue
                if isinstance(outcome, Exception):
                    future.set_exception(outcome)
                else:
                    future.set_result(outcome)
        self._worker = None
