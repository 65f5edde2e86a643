"""A node that does as it is told, through the public API that every release has.

Each line of standard input is a method of `Driven` with its arguments, as JSON. Each is answered by
one line. It imports nothing of ours but `recado`, since a release's interpreter runs it too.
"""

import asyncio
import json
import secrets
import sys
from contextlib import AsyncExitStack

import uvloop

from recado import Node, RecadoError

_FOR_EVER = 3600  # whoever drives it sets the bound


class Driven:
    def __init__(self) -> None:
        self._stack = AsyncExitStack()

    async def open(self) -> None:
        self.node = await self._stack.enter_async_context(Node.open())

    async def close(self) -> None:
        await self._stack.aclose()

    async def sync(self) -> None:
        await self.node.sync()

    async def invite(self) -> str:
        await self.node.sync()
        return (await self.node.friends.invite()).link

    async def join(self, link: str) -> None:
        await _join(self.node, link)

    async def join_and_leave(self, link: str, home: str, name: str) -> None:
        """Be somebody else, for as long as it takes to become a friend."""
        async with Node.open(home, name=name) as guest:
            await _join(guest, link)

    async def send(self, to: str, size: int, *files: str) -> str:
        """Send so many random characters, and give the message's id."""
        return (await self.node.send(to, secrets.token_urlsafe(size)[:size], files=files)).id

    async def wait_until(self, message_id: str, *statuses: str) -> None:
        while (await self.node.status(message_id)).status not in statuses:
            await asyncio.sleep(0.01)

    async def read(self, count: int) -> int:
        """Wait for so many messages, and give their length in all."""
        return sum([len((await self._next()).text) for _ in range(count)])

    async def save(self, folder: str) -> list[str]:
        """Wait for a message, and save its files. As a person would, try again if that fails."""
        mail, failures = await self._next(), set()
        while True:
            try:
                return list(map(str, await self.node.save(mail.id, folder)))
            except RecadoError as error:
                if error.code not in failures:
                    print(f"save failed, and is tried again: {error.code}", file=sys.stderr)
                failures.add(error.code)
                await asyncio.sleep(0.2)

    async def ask(self, to: str, count: int, text: str) -> None:
        for _ in range(count):
            await self.node.send(to, text)
            await self._next()

    async def answer(self, to: str, count: int) -> None:
        for _ in range(count):
            await self.node.send(to, (await self._next()).text)

    async def _next(self):
        (mail,) = (await self.node.read(limit=1, wait=_FOR_EVER)).messages
        return mail


async def _join(guest: Node, link: str) -> None:
    friend = await guest.friends.add(link)
    while (await guest.friends.get(friend.quote)).name == friend.quote:
        await asyncio.sleep(0.01)
    await guest.sync()


async def main() -> None:
    driven, lines = Driven(), asyncio.StreamReader()
    protocol = asyncio.StreamReaderProtocol(lines)
    await asyncio.get_running_loop().connect_read_pipe(lambda: protocol, sys.stdin)

    async def obey(number: int, method: str, *arguments: object) -> None:
        print(json.dumps([number, await getattr(driven, method)(*arguments)]), flush=True)

    async with asyncio.TaskGroup() as orders:
        async for line in lines:
            orders.create_task(obey(*json.loads(line)))
        sys.exit()  # the benchmark has gone


if __name__ == "__main__":
    uvloop.run(main())
