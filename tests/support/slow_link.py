"""One person's access link: a TCP proxy on loopback with a rate each way and a round-trip time.

    with SlowLink(relay.url, up=256 * KBIT, down=MBIT, round_trip=0.1) as link:
        ada = Person(home, "ada", link.url)

Friends deposit at the URL on a person's card, so they come through the same proxy. To leave them
at full speed, `exempt` their process, or slow the link down only once they have finished.
"""

import asyncio
import socket
import struct
import threading
import time
from contextlib import suppress
from functools import partial

import psutil
from yarl import URL

KBIT, MBIT = 1000 / 8, 1_000_000 / 8  # rates are in bytes a second

_HOST = "127.0.0.1"
_SOCKET_BUFFER = 16 * 1024
_SEGMENT = 1400  # with loopback's own 64 KiB, a sender's kernel would take megabytes at once
_TURN = 0.01  # seconds of the link that one connection gets before the next
_LEAD = 0.03  # a turn is booked so early, so that a late timer leaves the link no gap


class SlowLink:
    """Runs in a thread of its own, for the length of a `with` block.

    `up` is towards `target`, and a rate of None is no limit. The rates and `round_trip` may be
    set at any time. A new connection first waits for `handshakes` round trips: TCP needs one.
    `bytes_up`, `bytes_down` and `connections` count what has crossed, and may be set back to 0.
    """

    def __init__(self, target, *, up=None, down=None, round_trip=0.0, handshakes=1):
        self.up, self.down, self.round_trip, self.handshakes = up, down, round_trip, handshakes
        self.bytes_up = self.bytes_down = self.connections = 0
        self._target = URL(target)
        assert self._target.host in (_HOST, "localhost"), "it stands only before a local server"
        self._exempt, self._open = [], set()
        self._free_at = {"up": 0.0, "down": 0.0}
        self._audible = asyncio.Event()
        self._audible.set()

    def __enter__(self):
        self._listener = _narrow_socket()
        self._listener.bind((_HOST, 0))
        self._listener.listen(512)
        self.port = self._listener.getsockname()[1]
        self.url = str(self._target.with_port(self.port))
        self._loop = asyncio.SelectorEventLoop()
        self._accepting = self._loop.create_task(self._accept())
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._run(self._stop())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
        self._listener.close()

    def exempt(self, pid):
        """Let that process's new connections go round the link: not slowed, counted or cut."""
        self._exempt.append(psutil.Process(pid))

    def cut(self):
        """Reset every connection, and lose what is on its way. New ones work."""
        self._run(self._end(each for each in self._open if not each.is_exempt))

    def silence(self):
        """Pass nothing and close nothing, on old connections and new, until `resume`."""
        self._run(self._call(self._audible.clear))

    def resume(self):
        """End a silence. What was held up arrives, as TCP would send it again."""
        self._run(self._call(self._audible.set))

    def strand(self):
        """Silence the open connections for good, as a router does that forgets them."""

        def forget():
            for connection in self._open:
                connection.audible = asyncio.Event()

        self._run(self._call(forget))

    def _run(self, work):
        asyncio.run_coroutine_threadsafe(work, self._loop).result(30)

    async def _call(self, function):
        function()

    async def _stop(self):
        self._accepting.cancel()
        await asyncio.wait([self._accepting])
        await self._end(self._open)

    async def _end(self, connections):
        tasks = [each.task for each in connections]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _accept(self):
        while True:
            with suppress(ConnectionError):
                client, (_, port) = await self._loop.sock_accept(self._listener)
                ready_at = time.monotonic() + self.handshakes * self.round_trip
                connection = _Connection(client, self._is_exempt(port), self._audible)
                connection.task = asyncio.create_task(self._serve(connection, ready_at))
                connection.task.add_done_callback(partial(self._close, connection))
                self._open.add(connection)

    def _close(self, connection, task):
        self._open.remove(connection)
        connection.close(is_reset=task.cancelled() or not task.result())

    def _is_exempt(self, port):
        for process in self._exempt:
            with suppress(psutil.Error):  # it has ended
                if any(each.laddr.port == port for each in process.net_connections("tcp4")):
                    return True
        return False

    async def _serve(self, connection, ready_at):
        """Carry a connection until both sides have closed. False if the target refused it."""
        client, server = connection.client, connection.server
        if not connection.is_exempt:
            self.connections += 1
            await _until(ready_at)
            await connection.audible.wait()
        try:
            await self._loop.sock_connect(server, (_HOST, self._target.port))
        except OSError:
            return False
        async with asyncio.TaskGroup() as both:
            for way, source, sink in (("up", client, server), ("down", server, client)):
                if connection.is_exempt:
                    both.create_task(self._copy(source, sink))
                else:
                    both.create_task(self._carry(connection, way, source, sink))
        return True

    async def _copy(self, source, sink):
        with suppress(OSError):
            while data := await self._receive(source, 2**16):
                await self._loop.sock_sendall(sink, data)
            sink.shutdown(socket.SHUT_WR)

    async def _carry(self, connection, way, source, sink):
        """Hand over what `_book` puts on its way, each piece when it is due."""
        under_way = _UnderWay()
        async with asyncio.TaskGroup() as group:
            booking = group.create_task(self._book(way, source, under_way))
            with suppress(OSError):
                while True:
                    due, data = await under_way.pieces.get()
                    await _until(due)
                    await connection.audible.wait()
                    if not data:
                        sink.shutdown(socket.SHUT_WR)
                        break
                    setattr(self, f"bytes_{way}", getattr(self, f"bytes_{way}") + len(data))
                    await self._loop.sock_sendall(sink, data)
                    under_way.arrived(data)
            booking.cancel()

    async def _book(self, way, source, under_way):
        """Read one turn's worth at a time, and queue for the link behind the other connections."""
        while True:
            rate = getattr(self, way)
            window = _SOCKET_BUFFER + rate * (self.round_trip + _LEAD) if rate else 2**20
            await under_way.less_than(window)
            data = await self._receive(source, max(256, int(rate * _TURN)) if rate else 2**16)
            start = end = time.monotonic()
            if rate := getattr(self, way):  # it may have changed while we waited
                start = max(start, self._free_at[way])
                end = self._free_at[way] = start + len(data) / rate
            under_way.add(end + self.round_trip / 2, data)
            if not data:
                return
            await _until(start - _LEAD)

    async def _receive(self, source, size):
        try:
            return await self._loop.sock_recv(source, size)
        except OSError:  # a reset travels as the end of the stream, behind what was sent before
            return b""


