"""Our links to Nostr relays, and doing one thing at several of them."""

import asyncio
import random
import secrets
import time
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from contextlib import suppress
from typing import Any, TypeVar

import aiohttp
import msgspec

from recado import limits
from recado.errors import RelayError
from recado.protocol.nostr import Key
from recado.transport.http import RelayHttp
from recado.transport.nostr import candidates
from recado.transport.nostr.errors import none_works, unreachable
from recado.transport.nostr.link import NostrLink
from recado.transport.relay_errors import connecting

T = TypeVar("T")
Work = Callable[[NostrLink], Awaitable[T]]

_LINGER = 1  # seconds that closing gives to copies which are still on their way
_SLOWEST_COPY = 64 * limits.KIB  # in each CALL_TIMEOUT, once another relay has the envelope
_LARGE_EVENT = 60_000  # characters
_INFORMATION_BYTES = 64 * limits.KIB


class _Limitation(msgspec.Struct):
    max_message_length: float = _LARGE_EVENT
    max_content_length: float = _LARGE_EVENT


class _Information(msgspec.Struct):
    """The part of a relay's NIP-11 document that we obey."""

    limitation: _Limitation = msgspec.field(default_factory=_Limitation)


class NostrPool:
    """At most one link to each relay, made when it is needed, with a pause after a failure."""

    def __init__(self, http: RelayHttp) -> None:
        self.logins: dict[str, Key] = {}  # for our own relays; the others get a key of no meaning
        self.takes_large: dict[str, bool] = {}  # whether events may pass 4,000 characters
        self._http = http
        self._links: dict[str, NostrLink] = {}
        self._dialling: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._dialled_at: dict[str, float] = {}
        self._failures = Counter[str]()  # in a row
        self._resting: dict[str, tuple[float, RelayError]] = {}  # until when, and why
        self._hurried_for = -1
        self._backlog = Counter[str]()  # bytes
        self._tasks: set[asyncio.Task[Any]] = set()
        self._writing: set[asyncio.Task[Any]] = set()

    def is_up(self, url: str) -> bool:
        link = self._links.get(url)
        return link is not None and not link.failure and self.logins.get(url, link.key) is link.key

    def hurry(self, request: int) -> None:
        """Cut every pause short, once for each number of a request that someone waits for."""
        if request != self._hurried_for:
            self._hurried_for = request
            self._resting.clear()

    async def link(self, url: str) -> NostrLink:
        """Return a working link to the relay, connecting if need be."""
        candidates.require_allowed()
        async with self._dialling[url]:
            if not self.is_up(url):
                await self._dial(url)
            return self._links[url]

    async def first(
        self, urls: Iterable[str], work: Work[T], size: int = 0, patience: float = 0
    ) -> T:
        """Do `work` at each relay, and return as soon as one has done it. The others go on.

        `size` is how many bytes it writes. A relay that lags too far behind is left out, or new
        mail would wait there behind old copies. The others are waited for `patience` seconds.
        """
        start = self.finish_before_closing if size else self.start
        pending = {start(self._at(url, work, size)) for url in urls}
        failures: list[RelayError] = []
        while pending:
            done, pending = await asyncio.wait(pending, return_when=asyncio.FIRST_COMPLETED)
            for outcome in (task.result() for task in done):
                if not isinstance(outcome, RelayError):
                    for task in pending:
                        _cancel_after(limits.CALL_TIMEOUT * (1 + size / _SLOWEST_COPY), task)
                    if pending and patience:
                        await asyncio.wait(pending, timeout=patience)
                    return outcome
                failures.append(outcome)
        raise none_works(sorted(failures, key=lambda failure: failure.message))

    async def gather(
        self, urls: Iterable[str], work: Work[list[T]], patience: float = limits.CONNECT_TIMEOUT
    ) -> list[T]:
        """Ask each relay, and return all that they find.

        After the first answer the others have `patience` seconds, or one if it found something.
        """
        pending = {self.start(self._at(url, work, 0)) for url in urls}
        found: list[T] = []
        failures: list[RelayError] = []
        deadline: float | None = None
        while pending and (deadline is None or time.monotonic() < deadline):
            done, pending = await asyncio.wait(
                pending,
                timeout=None if deadline is None else deadline - time.monotonic(),
                return_when=asyncio.FIRST_COMPLETED,
            )
            for outcome in (task.result() for task in done):
                if isinstance(outcome, RelayError):
                    failures.append(outcome)
                    continue
                found += outcome
                ends = time.monotonic() + (1 if outcome else patience)
                deadline = min(ends, deadline or ends)
        if deadline is None:
            raise none_works(sorted(failures, key=lambda failure: failure.message))
        return found

    def start(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        """Run something until it ends or the pool closes."""
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    def finish_before_closing(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        """Run a write that closing gives a moment to, since the quickest relay may have lied."""
        task = self.start(work)
        self._writing.add(task)
        task.add_done_callback(self._writing.discard)
        return task

    async def ask_limits(self, url: str) -> None:
        """Read a relay's NIP-11 document, once. Without one, large events are worth a try."""
        if url in self.takes_large:
            return
        stated = _Limitation()
        with suppress(aiohttp.ClientError, OSError, ValueError, RecursionError):
            async with (
                asyncio.timeout(limits.CONNECT_TIMEOUT),
                self._http.get(
                    url.replace("ws", "http", 1),
                    headers={"Accept": "application/nostr+json", "Accept-Encoding": "identity"},
                    auto_decompress=False,
                ) as response,
            ):
                body = b""
                while more := await response.content.read(_INFORMATION_BYTES - len(body)):
                    body += more
                stated = msgspec.json.decode(body, type=_Information).limitation
        most = min(stated.max_message_length, stated.max_content_length)
        self.takes_large.setdefault(url, most >= _LARGE_EVENT or most <= 0)

    async def close(self) -> None:
        try:
            if self._writing:
                await asyncio.wait(self._writing, timeout=_LINGER)
        finally:
            for task in self._tasks:
                task.cancel()
            await asyncio.gather(*self._tasks, return_exceptions=True)
            await asyncio.gather(*(link.close() for link in self._links.values()))

    async def _at(self, url: str, work: Work[T], size: int) -> T | RelayError:
        if size and self._backlog[url] + size > limits.NOSTR_BACKLOG_BYTES:
            return unreachable(url, "it is too slow")
        self._backlog[url] += size
        try:
            return await work(await self.link(url))
        except RelayError as error:
            return error
        finally:
            self._backlog[url] -= size

    async def _dial(self, url: str) -> None:
        if old := self._links.pop(url, None):
            # One that served for a while has only gone stale. The first failure costs no pause.
            has_served = (
                old.has_answered and time.monotonic() - self._dialled_at[url] > limits.HEARTBEAT
            )
            self._failures[url] = 0 if has_served else self._failures[url]
            if old.failure:
                self._note_failure(url, old.failure)
            await old.close()
        until, why = self._resting.get(url, (0.0, None))
        if why and until > time.monotonic():
            why.retry_after = until - time.monotonic()
            raise why.with_traceback(None)
        try:
            async with connecting(url, unreachable):
                socket = await self._http.ws_connect(
                    url,
                    heartbeat=2 * limits.HEARTBEAT,
                    max_msg_size=limits.NOSTR_FRAME_BYTES,
                    autoping=False,  # the link answers, so that a flood of pings is throttled too
                )
        except RelayError as error:
            self._failures[url] = max(self._failures[url], 1)
            self._note_failure(url, error)
            raise
        key = self.logins.get(url) or Key("guest", secrets.token_bytes(32))
        self._links[url], self._dialled_at[url] = NostrLink(url, socket, key), time.monotonic()

    def _note_failure(self, url: str, error: RelayError) -> None:
        self._failures[url] += 1
        if self._failures[url] > 1:
            pause = min(2.0 ** min(self._failures[url] - 3, 10), limits.NOSTR_RETRY_CEILING)
            error.retry_after = pause * random.uniform(0.5, 1)
            self._resting[url] = time.monotonic() + error.retry_after, error


def _cancel_after(seconds: float, task: asyncio.Task[Any]) -> None:
    timer = asyncio.get_running_loop().call_later(seconds, task.cancel)
    task.add_done_callback(lambda _: timer.cancel())
