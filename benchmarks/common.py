"""The one way that every system is timed."""

import asyncio
import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress

import psutil

HOST = "127.0.0.1"
TEXT = "x" * 256
SECONDS = float(os.environ.get("BENCH_SECONDS", "2"))  # of each phase
ROUNDS = int(os.environ.get("BENCH_ROUNDS", "5"))

Ask = Callable[[], Awaitable[None]]  # makes one round trip
Stream = Callable[[float], Awaitable[int]]  # sends for so many seconds, and counts what arrived


def free_port() -> int:
    with socket.create_server((HOST, 0)) as listener:
        return int(listener.getsockname()[1])


def wait_for_port(port: int) -> None:
    for _ in bounded(30):
        with suppress(OSError), socket.create_connection((HOST, port), 1):
            return
        time.sleep(0.05)
    raise TimeoutError(f"nothing listens on port {port}")


@contextmanager
def process(*argv: object, stderr: int | None = None) -> Iterator[int]:
    """Run a child for the length of the block, from its first line of output. Gives its pid."""
    with subprocess.Popen(list(map(str, argv)), stdout=subprocess.PIPE, stderr=stderr) as child:
        try:
            if not (child.stdout and child.stdout.readline()):
                raise RuntimeError(f"{argv} ended before it was ready")
            yield child.pid
        finally:
            child.kill()


def role(*argv: object) -> AbstractContextManager[int]:
    """Run this same script again, in another role."""
    return process(sys.executable, sys.argv[0], *argv)


def scratch() -> AbstractContextManager[str]:
    return tempfile.TemporaryDirectory(dir=".")  # /tmp may be in memory


def ready() -> None:
    print("ready", flush=True)


def bounded(seconds: float) -> Iterator[None]:
    deadline = time.perf_counter() + seconds
    yield
    while time.perf_counter() < deadline:
        yield


def keep_asking(ask: Ask, in_flight: int) -> Stream:
    """The `stream` of a system whose every message has an answer."""

    async def one_by_one(seconds: float) -> int:
        return len([await ask() for _ in bounded(seconds)])

    async def stream(seconds: float) -> int:
        return sum(await asyncio.gather(*(one_by_one(seconds) for _ in range(in_flight))))

    return stream


async def measure(ask: Ask | None, stream: Stream, *pids: int) -> None:
    print(json.dumps(await figures_of(ask, stream, *pids)), flush=True)


async def figures_of(ask: Ask | None, stream: Stream, *pids: int) -> dict[str, float]:
    """`pids` are the other processes whose CPU time counts, with their children."""
    trips = await _round_trips(ask) if ask else {}
    cpu, start = _cpu_seconds(pids), time.perf_counter()
    count = await stream(SECONDS)
    return {
        "per_second": count / (time.perf_counter() - start),
        "cpu_us": (_cpu_seconds(pids) - cpu) / count * 1e6,
        **trips,
    }


async def _round_trips(ask: Ask) -> dict[str, float]:
    for _ in bounded(SECONDS / 5):
        await ask()
    trips = []
    for _ in bounded(SECONDS):
        start = time.perf_counter()
        await ask()
        trips.append((time.perf_counter() - start) * 1e3)
    trips.sort()
    return {"p50_ms": trips[len(trips) // 2], "p99_ms": trips[int(len(trips) * 0.99)]}


def _cpu_seconds(pids: tuple[int, ...]) -> float:
    parents = [psutil.Process(pid) for pid in pids]
    others = [each for parent in parents for each in (parent, *parent.children())]
    return time.process_time() + sum(sum(each.cpu_times()[:4]) for each in others)
