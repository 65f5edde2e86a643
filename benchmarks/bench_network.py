"""Slow links, a cold start and an idle process: today's source beside the first release.

Name some of the benchmarks to run only those. For a quick look, set BENCH_ROUNDS, BENCH_IDLE
(seconds), BENCH_KBIT (of the slowest link) or BENCH_FRIENDS. `idle` and `away` need Linux.
"""

import asyncio
import filecmp
import json
import os
import sys
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from pathlib import Path
from statistics import median

import usage
import uvloop
from common import ROUNDS, TEXT
from versions import KBIT, MBIT, RELEASE, Remote, Setup, Stage, setups, staged, timed

ROUND_TRIP = 0.1
IDLE = float(os.environ.get("BENCH_IDLE", "20"))
SLOW_KBIT = int(os.environ.get("BENCH_KBIT", "256"))
AWAY = int(os.environ.get("BENCH_FRIENDS", "500"))
MB, MIB = 10**6, 2**20
BOUND = 3  # times what the link needs, after which a transfer is given up
PATIENCE = 1800  # seconds, for any one benchmark

Sample = Callable[[], Awaitable[float]]


def row(what: str, cells: Iterable[str], note: str = "") -> None:
    print(f"| {what} | {' | '.join(cells)} | {note} |", flush=True)


@asynccontextmanager
async def both_versions(*, has_link: bool = False) -> AsyncIterator[list[Stage]]:
    today, release, _ = setups()
    async with staged(today, has_link=has_link) as ours, staged(release, has_link=has_link) as old:
        yield [ours, old]


async def medians(samples: list[Sample], rounds: int) -> list[float]:
    """They take turns, so that all meet the same noise."""
    taken = defaultdict(list)
    for _ in range(rounds):
        for sample in samples:
            taken[sample].append(await sample())
    return [median(taken[sample]) for sample in samples]


async def one_way(sender: Remote, reader: Remote, to: str) -> float:
    """The time from `send` until a waiting reader has the message. Then a pause for receipts."""
    seconds = await timed(asyncio.gather(reader("read", 1), sender("send", to, len(TEXT))))
    await asyncio.sleep(0.4)
    return seconds


def random_file(stage: Stage, size: int) -> Path:
    (source := stage.folder / "source").write_bytes(os.urandom(size))
    return source


async def send_file(source: Path, sender: Remote, reader: Remote, to: str) -> None:
    saving = reader("save", source.with_name("saved"))
    (saved,), _ = await asyncio.gather(saving, sender("send", to, 0, source))
    assert filecmp.cmp(source, saved, shallow=False)


async def message() -> None:
    """Both nodes are behind the link, so the least that a message can take is one round trip."""
    async with both_versions(has_link=True) as stages:
        samples = []
        for stage in stages:
            bea = await stage.friend(ada := await stage.node("ada"), "bea")
            stage.link.round_trip = ROUND_TRIP
            samples.append(partial(one_way, ada, bea, "bea"))
        times = await medians(samples, 3 * ROUNDS)
    cells = (f"{each / ROUND_TRIP:.2f}" for each in times)
    row("a message between running nodes at 100 ms, in network round trips", cells)


async def _cold_command(
    stage: Stage, ada: Remote, bea: Remote, words: list[str], has_receipt: bool, round_trip: float
) -> float:
    """Time a command of Ada's, while no other process of hers or of Bea's has its home open."""
    await asyncio.gather(ada("open"), bea("open"))
    await ada("sync")
    if has_receipt:
        await bea("close")
    sent = await ada("send", "bea", len(TEXT))
    if has_receipt:
        await ada("wait_until", sent, "sent")
        await ada("close")
        await bea("open")
    await bea("read", 1)
    await asyncio.sleep(0.2)  # for her receipt to leave
    await bea("sync")
    await bea("close")
    if not has_receipt:
        await ada("wait_until", sent, "delivered", "read")
        await ada("sync")
        await ada("close")

    stage.link.round_trip = round_trip
    seconds = await timed(stage.command("ada", *words))
    if words[0] == "send":
        await bea("open")
        async with asyncio.timeout(10):  # a quick command must not have left its message at home
            await bea("read", 1)
        await bea("close")
    return seconds


async def cold() -> None:
    """The time on a link of 100 ms, less the time on one of none."""
    async with both_versions(has_link=True) as stages:
        casts = []
        for stage in stages:
            ada = await stage.node("ada", is_exempt=True)
            casts.append((stage, ada, bea := await stage.friend(ada, "bea", is_exempt=True)))
            await asyncio.gather(ada("close"), bea("close"))
        for words in (["send", "bea", TEXT], ["whoami"]):
            for has_receipt, state in ((False, "an empty mailbox"), (True, "a receipt waiting")):
                samples = [
                    partial(_cold_command, *cast, words, has_receipt, round_trip)
                    for cast in casts
                    for round_trip in (ROUND_TRIP, 0)
                ]
                times = await medians(samples, ROUNDS)
                pairs = zip(times[::2], times[1::2], strict=True)
                cells = (f"{(far - near) / ROUND_TRIP:z.1f}" for far, near in pairs)
                row(f"a cold `{words[0]}` with {state}, in network round trips", cells)


