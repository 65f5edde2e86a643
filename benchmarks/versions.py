"""Today's source and the first release, each as people at a relay, driven in the same way."""

import asyncio
import compileall
import itertools
import json
import sys
import time
from collections.abc import AsyncIterator, Awaitable
from contextlib import AsyncExitStack, asynccontextmanager
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from common import scratch
from staging import relay_on

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.release import RELEASES, ROOT, TODAY, Version, install, running
from support.slow_link import KBIT, MBIT, SlowLink

__all__ = ["KBIT", "MBIT", "RELEASE", "Remote", "Setup", "Stage", "setups", "staged", "timed"]

RELEASE = RELEASES[0][:7]


class Setup(NamedTuple):
    client: Version
    relay: Version


@cache
def setups() -> tuple[Setup, Setup, Setup]:
    """Today's source, the release, and today's client at the release's relay."""
    release = install(RELEASES[0], ROOT / f".venv-{RELEASE}")
    for version in (TODAY, release):
        compileall.compile_dir(version.package, quiet=1)
    return Setup(TODAY, TODAY), Setup(release, release), Setup(TODAY, release)


class Remote:
    """A process of `driven_node.py`. Calls may overlap."""

    def __init__(self, process: asyncio.subprocess.Process) -> None:
        self.pid, self._process = process.pid, process
        self._numbers, self._answers, self._reading = itertools.count(), {}, asyncio.Lock()

    async def __call__(self, method: str, *arguments: object) -> Any:
        number = next(self._numbers)
        line = json.dumps([number, method, *arguments], default=str)
        self._process.stdin.write(f"{line}\n".encode())
        while number not in self._answers:
            async with self._reading:
                if number not in self._answers:
                    answer = await self._process.stdout.readline()
                    assert answer, f"the node ended during {method}"
                    self._answers.update([json.loads(answer)])
        return self._answers.pop(number)


class Stage:
    """A relay, and people whose mailboxes are at `url`: the link's if there is one."""

    def __init__(self, stack: AsyncExitStack, setup: Setup, has_link: bool) -> None:
        self._stack, self._client = stack, setup.client
        self.folder = Path(stack.enter_context(scratch())).resolve()
        relay = relay_on(f"{self.folder}/relay.db", setup.relay.python)
        self.url, self.relay_pid = stack.enter_context(relay)
        if has_link:
            self.link = stack.enter_context(SlowLink(self.url))
            self.url = self.link.url

    async def spawn(self, name: str, *words: object) -> asyncio.subprocess.Process:
        """Run the client's Python for that person, until the stage ends."""
        env = self._client.person(self.folder / name, self.url).env | {"RECADO_NOSTR_RELAYS": "off"}
        process = running(self._client.command(*words), env=env, cwd=self.folder)
        return await self._stack.enter_async_context(process)

    async def command(self, name: str, *words: str) -> None:
        process = await self.spawn(name, "-m", "recado", *words)
        output, _ = await process.communicate()
        assert process.returncode == 0, output

    async def node(self, name: str, *, is_exempt: bool = False) -> Remote:
        """An open node. An exempt one goes round the link."""
        remote = Remote(
            await self.spawn(name, Path(__file__).resolve().with_name("driven_node.py"))
        )
        if is_exempt:
            self.link.exempt(remote.pid)
        await remote("open")
        return remote

    async def friend(self, inviter: Remote, name: str, *, is_exempt: bool = False) -> Remote:
        guest = await self.node(name, is_exempt=is_exempt)
        await guest("join", await inviter("invite"))
        return guest


@asynccontextmanager
async def staged(setup: Setup, *, has_link: bool = False) -> AsyncIterator[Stage]:
    async with AsyncExitStack() as stack:
        yield Stage(stack, setup, has_link)


async def timed(work: Awaitable[object]) -> float:
    started = time.perf_counter()
    await work
    return time.perf_counter() - started
