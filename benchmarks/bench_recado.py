"""recado through a relay, by its public API, with every sync on."""

import asyncio
import sys

import uvloop
from common import TEXT, bounded, measure, ready, role
from staging import relay_process

from recado import Node

WINDOW = 256  # concurrent sends, as many as SLIM has in flight
ASK, TELL, COUNT = f"a{TEXT[1:]}", f"t{TEXT[1:]}", "c"


async def respond(folder: str, relay: str, link: str) -> None:
    async with Node.open(f"{folder}/b", name="b", relay=relay) as node:
        await node.friends.add(link, name="a")
        await node.send("a", "hello")
        ready()
        told = 0
        async for mail in node.inbox():
            if mail.text == TELL:
                told += 1
            else:
                await node.send("a", str(told) if mail.text == COUNT else mail.text)


async def drive(folder: str, relay: str, relay_pid: int) -> None:
    async with Node.open(f"{folder}/a", name="a", relay=relay) as node:
        inbox = node.inbox()

        async def exchange(text: str) -> str:
            await node.send("b", text)
            return (await anext(inbox)).text

        async def ask() -> None:
            assert await exchange(ASK) == ASK

        async def tell(seconds: float) -> int:
            return len([await node.send("b", TELL) for _ in bounded(seconds)])

        async def stream(seconds: float) -> int:
            sent = sum(await asyncio.gather(*(tell(seconds) for _ in range(WINDOW))))
            assert int(await exchange(COUNT)) == sent
            return sent

        await node.sync()
        with role("respond", folder, relay, (await node.friends.invite()).link) as receiver:
            await anext(inbox)
            await measure(ask, stream, relay_pid, receiver)


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["respond", *arguments]:
            uvloop.run(respond(*arguments))
        case _:
            with relay_process() as stage:
                uvloop.run(drive(*stage))
