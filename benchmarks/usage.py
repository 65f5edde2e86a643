"""What another process has used, more finely than psutil tells. Needs Linux."""

import asyncio
import time
from contextlib import suppress
from typing import NamedTuple

import psutil


class Idling(NamedTuple):
    wake_ups: float  # a second
    core: float  # in per cent


def cpu_seconds(pid: int) -> float:
    """Read its CPU clock, as `clock_getcpuclockid` names it. /proc counts in ticks of 10 ms."""
    return time.clock_gettime(~pid << 3 | 2)


def _switches(pid: int) -> dict[int, int]:
    """How often each of its threads has gone to sleep."""
    counts = {}
    for thread in psutil.Process(pid).threads():
        with suppress(psutil.NoSuchProcess):
            counts[thread.id] = psutil.Process(thread.id).num_ctx_switches().voluntary
    return counts


async def watch(pid: int, seconds: float) -> Idling:
    before, cpu, started = _switches(pid), cpu_seconds(pid), time.perf_counter()
    await asyncio.sleep(seconds)
    seconds = time.perf_counter() - started
    wake_ups = sum(count - before.get(thread, 0) for thread, count in _switches(pid).items())
    return Idling(wake_ups / seconds, (cpu_seconds(pid) - cpu) / seconds * 100)
