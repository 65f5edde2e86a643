"""The client's end of a relay's WebSocket."""

import asyncio
import itertools
from collections import defaultdict, deque
from collections.abc import Callable
from contextlib import suppress
from typing import Self, TypeVar, cast

import aiohttp
import msgspec

from recado import limits
from recado.errors import Malformed, RelayError
from recado.protocol import frames, wire
from recado.transport.http import CaSource, RelayHttp, direct_session
from recado.transport.nostr.pool import NostrPool
from recado.transport.relay_errors import connecting, refusal, unintelligible, unreachable

T = TypeVar("T")
Page = list[tuple[int, bytes]]


class RelayLink:
    """One connection to a relay, with a method for each request in `protocol.frames`.

    A refusal raises RelayError. When the connection drops, every call fails and a new link takes
    its place.
    """

    def __init__(self, url: str, socket: aiohttp.ClientWebSocketResponse) -> None:
        self.url = url
        self.failure: RelayError | None = None
        self.pushed: Page = []
        self.on_news: Callable[[], None] = lambda: None  # mail was pushed, or the link dropped
        self._socket = socket
        self._refs = itertools.count(1)
        self._calls: dict[int, asyncio.Future[frames.Reply | None]] = {}
        self._outgoing: deque[bytes] = deque()
        self._reader = asyncio.create_task(self._read())

    async def register(
        self, card: bytes, prove: Callable[[bytes], bytes], secret: str | None = None
    ) -> bytes:
        """Answer a challenge with `prove`, and return the mailbox's new bearer token."""
        challenge = await self._value(frames.Challenge(next(self._refs)), bytes)
        admission = frames.admission(secret, challenge, card) if secret else None
        request = frames.Register(next(self._refs), card, prove(challenge), admission)
        return await self._value(request, bytes)

    async def log_in(self, fingerprint: bytes, bearer: bytes) -> None:
        await self._call(frames.Login(next(self._refs), fingerprint, bearer))

    async def publish(self, card: bytes, tokens: list[bytes]) -> None:
        """Set our card and delivery tokens. The relay is given only the tokens' hashes."""
        await self._call(frames.Publish(next(self._refs), card, list(map(frames.digest, tokens))))

    async def collect(self, done: list[int]) -> Page:
        """Delete the envelopes in `done`, and return the oldest page of the rest."""
        reply = await self._call(frames.Collect(next(self._refs), done))
        if not isinstance(reply, frames.Mail):
            raise unintelligible(self.url)
        return reply.envelopes

    async def look_up(self, prefix: int) -> list[bytes]:
        """Return the cards for a quote's prefix. The caller must verify them."""
        cards = await self._value(frames.Lookup(next(self._refs), prefix), list[bytes])
        return cards[: limits.LOOKUP_CARDS]

    async def deposit(self, to: bytes, token: bytes | None, envelope: bytes) -> None:
        await self._call(frames.Deposit(next(self._refs), to, token, envelope))

    async def holds(self, to: bytes, digest: bytes) -> bool:
        return await self._value(frames.Holds(next(self._refs), to, digest), bool)

    async def remind(self, to: bytes, card: bytes) -> None:
        await self._call(frames.Remind(next(self._refs), to, card))

    async def pin(self, slot: int, step: int, body: bytes) -> bool:
        return await self._value(frames.Pin(next(self._refs), slot, step, body), bool)

    async def peek(self, slot: int, step: int) -> bytes | None:
        shape = cast(type[bytes | None], bytes | None)
        return await self._value(frames.Peek(next(self._refs), slot, step), shape)

    async def put(self, file: bytes, size: int, offset: int, chunk: bytes) -> int:
        return await self._value(frames.Put(next(self._refs), file, size, offset, chunk), int)

    async def get(self, owner: bytes, file: bytes, offset: int) -> bytes:
        return await self._value(frames.Get(next(self._refs), owner, file, offset), bytes)

    async def drop(self, file: bytes) -> None:
        await self._call(frames.Drop(next(self._refs), file))

    async def advertise(self, listing: bytes) -> None:
        await self._call(frames.Advertise(next(self._refs), listing))

    async def withdraw(self, listing: bytes, signature: bytes) -> None:
        await self._call(frames.Withdraw(next(self._refs), listing, signature))

    async def search(
        self, words: str, skills: list[str], wanted: bool | None, offset: int
    ) -> list[bytes]:
        """Return one page of signed listings. The caller must verify them."""
        query = frames.Search(next(self._refs), words, skills, wanted, offset)
        return (await self._value(query, list[bytes]))[: limits.SEARCH_PAGE]

    async def close(self) -> None:
        """Fail the calls under way, and close the socket without waiting long."""
        self._fail(unreachable(self.url, "the connection was closed"))
        self._reader.cancel()
        with suppress(TimeoutError):
            async with asyncio.timeout(0.5):  # `wait_for` can swallow a cancellation
                await self._socket.close()

    async def _value(self, request: frames.Request, shape: type[T]) -> T:
        """Make a call, and return its value, which must be a `shape`."""
        reply = await self._call(request)
        if isinstance(reply, frames.Done):
            with suppress(msgspec.ValidationError):
                return msgspec.convert(reply.value, shape, builtin_types=(bytes,))
        raise unintelligible(self.url)

    async def _call(self, request: frames.Request) -> frames.Reply:
        """Send a request and wait for its reply. With none in time, the whole link fails."""
        if self.failure:
            raise self.failure.with_traceback(None)
        self._calls[request.ref] = asyncio.get_running_loop().create_future()
        try:
            async with asyncio.timeout(limits.CALL_TIMEOUT):
                await self._send(wire.encode(request))
                reply = await self._calls[request.ref]
        except (OSError, aiohttp.ClientError):  # a time-out is an OSError too
            reply = None
        finally:
            del self._calls[request.ref]
        if reply is None:
            raise self._fail(unreachable(self.url, "the connection was lost"))
        if isinstance(reply, frames.Refused):
            raise refusal(self.url, reply)
        return reply

    async def _send(self, operation: bytes) -> None:
        """Queue an operation, and send all that is queued in as few frames as the limits allow.

        Calls that are made side by side share a frame, and so the relay's commit.
        """
        self._outgoing.append(operation)
        if len(self._calls) > 1:
            await asyncio.sleep(0)
        while self._outgoing:
            frame, bytes_left = list[msgspec.Raw](), limits.FRAME_BYTES - limits.KIB
            while self._outgoing and len(frame) < limits.FRAME_OPERATIONS:
                bytes_left -= len(self._outgoing[0])
                if bytes_left < 0 and frame:
                    break
                frame.append(msgspec.Raw(self._outgoing.popleft()))
            await self._socket.send_bytes(wire.encode(frame))

    async def _read(self) -> None:
        """Route the relay's replies until the connection ends, and then fail the link."""
        try:
            async for frame in self._socket:
                if frame.type is not aiohttp.WSMsgType.BINARY:
                    break
                for reply in frames.read_replies(frame.data):
                    self._route(reply)
        except Malformed:
            self._fail(unintelligible(self.url))
        finally:
            self._fail(unreachable(self.url, "the connection was lost"))

    def _route(self, reply: frames.Reply) -> None:
        """Hand a reply to its call, or take it as pushed mail or as the end of the link."""
        call = self._calls.get(reply.ref)
        if call and not call.done():
            call.set_result(reply)
        elif reply.ref == frames.UNASKED and isinstance(reply, frames.Mail):
            self.pushed = reply.envelopes
            self.on_news()
        elif reply.ref == frames.UNASKED and isinstance(reply, frames.Refused):
            self._fail(refusal(self.url, reply))

    def _fail(self, error: RelayError) -> RelayError:
        """Mark the link as failed and wake its callers. Returns the first failure, which stands."""
        if self.failure is None:
            self.failure = error
            for call in self._calls.values():
                if not call.done():
                    call.set_result(None)
            self.on_news()
        return self.failure


