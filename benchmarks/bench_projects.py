"""Mail between two of an owner's projects, and threads and questions in a long history.

python benchmarks/bench_projects.py
"""

import asyncio
import multiprocessing
import random
import statistics
import tempfile
import time
from pathlib import Path

from recado import Node
from recado.service.setup import Settings, open_home

ROUNDS = 200


def read_and_time(home: Path, results) -> None:
    async def work() -> None:
        async with Node.open(home, project="web", role="agent") as web:
            results.put("ready")
            for _ in range(ROUNDS):
                (mail,) = (await web.read(wait=60)).messages
                results.put(time.time() - float(mail.text))

    asyncio.run(work())


async def between_projects(home: Path) -> None:
    context = multiprocessing.get_context("spawn")
    results = context.Queue()
    reader = context.Process(target=read_and_time, args=(home, results))
    reader.start()
    await asyncio.to_thread(results.get)
    stored, read = [], []
    async with Node.open(home, project="api", role="agent") as api:
        for _ in range(ROUNDS):
            await asyncio.sleep(random.uniform(0, 0.05))  # at any point of the reader's cycle
            began = time.time()
            await api.send("me:web", repr(began))
            stored.append(time.time() - began)
            read.append(await asyncio.to_thread(results.get))
    reader.join()
    for label, times in (("readable", stored), ("read by a waiting process", read)):
        median, slow = statistics.median(times), statistics.quantiles(times, n=20)[-1]
        print(
            f"me:web, {label}: median {median * 1000:.1f} ms, 95th percentile {slow * 1000:.1f} ms"
        )


async def in_history(home: Path) -> None:
    """A tenth of the history is replies. The thread has 10 messages, and 10 questions are open."""
    async with Node.open(home, project="api") as api, Node.open(home, project="web") as web:
        last = first = await api.send("me:web", "the start")
        for _ in range(9):
            last = await web.send("me:api", "and then", reply_to=last.id)
        await asyncio.gather(*(api.send("me:web", "open", ask=True) for _ in range(10)))
        count = 0
        for size in (1000, 1_000_000):
            while count < size:
                sent = await asyncio.gather(*(api.send("me:web", "filler") for _ in range(900)))
                await asyncio.gather(*(web.send("me:api", "so", reply_to=s.id) for s in sent[:100]))
                count += 1000
            for label, ask in (
                ("thread", lambda: web.thread(first.id)),
                ("questions", web.questions),
            ):
                times = []
                for _ in range(50):
                    began = time.perf_counter()
                    await ask()
                    times.append(time.perf_counter() - began)
                median, first_time = statistics.median(times) * 1000, times[0] * 1000
                print(f"{label} with {size:,} messages: {median:.2f} ms, first {first_time:.2f}")


def main() -> None:
    for part in (between_projects, in_history):
        with tempfile.TemporaryDirectory() as folder:
            open_home(Path(folder), Settings("ada", no_relay=True)).close()
            asyncio.run(part(Path(folder)))


if __name__ == "__main__":
    main()
