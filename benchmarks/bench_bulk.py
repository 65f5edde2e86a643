"""A 1 GiB file from one process to another, and one message to a room of 100."""

import asyncio
import os
import statistics
import sys
import time
from pathlib import Path

import psutil
import uvloop
from common import ready, role
from staging import relay_process

from recado import Node, limits

MIB = 2**20


async def receive(folder: str, relay: str, link: str) -> None:
    async with Node.open(f"{folder}/b", name="b", relay=relay) as node:
        await node.friends.add(link, name="a")
        await node.send("a", "hello")
        ready()
        async for mail in node.inbox():
            await node.save(mail.id, f"{folder}/saved")
            await node.send("a", "saved")


async def big_file(folder: str, relay: str, relay_pid: int) -> str:
    with (source := Path(folder, "source")).open("wb") as file:
        for _ in range(1024):
            file.write(os.urandom(MIB))
        os.fsync(file.fileno())
    async with Node.open(f"{folder}/a", name="a", relay=relay) as node:
        await node.sync()
        with role("receive", folder, relay, (await node.friends.invite()).link) as receiver:
            await node.read(wait=30)
            processes = [psutil.Process(pid) for pid in (os.getpid(), relay_pid, receiver)]
            before = highest = [process.memory_info().rss for process in processes]
            started, answer = time.perf_counter(), asyncio.create_task(node.read(wait=120))
            sending = asyncio.create_task(node.send("b", files=[source]))
            while not answer.done():
                now = [process.memory_info().rss for process in processes]
                highest = list(map(max, highest, now))
                await asyncio.wait([answer], timeout=0.05)
            seconds = time.perf_counter() - started
            await sending
    assert Path(folder, "saved/source").stat().st_size == 1024 * MIB
    growth = max(top - start for top, start in zip(highest, before, strict=True)) / MIB
    return f"1 GiB file: {1024 / seconds:.0f} MiB/s; no process grew by more than {growth:.0f} MiB"


async def full_room(folder: str, relay: str, _: int) -> str:
    async with Node.open(f"{folder}/owner", name="owner", relay=relay) as owner:
        await owner.sync()
        await owner.rooms.create("all")
        for number in range(1, limits.MEMBERS):
            async with Node.open(f"{folder}/{number}", name=f"m{number}", relay=relay) as member:
                await member.friends.add((await owner.friends.invite()).link)
                while len(await owner.friends.all()) < number:
                    await asyncio.sleep(0.01)
                await owner.rooms.invite("all", f"m{number}")
                while not await member.rooms.all():
                    await asyncio.sleep(0.01)
                await member.rooms.join("all")
                while (await member.rooms.get("all")).state != "active":
                    await asyncio.sleep(0.01)
        times = []
        for _ in range(15):
            await asyncio.sleep(0.5)
            started = time.perf_counter()
            sent = await owner.send("#all", "x" * 256)
            while (status := await owner.status(sent.id)).status == "queued":
                await asyncio.sleep(0.005)
            times.append((time.perf_counter() - started) * 1000)
        assert len(status.members) == limits.MEMBERS - 1
    return (
        f"Room of 100: at the relay in {statistics.median(times):.0f} ms (highest {max(times):.0f})"
    )


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["receive", *arguments]:
            uvloop.run(receive(*arguments))
        case chosen:
            for bench in (big_file, full_room):
                if not chosen or bench.__name__ in chosen:
                    with relay_process() as stage:
                        print(uvloop.run(bench(*stage)))
