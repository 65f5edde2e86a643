"""Fitting what is under way to a link's speed, so that short mail never waits long behind it."""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator, Callable, Coroutine
from typing import Any, TypeVar

from recado import limits
from recado.util.memory import reuse_large_blocks

T = TypeVar("T")

_SMALLEST = 2 * limits.SMALLEST_CHUNK_BYTES
_GROWTH = 4  # in one round trip
_WINDOWS_IN_A_UNIT = 3  # since the link stands still for a round trip after each unit


class Window:
    """How many bytes may be under way in one direction: a round trip's worth, and a short queue."""

    def __init__(self) -> None:
        self.size = limits.FIRST_WINDOW_BYTES
        self.rate = float(limits.SLOW_RATE)  # bytes a second, as last seen

    @property
    def chunk(self) -> int:
        """The size of a part of something large. Several are under way at a time."""
        return max(self.size // limits.CHUNKS_AT_ONCE, limits.SMALLEST_CHUNK_BYTES)

    @property
    def unit(self) -> int:
        """The size of a batch or a page. One is under way at a time."""
        return _WINDOWS_IN_A_UNIT * self.size

    def on_answer(self, crossed: int, seconds: float, round_trip: float) -> None:
        """Learn from a call during which so many bytes crossed, on a link with that round trip."""
        if crossed < limits.SMALLEST_CHUNK_BYTES:
            return
        self.rate = crossed / max(seconds, 0.001)
        fitting = int(self.rate * (round_trip + limits.LINK_QUEUE))
        if seconds < round_trip + limits.LINK_QUEUE:  # the link may not have been full
            fitting = max(min(fitting, _GROWTH * crossed), self.size)
        self.size = min(max(fitting, _SMALLEST), limits.CHUNKS_AT_ONCE * limits.CHUNK_BYTES)

    def on_loss(self) -> None:
        """A connection ended with much under way. It may be slower than we took it for."""
        self.size, self.rate = _SMALLEST, max(min(self.rate, limits.SLOW_RATE) / 2, limits.KIB)


async def in_chunks(
    move: Callable[[int, int], Coroutine[Any, Any, T]],
    start: int,
    end: int,
    window: Window,
    smallest: int = 0,
) -> AsyncGenerator[tuple[int, int, T], None]:
    """Call `move` with each offset and length, keeping the window full. Gives each outcome too."""
    reuse_large_blocks()
    under_way: deque[tuple[int, int, asyncio.Task[T]]] = deque()
    try:
        while start < end or under_way:
            length = min(max(window.chunk, smallest), end - start)
            if length and not (under_way and start + length - under_way[0][0] > window.size):
                under_way.append((start, length, asyncio.create_task(move(start, length))))
                start += length
            else:
                offset, length, task = under_way.popleft()
                yield offset, length, await task
    finally:
        for *_, task in under_way:
            task.cancel()
        await asyncio.gather(*(task for *_, task in under_way), return_exceptions=True)
