"""A relay's client that speaks the wire by hand."""

import time

import msgspec

from recado.protocol import frames
from recado.protocol.identity import Identity

TOKEN, OTHER_TOKEN = b"t" * 32, b"o" * 32


class Client:
    def __init__(self, socket):
        self.socket = socket

    async def __call__(self, tag, *fields):
        await self.socket.send_bytes(msgspec.msgpack.encode([[tag, 1, *fields]]))
        return await self.reply()

    async def reply(self):
        ((tag, _, *rest),) = msgspec.msgpack.decode(await self.socket.receive_bytes(timeout=10))
        self.rest = rest
        return rest[0] if rest[0] is not None or tag != "done" else "done"

    async def settle(self, relay):
        self.me = me = Identity.generate(relay.url, time.time())
        self.bearer = await self("register", me.signed_card, me.prove(await self("challenge")))
        assert await self("login", me.fingerprint, self.bearer) == "done"
        assert await self.publish(TOKEN, OTHER_TOKEN) == "done"
        return self

    async def publish(self, *tokens):
        return await self("publish", self.me.signed_card, [frames.digest(t) for t in tokens])

    async def deposit(self, owner, token, size=100):
        return await self("deposit", owner.me.fingerprint, token, owner.me.card.header.ljust(size))
