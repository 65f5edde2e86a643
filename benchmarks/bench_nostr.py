"""A mailbox on three real Nostr relays, each 100 ms away and taking 60 events a minute.

Name some of the benchmarks to run only those. Connecting costs three round trips, as with TLS.
"""

import asyncio
import json
import os
import secrets
import statistics
import sys
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from pathlib import Path

import uvloop
from common import TEXT, scratch
from staging import befriend

from recado import Node, limits

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support import eventually
from support.bad_nostr import Dead, proxies_for
from support.nodes import texts
from support.nostr import NostrRelays
from support.slow_link import SlowLink

ROUND_TRIP = 0.1
MESSAGES = 1000
PATIENCE = 900


class Stage:
    def __init__(self, folder: Path, relays: list, proxies: list) -> None:
        self.folder, self.relays, self.proxies = folder, relays, proxies

    def open(self, name: str):
        return Node.open(self.folder / name, name=name, nostr=True)

    @asynccontextmanager
    async def friends(self) -> AsyncIterator[tuple[Node, Node]]:
        async with self.open("ada") as ada, self.open("bea") as bea:
            await befriend(ada, bea)
            await asyncio.sleep(1)  # for the last receipts
            yield ada, bea

    async def command(self, name: str, *words: str) -> dict:
        env = {key: value for key, value in os.environ.items() if not key.startswith("RECADO_")}
        env |= {"HOME": str(self.folder), "RECADO_HOME": str(self.folder / name)}
        env |= {"RECADO_NOSTR_RELAYS": os.environ["RECADO_NOSTR_RELAYS"], "RECADO_DESKTOP": "off"}
        pipes = dict.fromkeys(("stdout", "stderr"), asyncio.subprocess.PIPE)
        argv = sys.executable, "-m", "recado", *words, "--json"
        child = await asyncio.create_subprocess_exec(*argv, env=env, **pipes)
        output, errors = await child.communicate()
        assert child.returncode == 0, output + errors
        return json.loads(output)

    def refusals(self) -> int:
        return sum(len(proxy.refusals) for proxy in self.proxies)

    def events(self) -> int:
        """At the busiest relay, from all clients."""
        return max(len(proxy.events()) for proxy in self.proxies)


async def first_message(stage: Stage) -> str:
    """Four commands, one after another, so the two people are never online together."""
    seconds = {}

    async def timed(name: str, *words: str) -> dict:
        started = time.perf_counter()
        result = await stage.command(name, *words)
        seconds[words[0]] = time.perf_counter() - started
        return result

    options = "--yes", "--no-install", "--name"
    link = (await timed("ada", "setup", *options, "ada"))["link"]
    await timed("bea", "join", link, *options, "bea")
    await timed("bea", "send", "ada", "hello")
    assert [mail["text"] for mail in (await timed("ada", "inbox"))["messages"]] == ["hello"]
    parts = ", ".join(f"{name} {each:.1f}" for name, each in seconds.items())
    return f"From setup to the first message read: {sum(seconds.values()):.1f} s ({parts})"


async def one_message(stage: Stage) -> str:
    async with stage.friends() as (ada, bea):
        trips = []
        for _ in range(15):
            started = time.perf_counter()
            await ada.send("bea", TEXT)
            await texts(bea, 1)
            trips.append((time.perf_counter() - started) / ROUND_TRIP)
            await asyncio.sleep(0.5)
    return f"One message: {statistics.median(trips):.2f} round trips (highest {max(trips):.2f})"


async def _many(stage: Stage, gap: float, is_killing: bool) -> str:
    words = [f"message {number}" for number in range(MESSAGES)]
    async with stage.friends() as (ada, bea):
        before, started = stage.events(), time.perf_counter()
        reading = asyncio.create_task(texts(bea, MESSAGES, PATIENCE))
        for number, text in enumerate(words):
            if is_killing and number == MESSAGES // 2:
                for relay, proxy in zip(stage.relays[:2], stage.proxies, strict=False):
                    relay.kill()
                    await proxy.become(Dead())
            await ada.send("bea", text)
            await asyncio.sleep(gap)
        found = await reading
        seconds = time.perf_counter() - started
        found += [mail.text for mail in (await bea.read(wait=3)).messages]
    assert found == words, "lost, repeated or reordered"
    return (
        f"all read once and in order in {seconds:.1f} s; "
        f"{stage.events() - before} events a relay, {stage.refusals()} refused"
    )


