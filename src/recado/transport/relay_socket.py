"""Calls over one WebSocket to a relay. It is given up when it makes no progress, however slow."""

import asyncio
import itertools
import math
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import aiohttp
import msgspec

from recado import limits
from recado.errors import Malformed, RelayError
from recado.protocol import frames, wire
from recado.transport.relay_errors import refusal, unintelligible, unreachable
from recado.transport.tap import tap
from recado.transport.window import Window
from recado.util.tasks import tick

_SLOWDOWN = 4  # how many times slower than last seen a link may be, while it takes one frame
_SLOWEST = limits.SLOW_RATE / _SLOWDOWN  # bytes a second
_CLOGGED = 1  # seconds more than a round trip for which a call has waited


class _Call(NamedTuple):
    reply: asyncio.Future[frames.Reply | None]  # None if the connection ended
    size: int
    made_at: float
    bytes_up: int  # the socket's counts at that time
    bytes_down: int


class RelaySocket:
    """A refusal raises RelayError. When the connection drops or stalls, every call fails."""

    def __init__(
        self, url: str, socket: aiohttp.ClientWebSocketResponse, up: Window, down: Window
    ) -> None:
        self.url = url
        self.up, self.down = up, down
        self.failure: RelayError | None = None
        self.pushed: frames.FittedMail | None = None
        self.on_news: Callable[[], None] = lambda: None  # mail was pushed, or the link dropped
        self._socket = socket
        self._refs = itertools.count(1)
        self._calls: dict[int, _Call] = {}  # oldest first
        self._outgoing: deque[bytes] = deque()
        self._round_trip = math.inf
        self._bytes_up = self._bytes_down = 0  # of answered calls, and of whole frames
        self._unframed = 0  # bytes of a frame that is still arriving
        self._heard_at = self._answered_at = time.monotonic()
        self._stepped_at, self._since_step = -math.inf, 0
        self._abort = tap(socket, self._on_bytes)
        self._pinging: asyncio.Task[None] | None = None
        self._tasks = [asyncio.create_task(self._read()), asyncio.create_task(self._watch())]

    @property
    def is_receiving(self) -> bool:
        """Whether bytes are coming at a rate that is worth waiting for."""
        return time.monotonic() - self._stepped_at < limits.TRANSFER_STALL and not self.failure

    @property
    def is_clogged(self) -> bool:
        """Whether a new call would wait long, behind something that could not be cut up."""
        oldest = next(iter(self._calls.values()), None)
        if oldest is None:
            return False
        has_waited = time.monotonic() - oldest.made_at > self._round_trip + _CLOGGED
        return has_waited or any(self.would_clog(call.size) for call in self._calls.values())

    def would_clog(self, size: int) -> bool:
        return size > self.up.unit + self.up.size

    async def close(self) -> None:
        """Fail the calls under way, and hang up. Nothing depends on the relay's answer to that."""
        self._fail(unreachable(self.url, "the connection was closed"))
        for task in self._tasks:
            task.cancel()
        await self._socket.close()

    def _on_bytes(self, count: int) -> None:
        """Note bytes as they come, before they make up a frame."""
        self._heard_at = time.monotonic()
        self._unframed = min(self._unframed + count, limits.FRAME_BYTES)
        self._since_step += count
        if self._since_step >= limits.SMALLEST_CHUNK_BYTES:
            self._stepped_at, self._since_step = self._heard_at, 0

    async def _call(self, request: frames.Request) -> frames.Reply:
        """Send a request and wait for its reply."""
        if self.failure:
            raise self.failure.with_traceback(None)
        operation = wire.encode(request)
        future: asyncio.Future[frames.Reply | None] = asyncio.get_running_loop().create_future()
        self._calls[request.ref] = _Call(
            future, len(operation), time.monotonic(), self._bytes_up, self._bytes_down
        )
        try:
            await self._send(operation)
            reply = await future
        finally:
            self._calls.pop(request.ref, None)
        if reply is None:
            raise self._fail(unreachable(self.url, "the connection was lost"))
        if isinstance(reply, frames.Refused):
            raise refusal(self.url, reply)
        return reply

    async def _send(self, operation: bytes) -> None:
        """Queue an operation, and send all that is queued in as few frames as fit the link.

        Calls that are made side by side share a frame, and so the relay's commit.
        """
        self._outgoing.append(operation)
        if len(self._calls) > 2:  # one is often the receiver's, which is no sign of more to come
            await asyncio.sleep(0)
        while self._outgoing and not self.failure:
            frame, bytes_left = list[msgspec.Raw](), self.up.chunk
            while self._outgoing and len(frame) < limits.FRAME_OPERATIONS:
                bytes_left -= len(self._outgoing[0])
                if bytes_left < 0 and frame:
                    break
                frame.append(msgspec.Raw(self._outgoing.popleft()))
            try:
                await self._socket.send_bytes(wire.encode(frame))
            except (OSError, aiohttp.ClientError):
                self._fail(unreachable(self.url, "the connection was lost"))

    async def _read(self) -> None:
        """Route the relay's replies until the connection ends, and then fail the link."""
        try:
            async for frame in self._socket:
                if frame.type is not aiohttp.WSMsgType.BINARY:
                    break
                self._bytes_down += len(frame.data)
                self._unframed = 0
                for reply in frames.read_replies(frame.data):
                    self._route(reply)
        except Malformed:
            self._fail(unintelligible(self.url))
        except (OSError, aiohttp.ClientError):  # of a pong
            pass
        finally:
            self._fail(unreachable(self.url, "the connection was lost"))

    def _route(self, reply: frames.Reply) -> None:
        """Hand a reply to its call, or take it as pushed mail or as the end of the link."""
        if call := self._calls.pop(reply.ref, None):
            self._learn_from(call)
            if not call.reply.done():
                call.reply.set_result(reply)
        elif reply.ref == frames.UNASKED and isinstance(reply, frames.FittedMail):
            if self.pushed is None:
                self._answered_at = time.monotonic()  # the calls have been waiting behind it
            self.pushed = reply
            self.on_news()
        elif reply.ref == frames.UNASKED and isinstance(reply, frames.Refused):
            self._fail(refusal(self.url, reply))

    def _learn_from(self, call: _Call) -> None:
        self._answered_at = time.monotonic()
        seconds = self._answered_at - call.made_at
        self._round_trip = min(self._round_trip, seconds)
        self._bytes_up += call.size
        self.up.on_answer(self._bytes_up - call.bytes_up, seconds, self._round_trip)
        self.down.on_answer(self._bytes_down - call.bytes_down, seconds, self._round_trip)

    async def _watch(self) -> None:
        """Ping, even while much is arriving, or the relay takes us for gone. Fail on a stall."""
        for beat in itertools.count(1):
            await tick(limits.HEARTBEAT / 3)
            if self._has_stalled():
                self._fail(unreachable(self.url, "it stopped answering"))
            if self.failure:
                return
            if beat % 3 == 0 and (self._pinging is None or self._pinging.done()):
                self._pinging = asyncio.create_task(self._ping())  # it may wait for the link

    async def _ping(self) -> None:
        with suppress(OSError, aiohttp.ClientError):
            await self._socket.ping()

    def _has_stalled(self) -> bool:
        """Whether the relay is silent, or sends anything but answers.

        Nothing shows how far a frame of ours has got, so that has the time that the link needs.
        """
        now, calls = time.monotonic(), list(self._calls.values())
        if not calls:
            return now - self._heard_at > 1.5 * limits.HEARTBEAT
        sending = _SLOWDOWN * max(call.size for call in calls) / self.up.rate
        is_silent = now - self._heard_at > 1.5 * limits.HEARTBEAT + sending
        waited = now - max(self._answered_at, calls[0].made_at)
        return is_silent or waited > limits.CALL_TIMEOUT + sending + self._unframed / _SLOWEST

    def _fail(self, error: RelayError) -> RelayError:
        """Mark the link as failed and wake its callers. Returns the first failure, which stands."""
        if self.failure is None:
            self.failure = error
            if sum(call.size for call in self._calls.values()) > self.up.chunk:
                self.up.on_loss()
            if self._unframed > self.down.chunk:
                self.down.on_loss()
            for call in self._calls.values():
                if not call.reply.done():
                    call.reply.set_result(None)
            self._abort()  # which ends the wait of whoever is writing to a full buffer
            self.on_news()
        return self.failure
