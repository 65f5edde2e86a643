"""The relay alone, with 400 connections. Usage: bench_relay.py sqlite|postgres IN_FLIGHT"""

import asyncio
import os
import sys
import time
from typing import Self

import aiohttp
import uvloop
from common import TEXT, bounded, measure
from staging import database, relay_on

from recado.protocol import envelope, frames, wire
from recado.protocol.batch import Batch, Item
from recado.protocol.identity import Identity
from recado.transport.relay import RelayLink
from recado.transport.window import Window

PAIRS = 200
TOKEN = bytes(32)


async def dial(http: aiohttp.ClientSession, url: str) -> aiohttp.ClientWebSocketResponse:
    return await http.ws_connect(url + frames.PATH, max_msg_size=0)


async def call(
    socket: aiohttp.ClientWebSocketResponse, *asked: frames.Request
) -> list[frames.Reply]:
    await socket.send_bytes(wire.encode(asked))
    return frames.read_replies(await socket.receive_bytes())


async def settle(http: aiohttp.ClientSession, url: str, me: Identity) -> bytes:
    """Make a mailbox, and give its bearer token."""
    link = RelayLink(url, await dial(http, url), Window(), Window())
    await link.log_in(me.fingerprint, bearer := await link.register(me.signed_card, me.prove))
    await link.publish(me.signed_card, [TOKEN])
    await link.close()
    return bearer


class Pair:
    """One connection deposits, and another collects and acknowledges."""

    async def connect(self, http: aiohttp.ClientSession, url: str) -> Self:
        me = Identity.generate(url, time.time())
        batch = Batch(
            TOKEN, TOKEN, TOKEN, TOKEN, items=(Item(bytes(16), "text", 0, TEXT.encode()),)
        )
        ratchet = me.account.start_ratchet(me.card.x25519, me.card.fallback)
        self._to, self._sealed = me.fingerprint, envelope.seal(me, me.card, ratchet, batch)[:-8]
        self._sender, self._owner = await dial(http, url), await dial(http, url)
        await call(self._owner, frames.Login(1, self._to, await settle(http, url, me)))
        await call(self._owner, frames.Collect(1, []))
        return self

    async def deposit(self, count: int) -> None:
        """Each ends differently, so that the relay's index of digests has its usual work."""
        ends = (os.urandom(8) for _ in range(count))
        asked = [frames.Deposit(1, self._to, TOKEN, self._sealed + end) for end in ends]
        assert await call(self._sender, *asked) == [frames.Done(1)] * count

    async def collect(self) -> int:
        """Wait for a push, and empty the mailbox."""
        (mail,), count = frames.read_replies(await self._owner.receive_bytes()), 0
        while mail.envelopes:
            count += len(mail.envelopes)
            (mail,) = await call(self._owner, frames.Collect(1, [id for id, _ in mail.envelopes]))
        return count

    async def stream(self, seconds: float, in_flight: int) -> int:
        sent = got = 0

        async def send() -> None:
            nonlocal sent
            for _ in bounded(seconds):
                sent += in_flight
                await self.deposit(in_flight)

        async def receive() -> None:
            nonlocal got
            while True:
                got += await self.collect()

        receiving = asyncio.create_task(receive())
        await send()
        while got < sent:
            await asyncio.sleep(0.01)
        receiving.cancel()
        assert got == sent
        return got


async def drive(url: str, in_flight: int, *pids: int) -> None:
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as http:
        pairs = [await Pair().connect(http, url) for _ in range(PAIRS)]

        async def stream(seconds: float) -> int:
            return sum(await asyncio.gather(*(pair.stream(seconds, in_flight) for pair in pairs)))

        await measure(None, stream, *pids)


if __name__ == "__main__":
    store, in_flight = sys.argv[1:]
    with database(store) as (db, servers), relay_on(db) as (url, relay):
        uvloop.run(drive(url, int(in_flight), relay, *servers))
