"""Friends' A2A calls that are under way, each with the results that have yet to be read."""

import asyncio
import logging
from collections import deque
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress

from recado.a2a import limits
from recado.a2a.errors import A2aError, Code, Json, error
from recado.a2a.wire import Answer, size_of
from recado.errors import whereabouts

log = logging.getLogger(__name__)


class OpenCall:
    """Reads the agent's results as they come, so that the agent need not wait for a slow link."""

    def __init__(self, results: AsyncGenerator[Json], *, is_long: bool) -> None:
        self.is_long = is_long
        self._unread: deque[tuple[Json, int]] = deque()  # each with its size
        self._unread_bytes = 0
        self._error: Json | None = None
        self._has_begun = self._has_ended = self._is_abandoned = False
        self._has_news, self._has_room = asyncio.Event(), asyncio.Event()
        self.work = asyncio.create_task(self._collect(results))

    async def read(self, wait: float) -> Answer:
        """Take as many results as fit in one message. Waits up to `wait` for the first."""
        if not (self._unread or self._has_ended):
            self._has_news.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout(wait):
                    await self._has_news.wait()
        taken, room = [], limits.JSON_BYTES
        while self._unread and self._unread[0][1] <= room:
            result, size = self._unread.popleft()
            taken.append(result)
            room -= size
            self._unread_bytes -= size
        self._has_room.set()
        # An error may be as large as a result, so it is given a message of its own.
        is_over = self._has_ended and not self._unread and not (taken and self._error)
        return Answer(taken, self._error if is_over else None, is_over)

    def abandon(self) -> None:
        """Stop, though not before a message's first result: that says whose the new task is."""
        self._is_abandoned = True
        if self._has_begun or not self.is_long:
            self.work.cancel()

    async def _collect(self, results: AsyncGenerator[Json]) -> None:
        try:
            async with aclosing(results):
                async for result in results:
                    if self._is_abandoned:
                        break
                    await self._keep(result)
        except A2aError as failure:
            self._error = _sendable(failure)
        except asyncio.CancelledError:
            self._error = _forgotten().body
            raise
        except Exception as failure:
            log.warning("An A2A call failed with %s", whereabouts(failure))
            message = "The bridge failed. Tell the agent's owner."
            self._error = error(Code.INTERNAL_ERROR, message, "internal_error").body
        finally:
            self._has_ended = True
            self._has_news.set()

    async def _keep(self, result: Json) -> None:
        size = size_of(result)
        self._unread.append((result, size))
        self._unread_bytes += size
        self._has_begun = True
        self._has_news.set()
        while self._unread_bytes > limits.BUFFER_BYTES:
            self._has_room.clear()
            await self._has_room.wait()


class OpenCalls:
    """One friend's calls, by the ids that they gave them."""

    def __init__(self) -> None:
        self._calls: dict[str, OpenCall] = {}
        self._expiries: dict[str, asyncio.TimerHandle] = {}
        self._abandoned: set[OpenCall] = set()  # until their work ends

    def open(self, id: str, results: AsyncGenerator[Json], *, is_long: bool) -> None:
        self.close(id)
        alike = [c for c in [*self._calls.values(), *self._abandoned] if c.is_long == is_long]
        if len(alike) >= limits.OPEN_CALLS:
            message = f"You have {len(alike)} calls open at this agent. Wait for one to end."
            raise error(Code.INTERNAL_ERROR, message, "busy")
        self._calls[id] = OpenCall(results, is_long=is_long)

    async def read(self, id: str, wait: float) -> Answer:
        if id not in self._calls:
            raise _forgotten()
        if expiry := self._expiries.get(id):
            expiry.cancel()
        patience = wait + limits.LINK_PATIENCE
        self._expiries[id] = asyncio.get_running_loop().call_later(patience, self.close, id)
        answer = await self._calls[id].read(wait)
        if answer.is_over:
            self.close(id)
        return answer

    def close(self, id: str) -> None:
        if expiry := self._expiries.pop(id, None):
            expiry.cancel()
        if (call := self._calls.pop(id, None)) and not call.work.done():
            self._abandoned.add(call)
            call.work.add_done_callback(lambda _: self._abandoned.discard(call))
            call.abandon()

    async def close_all(self) -> None:
        for id in list(self._calls):
            self.close(id)
        works = [call.work for call in self._abandoned]
        for work in works:
            work.cancel()
        await asyncio.gather(*works, return_exceptions=True)


def _sendable(failure: A2aError) -> Json:
    try:
        size_of(failure.body)
    except A2aError as refusal:
        return refusal.body
    return failure.body


def _forgotten() -> A2aError:
    message = (
        "The bridge at the agent's end was restarted, or gave up waiting. "
        "The task may be going on: use SubscribeToTask or ListTasks."
    )
    return error(Code.INTERNAL_ERROR, message, "interrupted")
