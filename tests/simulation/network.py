"""WebSockets that are slow, cut or partitioned, in the place of aiohttp's."""

import asyncio
from contextlib import asynccontextmanager
from contextvars import Context
from types import SimpleNamespace

from aiohttp import WSMessage, WSMsgType

from recado import limits
from recado.protocol import frames
from simulation.loop import PROCESS

_SILENCE = 1.5 * limits.HEARTBEAT  # after which an end gives the other up
_PING, _PONG = ["ping"], ["pong"]


class Socket:
    """One end. As over TCP, frames come in order until the connection ends."""

    def __init__(self, process, chance):
        self._process, self._chance = process, chance
        self._frames = asyncio.Queue()
        self._is_open, self._last_arrival = True, 0.0
        self._on_bytes = None
        process.sockets.append(self)

    def tap(self, on_bytes):
        self._on_bytes = on_bytes
        return self.hang_up

    def __aiter__(self):
        return self

    async def __anext__(self):
        if (data := await self._frames.get()) is None:
            raise StopAsyncIteration
        return WSMessage(WSMsgType.TEXT if isinstance(data, str) else WSMsgType.BINARY, data, None)

    async def send_bytes(self, data):
        self.send(data)

    send_str = send_bytes

    async def ping(self):
        self.send(_PING)

    def send(self, data):
        if not self._is_open:
            raise ConnectionResetError
        self._carry(data)

    async def close(self):
        self.hang_up()

    def hang_up(self, *, silently=False):
        if self._is_open:
            self._hear(None)
            self._carry(None, _SILENCE * silently)

    def reset(self):
        """What is on its way, in either direction, is lost."""
        self._hear(None)
        self.other._hear(None)

    def _carry(self, data, delay=0.0):
        loop = asyncio.get_running_loop()
        partition = max(end._process.machine.cut_off_until for end in (self, self.other))
        if partition > loop.time() + _SILENCE:
            loop.call_later(_SILENCE, self.reset, context=Context())
        leaves = max(loop.time() + delay, partition, self._last_arrival)
        self._last_arrival = leaves + self._chance.choice([0.001, 0.002, 0.01, 0.01, 0.03, 0.3])
        loop.call_at(self._last_arrival, self.other._hear, data, context=Context())

    def _hear(self, data):
        if self._is_open and data and self._on_bytes:
            self._on_bytes(len(data))
        if self._is_open and data is _PING:
            self._carry(_PONG)
        elif self._is_open and data is not _PONG:
            self._is_open = data is not None
            self._frames.put_nowait(data)


class Session:
    """What `aiohttp.ClientSession` gives a process."""

    def __init__(self, world):
        self._world, self._chance = world, world.chance

    async def ws_connect(self, url, **_):
        process, relay = PROCESS.get(), await self._reach(url.removesuffix(frames.PATH))
        ours, theirs = Socket(process, self._chance), Socket(relay.processes[0], self._chance)
        ours.other, theirs.other = theirs, ours
        relay.accept(theirs)
        return ours

    @asynccontextmanager
    async def get(self, url, **_):
        """Only a Nostr relay's NIP-11 document is ever fetched."""
        relay, body = await self._reach(url.replace("http", "ws", 1)), asyncio.StreamReader()
        body.feed_data(relay.information.encode())
        body.feed_eof()
        yield SimpleNamespace(content=body)

    async def close(self):
        pass

    async def _reach(self, url):
        if url not in self._world.relays:
            self._world.fail(f"a stranger's relay: {url} was dialled")
            raise ConnectionRefusedError
        process, relay = PROCESS.get(), self._world.relays[url]
        partition = max(process.machine.cut_off_until, relay.cut_off_until)
        await asyncio.sleep(max(partition - asyncio.get_running_loop().time(), 0.005))
        if process.is_dead or not relay.is_up:
            raise ConnectionRefusedError
        return relay
