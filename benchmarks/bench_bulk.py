"""A 1 GiB file from one process to another, and one message to a room of 100.

Name one of them to run only that. BENCH_MIB sets another size for the file.
"""

import asyncio
import filecmp
import os
import statistics
import sys
import time
from pathlib import Path

import psutil
import uvloop
from common import ROUNDS, scratch
from staging import relay_process
from versions import RELEASE, Setup, setups, staged, timed

from recado import Node, limits

MIB = 2**20
FILE_MIB = int(os.environ.get("BENCH_MIB", "1024"))


async def _transfer(setup: Setup, source: Path) -> tuple[float, float]:
    """Give MiB a second from `send` until it is saved, and the most MiB that a process grew by."""
    async with staged(setup) as stage, asyncio.timeout(600):
        bea = await stage.friend(ada := await stage.node("ada"), "bea")
        processes = [psutil.Process(pid) for pid in (ada.pid, stage.relay_pid, bea.pid)]
        before = highest = [process.memory_info().rss for process in processes]
        both = asyncio.gather(bea("save", stage.folder / "saved"), ada("send", "bea", 0, source))
        transfer = asyncio.create_task(timed(both))
        while not transfer.done():
            now = [process.memory_info().rss for process in processes]
            highest = list(map(max, highest, now))
            await asyncio.wait([transfer], timeout=0.05)
        seconds = transfer.result()
        assert filecmp.cmp(source, stage.folder / "saved/source", shallow=False)
    growth = max(top - start for top, start in zip(highest, before, strict=True))
    return FILE_MIB / seconds, growth / MIB


async def big_file() -> str:
    """Today's source and the release take turns, each time with a new relay and new homes."""
    runs = {setup: [] for setup in setups()[:2]}
    with scratch() as folder:
        with (source := Path(folder, "source").resolve()).open("wb") as file:
            for _ in range(FILE_MIB):
                file.write(os.urandom(MIB))
            os.fsync(file.fileno())
        for _ in range(min(ROUNDS, 3)):
            for setup, results in runs.items():
                results.append(await _transfer(setup, source))
    ours, old = (statistics.median(rate for rate, _ in results) for results in runs.values())
    growth = max(growth for _, growth in runs[setups()[0]])
    return (
        f"{FILE_MIB:,} MiB file: {ours:.0f} MiB/s, {ours / old:.2f} times the {old:.0f} of "
        f"{RELEASE}; no process grew by more than {growth:.0f} MiB"
    )


async def full_room() -> str:
    with relay_process() as (folder, relay, _):
        return await _tell_room(folder, relay)


async def _tell_room(folder: str, relay: str) -> str:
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
    for bench in (big_file, full_room):
        if bench.__name__ in sys.argv[1:] or not sys.argv[1:]:
            print(uvloop.run(bench()), flush=True)
