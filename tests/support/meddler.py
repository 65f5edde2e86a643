"""A dishonest relay: a real one, behind a proxy that sees every frame and may rewrite any."""

import asyncio
from contextlib import asynccontextmanager, suppress

import aiohttp
import msgspec
from aiohttp import web

from recado.protocol.frames import PATH


class Meddler:
    """A rule takes one operation, as a list, and changes it in place."""

    def __init__(self):
        self.traffic = bytearray()
        self.deposits = []  # [to, token, envelope]
        self.on_request = self.on_reply = lambda _: None

    @asynccontextmanager
    async def before(self, relay):
        self._relay = relay
        app = web.Application()
        app.add_routes([web.get(PATH, self._connect)])
        runner = web.AppRunner(app, shutdown_timeout=0.1)
        await runner.setup()
        async with aiohttp.ClientSession() as self._http:
            try:
                await web.TCPSite(runner, "127.0.0.1", 0).start()
                self.url = f"http://127.0.0.1:{runner.addresses[0][1]}"
                yield self
            finally:
                await runner.cleanup()

    async def deposit(self, to, token, envelope):
        async with self._http.ws_connect(self._relay + PATH) as socket:
            await socket.send_bytes(msgspec.msgpack.encode([["deposit", 1, to, token, envelope]]))
            ((tag, *rest),) = msgspec.msgpack.decode(await socket.receive_bytes())
        assert tag == "done", rest

    async def _connect(self, request):
        client = web.WebSocketResponse()
        await client.prepare(request)
        async with self._http.ws_connect(self._relay + PATH) as relay:
            await asyncio.gather(
                self._pass(client, relay, self._request),
                self._pass(relay, client, lambda reply: self.on_reply(reply)),
            )
        return client

    def _request(self, request):
        if request[0] == "deposit":
            self.deposits.append(request[2:5])
        self.on_request(request)

    async def _pass(self, source, sink, rule):
        with suppress(ConnectionError):
            async for frame in source:
                self.traffic += frame.data
                operations = msgspec.msgpack.decode(frame.data)
                for operation in operations:
                    rule(operation)
                await sink.send_bytes(msgspec.msgpack.encode(operations))
        await sink.close()
