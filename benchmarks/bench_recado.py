"""recado by its public API, with every sync on. Usage: bench_recado.py relay|direct [waves]

Each of 256 senders follows its message with the next. With `waves`, all wait for the slowest.
"""

import asyncio
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext

import uvloop
from common import TEXT, Ask, Stream, bounded, measure, process, ready
from staging import relay_process

from recado import Node

WINDOW = 256  # concurrent sends, as many as SLIM has in flight
ASK, TELL, COUNT = f"a{TEXT[1:]}", f"t{TEXT[1:]}", "c"


@asynccontextmanager
async def opened(folder: str, name: str, relay: str, route: str) -> AsyncIterator[Node]:
    async with (
        Node.open(f"{folder}/{name}", name=name, relay=relay) as node,
        node.listen(port=0, rate=0) if route == "direct" else nullcontext(),
    ):
        yield node


async def approve(_: object) -> bool:
    return True


async def respond(folder: str, relay: str, route: str, introduction: str) -> None:
    async with opened(folder, "b", relay, route) as node:
        if route == "direct":
            ready()
            await node.pair(introduction)
        else:
            await node.friends.add(introduction, name="a")
            ready()
        await node.send("a", "hello")
        told = 0
        async for mail in node.inbox():
            if mail.text == TELL:
                told += 1
            else:
                await node.send("a", str(told) if mail.text == COUNT else mail.text)
                told = 0


@asynccontextmanager
async def conversation(
    folder: str, relay: str, route: str = "relay", in_waves: bool = False
) -> AsyncIterator[tuple[Ask, Stream, int]]:
    """With the pid of the other end."""
    async with opened(folder, "a", relay, route) as node, asyncio.TaskGroup() as pairing:
        inbox = node.inbox()

        async def exchange(text: str) -> str:
            await node.send("b", text)
            return (await anext(inbox)).text

        async def ask() -> None:
            assert await exchange(ASK) == ASK

        async def tell(seconds: float) -> int:
            return len([await node.send("b", TELL) for _ in bounded(seconds)])

        async def wave() -> int:
            return len(await asyncio.gather(*(node.send("b", TELL) for _ in range(WINDOW))))

        async def stream(seconds: float) -> int:
            if in_waves:
                sent = sum([await wave() for _ in bounded(seconds)])
            else:
                sent = sum(await asyncio.gather(*(tell(seconds) for _ in range(WINDOW))))
            assert int(await exchange(COUNT)) == sent
            return sent

        await node.sync()
        introduction = asyncio.Future[str]()
        if route == "direct":
            pairing.create_task(node.offer_code(introduction.set_result, approve))
        else:
            introduction.set_result((await node.friends.invite()).link)
        other_end = __file__, "respond", folder, relay, route, await introduction
        with process(sys.executable, *other_end) as receiver:
            await anext(inbox)
            await asyncio.sleep(0.5)
            yield ask, stream, receiver
            assert (await node.friends.get("b")).route == route


async def drive(folder: str, relay: str, relay_pid: int, route: str, in_waves: bool) -> None:
    async with conversation(folder, relay, route, in_waves) as (ask, stream, receiver):
        await measure(None if in_waves else ask, stream, receiver, relay_pid)


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["respond", *arguments]:
            uvloop.run(respond(*arguments))
        case [route, *how] if how in ([], ["waves"]):
            with relay_process() as stage:
                uvloop.run(drive(*stage, route, in_waves=bool(how)))
