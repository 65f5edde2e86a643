"""Writes numbered messages to a friend and reads theirs, telling each step on standard output.

Usage: agent.py FRIEND LIFE COUNT
"""

import asyncio
import secrets
import sys

from recado import Node

BURST, PAUSE = 25, 0.1
ONE_IN, LARGE = 500, 200_000  # one message in so many has so many characters after its number


def text_for(life, n):
    is_large = n % ONE_IN == BURST // 2  # early, since a life may be short
    return f"{life}.{n} {secrets.token_hex(LARGE // 2) if is_large else ''}".strip()


def number_of(text):
    return text.partition(" ")[0]


async def write(node, friend, life, count):
    for first in range(0, count, BURST):
        texts = [text_for(life, n) for n in range(first, min(first + BURST, count))]
        await asyncio.gather(*(node.send(friend, text) for text in texts))
        print("accepted", *map(number_of, texts), flush=True)
        await asyncio.sleep(PAUSE)


async def read(node):
    while True:
        page = await node.read(limit=200, wait=60)
        print("read", *(number_of(mail.text) for mail in page.messages), flush=True)


async def main(friend, life, count):
    async with Node.open() as node:
        await asyncio.gather(write(node, friend, life, int(count)), read(node))


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