class _Connection:
    """A client's socket, and ours to the target."""

    def __init__(self, client, is_exempt, audible):
        self.client, self.server = client, _narrow_socket()
        self.is_exempt, self.audible = is_exempt, audible

    def close(self, is_reset):
        for each in (self.client, self.server):
            if is_reset:
                with suppress(OSError):
                    each.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            each.close()


class _UnderWay:
    """What one connection has sent one way, and the other side has yet to take."""

    def __init__(self):
        self.pieces, self._size, self._shrunk = asyncio.Queue(), 0, asyncio.Event()

    def add(self, due, data):
        self._size += len(data)
        self.pieces.put_nowait((due, data))

    def arrived(self, data):
        self._size -= len(data)
        self._shrunk.set()

    async def less_than(self, size):
        while self._size >= size:
            self._shrunk.clear()
            await self._shrunk.wait()


def _narrow_socket():
    """A socket that holds little, so that back-pressure reaches the sender. Accepted ones too."""
    made = socket.socket()
    made.setblocking(False)
    made.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _SOCKET_BUFFER)
    made.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 4 * _SOCKET_BUFFER)
    made.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    with suppress(OSError):  # macOS takes it only once connected
        made.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, _SEGMENT)
    return made


async def _until(moment):
    await asyncio.sleep(max(0, moment - time.monotonic()))
