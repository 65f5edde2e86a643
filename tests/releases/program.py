"""A program written against the first release, which every version must run unchanged.

It opens nodes and calls their methods as it is told to, with a line of JSON for each request and
each answer. That lets one test use several versions, without a process for each step.
"""

import asyncio
import inspect
import json
import sys
from contextlib import AsyncExitStack
from operator import attrgetter
from typing import TypedDict

import msgspec

import recado
from recado import ActionError, Node, RecadoError, create_bus, register_agent


class Division(TypedDict):
    a: int
    b: int


def divide(payload: Division):
    """Divide a by b."""
    if payload["b"] == 0:
        raise ActionError("Not by zero.", "zero")
    return {"quotient": payload["a"] / payload["b"]}


class Home:
    """A node and its bus. The methods here stand in for calls that JSON cannot express."""

    def __init__(self, path):
        self.path = path
        self.bus = create_bus()
        self.stack = AsyncExitStack()
        self.events = []
        register_agent(self.bus, "calc", {"divide": divide})

    async def open(self, name, relay):
        opening = Node.open(self.path, name=name, relay=relay, bus=self.bus)
        self.node = await self.stack.enter_async_context(opening)

    async def close(self):
        await self.stack.aclose()

    def restore(self, file):
        Node.restore(file, self.path)

    async def listen(self):
        return await self.stack.enter_async_context(self.node.listen())

    async def offer_code(self):
        """Give a pairing code, and approve whoever uses it."""

        async def approve(_):
            return True

        code = asyncio.get_running_loop().create_future()
        self.pairing = asyncio.create_task(self.node.offer_code(code.set_result, approve))
        return await code

    async def paired(self):
        return await self.pairing

    def subscribe(self, event, friend):
        self.bus.on(event, lambda payload: self.events.append(payload), friend=friend)

    def heard(self):
        return self.events

    async def call(self, method, args, kwargs):
        owner = self if hasattr(self, method.partition(".")[0]) else self.node
        result = attrgetter(method)(owner)(*args, **kwargs)
        return await result if inspect.isawaitable(result) else result


def answer(**fields):
    print(json.dumps(msgspec.to_builtins(fields, enc_hook=str)), flush=True)


async def main():
    homes = {}
    answer(imported=recado.__file__)
    while line := await asyncio.to_thread(sys.stdin.readline):
        path, method, args, kwargs = json.loads(line)
        if path not in homes:
            homes[path] = Home(path)
        try:
            answer(result=await homes[path].call(method, args, kwargs))
        except RecadoError as error:
            answer(error=[error.code, error.message, error.hint])


if __name__ == "__main__":
    asyncio.run(main())
