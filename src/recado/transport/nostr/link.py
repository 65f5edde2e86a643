"""One connection to one Nostr relay: NIP-01, with NIP-42's login."""

import asyncio
import itertools
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

import aiohttp
import msgspec

from recado import limits
from recado.errors import RelayError
from recado.protocol import nostr_events
from recado.protocol.nostr import Event, Filter, Key
from recado.transport.nostr.errors import refusal, unreachable
from recado.transport.nostr.pace import Pace
from recado.util.rate_limit import RateLimit

T = TypeVar("T")

_TRIES = 5  # of an event that is refused as too fast
_FRAME_UNIT = 16 * limits.KIB  # a longer frame counts as several
_BURST = 4  # seconds' worth of frames that are read without a pause
_CHALLENGE_CHARS = 1000
_LOGIN_PATIENCE = 1  # seconds
_BEHIND = limits.CALL_TIMEOUT  # for which progress on other requests excuses a missing answer
_EXPECTED = aiohttp.WSMsgType.TEXT, aiohttp.WSMsgType.PING, aiohttp.WSMsgType.PONG
_decode = msgspec.json.Decoder(list[msgspec.Raw]).decode


class _Request:
    """What waits for an OK, or for the end of a subscription's stored events."""

    def __init__(self) -> None:
        # The reason for a refusal, or None. It is cancelled if the link fails.
        self.answer: asyncio.Future[str | None] = asyncio.get_running_loop().create_future()
        self.made_at = self.progress_at = time.monotonic()


class _Subscription(_Request):
    def __init__(self, wanted: Filter, on_event: Callable[[Event], object]) -> None:
        super().__init__()
        self.wanted = wanted
        self.on_event = on_event
        self.count = 0