async def start() -> None:
    async def command(stage: Stage, word: str) -> float:
        return await timed(stage.command("ada", word))

    async with both_versions() as stages:
        for stage in stages:
            bea = await stage.friend(ada := await stage.node("ada"), "bea")
            await asyncio.gather(ada("close"), bea("close"))
        for word in ("whoami", "--version"):
            samples = [partial(command, stage, word) for stage in stages]
            ours, old = await medians(samples, 3 * ROUNDS)
            cells = f"{ours:.3f} s", f"{old:.3f} s"
            row(f"`recado {word}`", cells, f"{ours / old:.2f} of the release's")


async def _mcp_server(stage: Stage, name: str) -> int:
    """Start one as a host does, and call a tool so that it is sure to be at work. Gives its pid."""
    server = await stage.spawn(name, "-m", "recado", "mcp")
    client = {"name": "benchmark", "version": "1"}
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client}
    for request in (
        {"id": 1, "method": "initialize", "params": hello},
        {"method": "notifications/initialized"},
        {"id": 2, "method": "tools/call", "params": {"name": "list_friends", "arguments": {}}},
    ):
        server.stdin.write(json.dumps({"jsonrpc": "2.0", **request}).encode() + b"\n")
        if "id" in request:
            answer = json.loads(await server.stdout.readline())
            assert not answer["result"].get("isError"), answer
    return server.pid


async def _idle_processes(stage: Stage) -> dict[str, int]:
    """Each is in a home of its own, which has a friend."""
    ada = await stage.node("ada")
    await (await stage.friend(ada, "bea"))("close")
    await stage.friend(ada, "cyd")  # it holds the lease before the second process starts
    return {
        "an idle Python node": ada.pid,
        "an idle `recado mcp`": await _mcp_server(stage, "bea"),
        "an idle second process, without the lease": (await stage.node("cyd")).pid,
    }


async def idle() -> None:
    async with both_versions() as stages:
        ours, old = [await _idle_processes(stage) for stage in stages]
        await asyncio.sleep(3)  # for the last receipts
        pids = [*ours.values(), *old.values()]
        watched = await asyncio.gather(*(usage.watch(pid, IDLE) for pid in pids))
    used = dict(zip(pids, watched, strict=True))
    for what in ours:
        pair = used[ours[what]], used[old[what]]
        row(what, (f"{each.wake_ups:.1f} wake-ups a second, {each.core:.2f}%" for each in pair))


# Each of these sets its scene, and gives the transfer to time. Only Ada is behind the link.
Transfer = Callable[[], Awaitable[object]]