class Relays:
    """At most one link to each relay, made when it is first needed.

    `nostr` has the links to Nostr's relays, and `direct` is the session for friends' listeners.
    """

    def __init__(self, ca: CaSource) -> None:
        self._links: dict[str, RelayLink] = {}
        self._dialling: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self.http = RelayHttp(ca)
        self.direct = direct_session()
        self.nostr = NostrPool(self.http)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        try:
            await asyncio.gather(
                self.nostr.close(), *(each.close() for each in self._links.values())
            )
        finally:
            await self.http.close()
            await self.direct.close()

    def is_up(self, url: str | None) -> bool:
        """Say whether there is a working link to this relay now."""
        return url in self._links and not self._links[url].failure

    async def link(self, url: str) -> RelayLink:
        """Return a working link to the relay, connecting if need be."""
        link = self._links.get(url)
        if link and not link.failure:
            return link
        async with connecting(url, unreachable), self._dialling[url]:
            return await self._dial(url)

    async def _dial(self, url: str) -> RelayLink:
        """Connect, unless another caller did so while we waited for the lock."""
        if link := self._links.get(url):
            if not link.failure:
                return link
            await link.close()
        socket = await self.http.ws_connect(
            url + frames.PATH, heartbeat=limits.HEARTBEAT, max_msg_size=limits.FRAME_BYTES
        )
        self._links[url] = RelayLink(url, socket)
        return self._links[url]