class NostrLink:
    """Publishes at a guest's pace, and passes on only authentic events that were asked for.

    A refusal raises RelayError. When the connection drops or stalls, every call fails.
    """

    def __init__(self, url: str, socket: aiohttp.ClientWebSocketResponse, key: Key) -> None:
        self.url = url
        self.key = key  # to log in with
        self.failure: RelayError | None = None
        self.is_logged_in = False
        self.has_answered = False
        self.on_failure: Callable[[], None] = lambda: None
        self.pace = Pace()
        self._socket = socket
        self._window = asyncio.Semaphore(limits.NOSTR_WINDOW)
        self._names = itertools.count(1)
        self._publishing: dict[str, _Request] = {}
        self._subscriptions: dict[str, _Subscription] = {}
        self._challenge: str | None = None
        self._answered: str | None = None
        self._logging_in = asyncio.Lock()
        self._reader = asyncio.create_task(self._read())

    async def publish(self, event: Event, cost: float = 1.0) -> None:
        """Return once the relay has said OK."""
        async with self._window:
            for tries_left in reversed(range(_TRIES)):
                self._require_up()
                await self.pace.wait(cost)
                was_logged_in = self.is_logged_in
                reason = await self._send_event("EVENT", event)
                if reason is None:
                    self.pace.on_taken()
                    return
                error = refusal(self.url, reason)
                if error.code == "rate_limited" and tries_left:
                    self.pace.on_refused()
                elif not (tries_left and await self._is_mended_by_login(error, was_logged_in)):
                    raise error

    async def subscribe(self, wanted: Filter, on_event: Callable[[Event], object]) -> str:
        """Pass on stored events, return the subscription's name, and go on with new ones."""
        while True:
            name, was_logged_in = str(next(self._names)), self.is_logged_in
            self._subscriptions[name] = _Subscription(wanted, on_event)
            try:
                reason = await self._ask(["REQ", name, wanted], self._subscriptions[name])
            except BaseException:
                self._subscriptions.pop(name, None)
                raise
            if reason is None:
                return name
            error = refusal(self.url, reason)
            if not await self._is_mended_by_login(error, was_logged_in):
                raise error

    async def unsubscribe(self, name: str) -> None:
        if self._subscriptions.pop(name, None) and not self.failure:
            await self._send(["CLOSE", name])

    async def query(self, wanted: Filter) -> list[Event]:
        """Return the stored events that match."""
        found: list[Event] = []
        await self.unsubscribe(await self.subscribe(wanted, found.append))
        return found

    async def log_in(self, *, again: bool = False) -> bool:
        """Answer the relay's challenge, once unless `again`. Says whether we are logged in."""
        async with self._logging_in:
            challenge = self._challenge
            if (
                challenge is not None
                and not self.is_logged_in
                and (again or challenge != self._answered)
            ):
                self._answered = challenge
                event = nostr_events.login(self.key, self.url, challenge, time.time())
                try:
                    async with asyncio.timeout(_LOGIN_PATIENCE):
                        self.is_logged_in = await self._send_event("AUTH", event) is None
                except TimeoutError:  # some never answer a login; what we ask next will tell
                    self.is_logged_in = True
        return self.is_logged_in

    async def close(self) -> None:
        """Fail the calls under way, and close the socket without waiting long."""
        self._fail(unreachable(self.url, "the connection was closed"))
        self._reader.cancel()
        with suppress(TimeoutError):
            async with asyncio.timeout(0.5):
                await self._socket.close()

    async def _is_mended_by_login(self, error: RelayError, was_logged_in: bool) -> bool:
        return error.code == "login_required" and not was_logged_in and await self.log_in()

    async def _send_event(self, verb: str, event: Event) -> str | None:
        if request := self._publishing.get(event.id):  # two callers made the very same event
            return await self._answer_to(request)
        request = self._publishing[event.id] = _Request()
        try:
            return await self._ask([verb, event], request)
        finally:
            del self._publishing[event.id]

    async def _ask(self, message: list[object], request: _Request) -> str | None:
        await self._send(message)
        return await self._answer_to(request)

    async def _answer_to(self, request: _Request) -> str | None:
        """Wait for as long as the relay makes progress. If it makes none, the whole link fails."""
        while not request.answer.done():
            left = request.progress_at + limits.NOSTR_STALL - time.monotonic()
            if left <= 0:
                raise self._fail(unreachable(self.url, "it stopped answering"))
            await asyncio.wait([request.answer], timeout=left)
        if request.answer.cancelled():
            self._require_up()
        return request.answer.result()

    async def _send(self, message: list[object]) -> None:
        self._require_up()
        try:
            async with asyncio.timeout(limits.NOSTR_STALL):
                await self._socket.send_str(msgspec.json.encode(message).decode())
        except (OSError, aiohttp.ClientError):  # a time-out is an OSError too
            raise self._fail(unreachable(self.url, "the connection was lost")) from None

    async def _read(self) -> None:
        """Route the relay's messages until the connection ends, and then fail the link."""
        throttle = RateLimit(_BURST * limits.NOSTR_FRAMES_PER_SECOND, _BURST)
        try:
            async for frame in self._socket:
                if frame.type not in _EXPECTED or self.failure:
                    return
                units = 1 + len(frame.data) // _FRAME_UNIT
                while pause := throttle.spend(None, time.monotonic(), units):
                    await asyncio.sleep(pause + 0.01)
                if frame.type is aiohttp.WSMsgType.TEXT:
                    with suppress(ValueError, RecursionError):  # we did not ask for that
                        self._route(_decode(frame.data))
                elif frame.type is aiohttp.WSMsgType.PING:
                    await self._socket.pong(frame.data)
                await asyncio.sleep(0)  # a full buffer gives frames without ever yielding
            if self._socket.close_code == aiohttp.WSCloseCode.MESSAGE_TOO_BIG:
                self._fail(refusal(self.url, ""))
        except (OSError, aiohttp.ClientError):  # of a pong
            pass
        finally:
            self._fail(unreachable(self.url, "the connection was lost"))

    def _route(self, message: list[msgspec.Raw]) -> None:
        verb, subject, *rest = message
        match _field(verb, str), rest:
            case "AUTH", _:
                self._challenge = _field(subject, str)[:_CHALLENGE_CHARS]
            case "OK", [is_taken, *reason]:
                why = _field(reason[0], str) if reason else ""
                is_there = _field(is_taken, bool) or why.startswith("duplicate:")
                self._on_ok(_field(subject, str), None if is_there else why)
            case "EVENT", [event, *_] if name := self._subscription_named(subject):
                self._on_event(self._subscriptions[name], _field(event, Event))
            case "EOSE", _ if name := self._subscription_named(subject):
                self._settle(self._subscriptions[name], None)
            case "CLOSED", [*reason] if name := self._subscription_named(subject):
                why, subscription = (
                    _field(reason[0], str) if reason else "",
                    self._subscriptions.pop(name),
                )
                if subscription.answer.done():  # whoever relies on it has to start again
                    self._fail(refusal(self.url, why))
                self._settle(subscription, why)

    def _subscription_named(self, raw: msgspec.Raw) -> str | None:
        name = _field(raw, str)
        return name if name in self._subscriptions else None

    def _on_ok(self, id: str, reason: str | None) -> None:
        if request := self._publishing.get(id):
            self._settle(request, reason)
        elif not id and reason is not None:  # some relays do not say which event they refuse
            self._fail(refusal(self.url, reason))

    def _on_event(self, subscription: _Subscription, event: Event) -> None:
        if not (subscription.wanted.matches(event) and event.is_authentic()):
            return
        subscription.on_event(event)
        subscription.count += 1
        if not subscription.answer.done():
            self._note_progress()
            subscription.progress_at = time.monotonic()
            if subscription.count >= subscription.wanted.limit:  # or it could go on for ever
                self._settle(subscription, None)

    def _settle(self, request: _Request, reason: str | None) -> None:
        if not request.answer.done():
            request.answer.set_result(reason)
            self.has_answered = True
            self._note_progress()

    def _note_progress(self) -> None:
        """Give all requests more time: on a slow link their answers wait behind this one."""
        now = time.monotonic()
        for request in (*self._publishing.values(), *self._subscriptions.values()):
            request.progress_at = max(request.progress_at, min(now, request.made_at + _BEHIND))

    def _require_up(self) -> None:
        if self.failure:
            raise self.failure.with_traceback(None)

    def _fail(self, error: RelayError) -> RelayError:
        """Mark the link as failed and wake its callers. Returns the first failure, which stands."""
        if self.failure is None:
            self.failure = error
            for request in (*self._publishing.values(), *self._subscriptions.values()):
                request.answer.cancel()
            self.on_failure()
        return self.failure


def _field(raw: msgspec.Raw, shape: type[T]) -> T:
    return msgspec.json.decode(raw, type=shape)
