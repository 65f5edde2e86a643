"""What open tasks cost an idle process, and how many envelopes a burst of progress makes.

python benchmarks/bench_tasks.py
"""

import asyncio
import os
import sqlite3
import sys
from contextlib import closing

import usage
import uvloop
from common import ready, role
from staging import relay_process

from recado import Node, create_bus, register_agent, report_progress

OPEN, REPORTS, IDLE = 1000, 10_000, 20


async def hang(payload: object) -> None:
    await asyncio.Event().wait()


async def burst(payload: object) -> None:
    for count in range(REPORTS):
        await report_progress(count)


async def work(folder: str, relay: str, link: str) -> None:
    register_agent(bus := create_bus(), "ci", {"hang": hang, "burst": burst})
    async with Node.open(f"{folder}/b", name="b", relay=relay, bus=bus) as node:
        await node.friends.add(link, name="a")
        node.expose("ci", to="a")
        await node.send("a", "hello")
        ready()
        await asyncio.Event().wait()


def envelopes_opened(folder: str) -> int:
    with closing(sqlite3.connect(f"{folder}/a/home.db")) as db:
        return db.execute("SELECT count(*) FROM seen").fetchone()[0]


async def drive(folder: str, relay: str, _: int) -> None:
    async def idle(label: str) -> None:
        await asyncio.sleep(3)  # for the last receipts
        used = await asyncio.gather(*(usage.watch(pid, IDLE) for pid in (os.getpid(), worker)))
        for who, each in zip(("caller", "worker"), used, strict=True):
            print(f"{label}, {who}: {each.wake_ups:.1f} wake-ups a second, {each.core:.2f}%")

    async with Node.open(f"{folder}/a", name="a", relay=relay) as node:
        await node.sync()
        with role("work", folder, relay, (await node.friends.invite()).link) as worker:
            await anext(node.inbox())
            await idle("no task")
            before = envelopes_opened(folder)
            task = await node.tasks.wait((await node.tasks.start("b/ci", "burst")).id)
            assert task.progress == REPORTS - 1
            count = envelopes_opened(folder) - before
            print(f"{REPORTS:,} reports and the result: {count} envelopes")
            await asyncio.gather(*(node.tasks.start("b/ci", "hang") for _ in range(OPEN)))
            await idle(f"{OPEN:,} open tasks")


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["work", *arguments]:
            uvloop.run(work(*arguments))
        case _:
            with relay_process() as stage:
                uvloop.run(drive(*stage))