async def _backlog(stage: Stage, ada: Remote, bea: Remote, size: int) -> Transfer:
    await ada("close")
    for length in (*[size // 20] * 20, len(TEXT)):
        await bea("wait_until", await bea("send", "ada", length), "sent")

    async def collect() -> None:
        await ada("open")
        assert await ada("read", 21) == size + len(TEXT)

    return collect


async def _file_up(stage: Stage, ada: Remote, bea: Remote, size: int) -> Transfer:
    return partial(send_file, random_file(stage, size), ada, bea, "bea")


async def _file_down(stage: Stage, ada: Remote, bea: Remote, size: int) -> Transfer:
    return partial(send_file, random_file(stage, size), bea, ada, "ada")


async def _text_up(stage: Stage, ada: Remote, bea: Remote, size: int) -> Transfer:
    async def write() -> None:
        await ada("send", "bea", size)
        assert await bea("read", 1) == size

    return write


TRANSFERS = {
    "backlog": ("a backlog of 2 MB in 21 messages, down", _backlog, 2 * MB),
    "file_up": ("a file of 2 MB, up", _file_up, 2 * MB),
    "file_down": ("a file of 2 MB, down", _file_down, 2 * MB),
    "text_up": ("1 MB of text, up", _text_up, MB),
}


async def _over_slow_link(stage: Stage, transfer: Transfer, size: int) -> str:
    link = stage.link
    link.up = link.down = SLOW_KBIT * KBIT
    link.round_trip, needed = ROUND_TRIP, size / link.up
    try:
        async with asyncio.timeout(BOUND * needed):
            return f"{await timed(transfer()) / needed:.2f}"
    except TimeoutError:
        return f"never ends (not in {BOUND * needed:.0f} s)"


async def transfers(*names: str) -> None:
    """All run at once, each with a relay and a link of its own. They wait for little but that."""

    async def prepare(name: str, setup: Setup) -> Callable[[], Awaitable[str]]:
        _, scene, size = TRANSFERS[name]
        stage = await stack.enter_async_context(staged(setup, has_link=True))
        bea = await stage.friend(ada := await stage.node("ada"), "bea", is_exempt=True)
        return partial(_over_slow_link, stage, await scene(stage, ada, bea, size), size)

    async with AsyncExitStack() as stack:
        runs = [await prepare(name, setup) for name in names for setup in setups()]
        cells = iter(await asyncio.gather(*(run() for run in runs)))
    for name in names:
        what = f"{TRANSFERS[name][0]} at {SLOW_KBIT} kbit/s, in times what the link needs"
        row(what, (next(cells), next(cells)), f"at the release's relay: {next(cells)}")


async def _beside_upload(stage: Stage) -> dict[str, list[float]]:
    """Ada sends Bea a file, and trades short messages with Cyd while it is on the link."""
    ada, link, size = await stage.node("ada"), stage.link, 20 * MIB
    bea, cyd = [await stage.friend(ada, name, is_exempt=True) for name in ("bea", "cyd")]
    link.up = link.down = 5 * MBIT
    link.round_trip, times = ROUND_TRIP, defaultdict(list)
    async with asyncio.timeout(2 * BOUND * size / link.up), asyncio.TaskGroup() as group:
        group.create_task(send_file(random_file(stage, size), ada, bea, "bea"))
        while link.bytes_up < MIB:
            await asyncio.sleep(0.05)
        while link.bytes_up < size - MIB:
            times["out to"].append(await one_way(ada, cyd, "cyd"))
            if link.bytes_up < size - MIB:
                times["in from"].append(await one_way(cyd, ada, "ada"))
    return times


async def fairness() -> None:
    async with both_versions(has_link=True) as stages:
        runs = await asyncio.gather(*map(_beside_upload, stages))
    for way in ("out to", "in from"):
        cells = (f"{median(run[way]):.2f} s (highest {max(run[way]):.2f})" for run in runs)
        row(f"a short message {way} another friend, during a 20 MiB upload at 5 Mbit/s", cells)


async def _leave_mail_for_absent_friends(stage: Stage, ada: Remote) -> None:
    guests, names = await stage.node("guests"), [f"away{number}" for number in range(AWAY)]
    for name in names:
        await guests("join_and_leave", await ada("invite"), stage.folder / name, name)
    for sent in [await ada("send", name, len(TEXT)) for name in names]:
        await ada("wait_until", sent, "sent")


async def _round_trips_cpu(asker: Remote, to: str, answerer: Remote, back_to: str) -> float:
    before, count = usage.cpu_seconds(asker.pid), 50
    await asyncio.gather(asker("ask", to, count, TEXT), answerer("answer", back_to, count))
    return usage.cpu_seconds(asker.pid) - before


async def away() -> None:
    """Ada has the absent friends, and talks to Bea. Cyd has none, and talks to Dan."""
    async with both_versions() as stages:
        adas, samples = [await stage.node("ada") for stage in stages], []
        await asyncio.gather(*map(_leave_mail_for_absent_friends, stages, adas))
        for stage, ada in zip(stages, adas, strict=True):
            bea = await stage.friend(ada, "bea")
            dan = await stage.friend(cyd := await stage.node("cyd"), "dan")
            samples.append(partial(_round_trips_cpu, ada, "bea", bea, "ada"))
            samples.append(partial(_round_trips_cpu, cyd, "dan", dan, "cyd"))
        # A minute, since the checks on missing receipts may come that far apart, and in bunches.
        used = await asyncio.gather(*(usage.watch(ada.pid, 3 * IDLE) for ada in adas))
        cpu = await medians(samples, ROUNDS)
    what = f"{AWAY} friends away, each with unreceipted mail"
    row(f"{what}: idle, of a core", (f"{each.core:.2f}%" for each in used))
    cells = (f"{many / none:.2f}" for many, none in zip(cpu[::2], cpu[1::2], strict=True))
    row(f"{what}: a round trip's CPU, in times that without them", cells)


BENCHMARKS = {each.__name__: each for each in (message, cold, start, idle, fairness, away)}


async def main(words: list[str]) -> None:
    """`slow` stands for all of the transfers."""
    if unknown := set(words) - {*BENCHMARKS, *TRANSFERS, "slow"}:
        sys.exit(
            f"No {', '.join(unknown)}. Choose from: {' '.join([*BENCHMARKS, *TRANSFERS])} slow"
        )
    chosen = [BENCHMARKS[word] for word in words if word in BENCHMARKS]
    if names := [name for name in TRANSFERS if name in words or "slow" in words]:
        chosen.append(partial(transfers, *names))
    print(f"| What | Today | {RELEASE} | |\n|---|---|---|---|", flush=True)
    for benchmark in chosen:
        async with asyncio.timeout(PATIENCE):
            await benchmark()


if __name__ == "__main__":
    uvloop.run(main(sys.argv[1:] or [*BENCHMARKS, "slow"]))
