"""recado's ask, with a time-out. Usage: bench_ask.py local|relay"""

import asyncio
import sys

import uvloop
from common import TEXT, keep_asking, measure, ready, role
from staging import relay_process

from recado import Node, create_bus, register_agent

IN_FLIGHT = 64


async def echo(payload: dict[str, str]) -> dict[str, str]:
    return payload


async def local() -> None:
    bus = create_bus()
    register_agent(bus, "echo", {"echo": echo})

    async def ask() -> None:
        assert (await bus.ask("echo", "echo", {"text": TEXT}, timeout=30))["text"] == TEXT

    await measure(ask, keep_asking(ask, 1))


async def respond(folder: str, relay: str, link: str) -> None:
    bus = create_bus()
    register_agent(bus, "echo", {"echo": echo})
    async with Node.open(f"{folder}/b", name="b", relay=relay, bus=bus) as node:
        await node.friends.add(link, name="a")
        node.expose("echo", to=["a"])
        await node.send("a", "hello")
        ready()
        await asyncio.Event().wait()


async def drive(folder: str, relay: str, relay_pid: int) -> None:
    bus = create_bus()

    async def ask() -> None:
        assert (await bus.ask("b/echo", "echo", {"text": TEXT}, timeout=30))["text"] == TEXT

    async with Node.open(f"{folder}/a", name="a", relay=relay, bus=bus) as node:
        await node.sync()
        with role("respond", folder, relay, (await node.friends.invite()).link) as receiver:
            await anext(node.inbox())
            await measure(ask, keep_asking(ask, IN_FLIGHT), relay_pid, receiver)


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["respond", *arguments]:
            uvloop.run(respond(*arguments))
        case ["local"]:
            uvloop.run(local())
        case ["relay"]:
            with relay_process() as stage:
                uvloop.run(drive(*stage))