async def at_once(stage: Stage) -> str:
    return f"{MESSAGES:,} messages at once: {await _many(stage, 0, is_killing=False)}"


async def two_killed(stage: Stage) -> str:
    """Spread out, or all would be in one envelope before the first relay died."""
    outcome = await _many(stage, 0.02, is_killing=True)
    return f"{MESSAGES:,} messages 20 ms apart, two relays killed halfway: {outcome}"


async def long_text(stage: Stage) -> str:
    text = secrets.token_hex(limits.TEXT_BYTES // 2)
    async with stage.friends() as (ada, bea):
        started = time.perf_counter()
        await ada.send("bea", text)
        assert await texts(bea, 1, PATIENCE) == [text]
        return f"1 MiB text: {time.perf_counter() - started:.1f} s, {stage.refusals()} refused"


async def largest_file(stage: Stage) -> str:
    (source := stage.folder / "source").write_bytes(os.urandom(limits.PIECES_BYTES))
    async with stage.friends() as (ada, bea):
        started = time.perf_counter()
        sending = asyncio.create_task(ada.send("bea", files=[source]))
        (mail,) = (await bea.read(wait=PATIENCE)).messages
        (saved,) = await bea.save(mail.id, stage.folder / "saved")
        seconds = time.perf_counter() - started
        await sending
    assert saved.read_bytes() == source.read_bytes()
    return f"4 MiB file: {seconds:.1f} s, {stage.refusals()} refused"


async def _room(stage: Stage, size: int) -> str:
    names = [f"m{number}" for number in range(1, size)]

    async def open_all(stack: AsyncExitStack) -> list[Node]:
        return [await stack.enter_async_context(stage.open(name)) for name in ("owner", *names)]

    async def bring_in(owner: Node, member: Node, name: str) -> None:
        async def has_everyone() -> bool:
            return len((await member.rooms.get("all")).members) == size

        await owner.rooms.invite("all", name)
        await eventually(member.rooms.all, PATIENCE, pause=0.2)
        await member.rooms.join("all")
        await eventually(has_everyone, PATIENCE, pause=0.2)

    async with AsyncExitStack() as stack:
        owner, *members = await open_all(stack)
        for member in members:
            await befriend(owner, member)
    # Each part has new connections, which is as good as a quiet minute.
    async with AsyncExitStack() as stack:
        owner, *members = await open_all(stack)
        started = time.perf_counter()
        await owner.rooms.create("all")
        await asyncio.gather(*map(bring_in, [owner] * len(names), members, names))
        forming = time.perf_counter() - started
        await asyncio.sleep(size * limits.NOSTR_INTERVAL)  # for the last receipts
    async with AsyncExitStack() as stack:
        speaker, *others = reversed(await open_all(stack))
        await asyncio.gather(*(node.sync() for node in (speaker, *others)))
        times = []
        for _ in range(limits.NOSTR_BURST // len(others) + 3):
            started = time.perf_counter()
            await speaker.send("#all", TEXT)
            await asyncio.gather(*(texts(node, 1, PATIENCE) for node in others))
            times.append(time.perf_counter() - started)
    quick = next(number for number, each in enumerate([*times, PATIENCE]) if each > 3)
    return (
        f"Room of {size}: formed in {forming:.0f} s; a message reaches all in {times[0]:.1f} s; "
        f"after {quick} in a row, in {times[-1]:.1f} s; {stage.refusals()} refused"
    )


BENCHMARKS = {
    **{
        each.__name__: each
        for each in (first_message, one_message, at_once, two_killed, long_text, largest_file)
    },
    **{f"room_{size}": partial(_room, size=size) for size in (5, 10, 20)},
}


async def run(name: str) -> str:
    with scratch() as folder, NostrRelays() as started:
        relays = started.local(3, per_minute=60)
        async with proxies_for(relays) as proxies, AsyncExitStack() as stack:
            # TCP's handshake and TLS's. The upgrade to a WebSocket is the third round trip.
            links = [SlowLink(proxy.url, round_trip=ROUND_TRIP, handshakes=2) for proxy in proxies]
            urls = [stack.enter_context(link).url for link in links]
            os.environ["RECADO_NOSTR_RELAYS"] = ",".join(urls)
            return await BENCHMARKS[name](Stage(Path(folder).resolve(), relays, proxies))


if __name__ == "__main__":
    os.environ["RECADO_NOSTR_RELAYS"] = "off"
    for chosen in sys.argv[1:] or BENCHMARKS:
        print(uvloop.run(run(chosen)), flush=True)
