"""Writes numbered messages to a friend and reads theirs, telling each step on standard output.

Usage: agent.py FRIEND LIFE COUNT
"""

import asyncio
import sys

from recado import Node

BURST, PAUSE = 25, 0.1


async def write(node, friend, life, count):
    for first in range(0, count, BURST):
        texts = [f"{life}.{n}" for n in range(first, min(first + BURST, count))]
        await asyncio.gather(*(node.send(friend, text) for text in texts))
        print("accepted", *texts, flush=True)
        await asyncio.sleep(PAUSE)


async def read(node):
    while True:
        page = await node.read(limit=200, wait=60)
        print("read", *(mail.text for mail in page.messages), flush=True)


async def main(friend, life, count):
    async with Node.open() as node:
        await asyncio.gather(write(node, friend, life, int(count)), read(node))


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
