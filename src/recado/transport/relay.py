"""The client's end of a relay: a method for each request, and the links to each relay."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing, suppress
from typing import Self, TypeVar, cast

import aiohttp
import msgspec

from recado import limits
from recado.errors import RelayError
from recado.protocol import frames
from recado.transport.http import CaSource, RelayHttp, direct_session
from recado.transport.nostr.pool import NostrPool
from recado.transport.relay_errors import connecting, unintelligible, unreachable
from recado.transport.relay_socket import RelaySocket
from recado.transport.window import Window, in_chunks
from recado.util.tasks import UnderWay

T = TypeVar("T")


class RelayLink(RelaySocket):
    """One connection to a relay, with a method for each request in `protocol.frames`."""

    def __init__(
        self, url: str, socket: aiohttp.ClientWebSocketResponse, up: Window, down: Window
    ) -> None:
        super().__init__(url, socket, up, down)
        self._logged_in = asyncio.Event()
        # That a file's chunks must have. The first release's relay knows only whole ones.
        self._smallest_chunk: int | None = None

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
        self._logged_in.set()

    async def publish(self, card: bytes, tokens: list[bytes]) -> None:
        """Set our card and delivery tokens. The relay is given only the tokens' hashes."""
        await self._call(frames.Publish(next(self._refs), card, list(map(frames.digest, tokens))))

    async def collect(self, done: list[int]) -> frames.FittedMail:
        """Delete the envelopes in `done`, and return a page of the rest that fits the link."""
        reply = await self._call(frames.Collect(next(self._refs), done, self.down.unit))
        if not isinstance(reply, frames.FittedMail):
            raise unintelligible(self.url)
        return reply

    async def read(self, id: int, size: int, arrived: bytearray) -> None:
        """Add the rest of a large envelope to what has `arrived`. It stays short if it is gone."""

        async def read_part(offset: int, length: int) -> bytes:
            return await self._value(frames.Read(next(self._refs), id, offset, length), bytes)

        async with aclosing(in_chunks(read_part, len(arrived), size, self.down)) as parts:
            async for _, length, part in parts:
                if len(part) != length:
                    return
                arrived += part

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

    async def upload(
        self, file: bytes, size: int, read: Callable[[int, int], bytes]
    ) -> AsyncGenerator[int, None]:
        """Go on from what the relay has of a file, and give how much that is after each chunk.

        `read` is given an offset and a length.
        """

        async def put(offset: int, length: int) -> int:
            request = frames.Put(next(self._refs), file, size, offset, read(offset, length))
            return await self._as_owner(request, int)

        start = await put(0, 0)
        if not 0 <= start <= size:
            raise unintelligible(self.url)
        if self._smallest_chunk is None and size - start > limits.SMALLEST_CHUNK_BYTES:
            is_taken = await put(start, limits.SMALLEST_CHUNK_BYTES) != start
            self._smallest_chunk = 0 if is_taken else limits.CHUNK_BYTES
            start += limits.SMALLEST_CHUNK_BYTES if is_taken else 0
        yield start
        async with aclosing(
            in_chunks(put, start, size, self.up, self._smallest_chunk or 0)
        ) as chunks:
            async for offset, length, held in chunks:
                if held != offset + length:
                    raise unintelligible(self.url)
                yield held

    async def download(
        self, owner: bytes, file: bytes, start: int, size: int
    ) -> AsyncGenerator[bytes, None]:
        """Give a file's chunks from `start` on. It ends early at one of the wrong length."""

        async def get(offset: int, length: int) -> bytes:
            request = frames.Get(next(self._refs), owner, file, offset, length)
            return await self._value(request, bytes)

        if self._smallest_chunk is None and size - start > limits.SMALLEST_CHUNK_BYTES:
            first = await get(start, limits.SMALLEST_CHUNK_BYTES)
            if len(first) not in (
                limits.SMALLEST_CHUNK_BYTES,
                min(limits.CHUNK_BYTES, size - start),
            ):
                return
            is_as_asked = len(first) == limits.SMALLEST_CHUNK_BYTES
            self._smallest_chunk = 0 if is_as_asked else limits.CHUNK_BYTES
            start += len(first)
            yield first
        async with aclosing(
            in_chunks(get, start, size, self.down, self._smallest_chunk or 0)
        ) as chunks:
            async for _, length, chunk in chunks:
                if len(chunk) != length:
                    return
                yield chunk

    async def drop(self, file: bytes) -> None:
        await self._as_owner(frames.Drop(next(self._refs), file), type(None))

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

    async def _as_owner(self, request: frames.Request, shape: type[T]) -> T:
        """Make a call once the receiver has logged this link in. If it cannot, it says why."""
        try:
            if not self._logged_in.is_set():
                async with asyncio.timeout(limits.CONNECT_TIMEOUT):
                    await self._logged_in.wait()
            return await self._value(request, shape)
        except TimeoutError:
            pass
        except RelayError as error:
            if error.code != "not_logged_in":
                raise
        raise unreachable(self.url, "we are not logged in at the moment")

    async def _value(self, request: frames.Request, shape: type[T]) -> T:
        """Make a call, and return its value, which must be a `shape`."""
        reply = await self._call(request)
        if isinstance(reply, frames.Done):
            with suppress(msgspec.ValidationError):
                return msgspec.convert(reply.value, shape, builtin_types=(bytes,))
        raise unintelligible(self.url)


class Relays:
    """The links to relays, each made when it is first needed.

    `nostr` has the links to Nostr's relays, and `direct` is the session for friends' listeners.
    """

    def __init__(self, ca: CaSource) -> None:
        self.sending = UnderWay()  # what is large, and would have to start over if we left now
        self._links: dict[tuple[str, bool], RelayLink] = {}  # by URL, and whether it is the spare
        self._dialling: defaultdict[tuple[str, bool], asyncio.Lock] = defaultdict(asyncio.Lock)
        self._windows = defaultdict[str, tuple[Window, Window]](lambda: (Window(), Window()))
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
        link = self._links.get((url or "", False))
        return link is not None and not link.failure

    def batch_bytes(self, url: str) -> int:
        """How large a batch fits the link to this relay."""
        up, _ = self._windows[url]
        return min(up.unit, limits.BATCH_BYTES)

    async def link(self, url: str, *, is_spare: bool = False) -> RelayLink:
        """Return a working link to the relay, connecting if need be."""
        key = url, is_spare
        link = self._links.get(key)
        if link and not link.failure:
            return link
        async with connecting(url, unreachable), self._dialling[key]:
            return await self._dial(key)

    async def link_for_deposit(self, url: str, size: int) -> RelayLink:
        """The usual link, or a spare one if this would hold up other mail there, or be held up."""
        link = await self.link(url)
        if link.would_clog(size) or link.is_clogged:
            with suppress(RelayError):  # as when the relay allows us no more connections
                return await self.link(url, is_spare=True)
        return link

    async def _dial(self, key: tuple[str, bool]) -> RelayLink:
        """Connect, unless another caller did so while we waited for the lock."""
        if link := self._links.get(key):
            if not link.failure:
                return link
            await link.close()
        url, _ = key
        socket = await self.http.ws_connect(url + frames.PATH, max_msg_size=limits.FRAME_BYTES)
        self._links[key] = RelayLink(url, socket, *self._windows[url])
        return self._links[key]
