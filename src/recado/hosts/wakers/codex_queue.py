"""Waking Codex's idle threads with `codex queue`, from the MCP server that Codex started."""

import asyncio
import math
import time
from contextlib import closing, suppress
from functools import partial

import psutil

from recado.errors import StorageError
from recado.hosts import detect
from recado.hosts.wakers import loop
from recado.sessions import sessions, wake_ups
from recado.store.home import Home
from recado.store.process_locks import ProcessLock, is_held
from recado.util import programs
from recado.util.tasks import background

_UNLOADING = 75  # seconds; Codex ends a thread about 60 after its last terminal has left


class CodexThreads:
    """Wakes the threads of our Codex that have no waker, since a server is not told its own."""

    def __init__(self, home: Home, project: int) -> None:
        self._home = home
        self._project = project
        self._codex = detect.our_host("codex")
        self._own: set[str] = set()

    def note(self, thread: str) -> None:
        """Note the thread that a tool call names. It is all we learn if hooks are not trusted."""
        if self._codex and thread not in self._own:
            self._own.add(thread)
            with suppress(StorageError), self._home.write():
                if not sessions.is_busy(self._home, thread):
                    sessions.touch(self._home, thread, "codex", busy=False)
                sessions.set_process(self._home, thread, self._codex.pid)
                sessions.set_project(self._home, thread, self._project)

    async def run(self) -> None:
        """Serve each thread of our Codex that has no waker, until cancelled."""
        if self._codex is None or detect.is_headless(self._codex):
            return
        is_daemon = "--managed-daemon" in detect.arguments(self._codex)
        taken: dict[str, asyncio.Task[None]] = {}
        async with asyncio.TaskGroup() as threads:
            while True:
                for thread in self._without_waker(self._codex.pid):
                    if thread not in taken or taken[thread].done():
                        taken[thread] = threads.create_task(self._serve(thread, is_daemon))
                await asyncio.sleep(0.5)

    def close(self) -> None:
        with suppress(StorageError):
            for thread in self._own:
                sessions.end(self._home, thread)

    def _without_waker(self, pid: int) -> list[str]:
        rows = sessions.wakers_in(self._home, pid).items()
        return [id for id, lock in rows if not (lock and is_held(self._home.path, lock))]

    async def _serve(self, thread: str, is_daemon: bool) -> None:
        home, terminals = self._home, _OpenTerminals(self._home, thread)

        async def is_watched() -> bool:
            return not is_daemon or terminals.is_there()

        def is_ours(lock: ProcessLock) -> bool:
            return sessions.exists(home, thread) and sessions.waker_of(home, thread) in (
                lock.id,
                None,
            )

        while sessions.exists(home, thread):
            if not await is_watched():
                await asyncio.sleep(1)
                continue
            with closing(ProcessLock(home.path)) as lock:
                sessions.set_waker(home, thread, lock.id)
                async with background(loop.run(home, thread, _queue, is_watched)):
                    while is_ours(lock) and await is_watched():
                        await asyncio.sleep(0.5)
            if not is_ours(lock):
                return


class _OpenTerminals:
    """A thread outlives its terminal in Codex's daemon, which does not say whose it is.

    So it counts as watched while every Codex terminal that was open at its last turn still is.
    If one closes, we wait until Codex would have ended the thread, and then count again.
    """

    def __init__(self, home: Home, thread: str) -> None:
        self._active_at = partial(sessions.active_at, home, thread)
        self._counted_for: float | None = None
        self._terminals: list[psutil.Process] = []
        self._recount_at = math.inf

    def is_there(self) -> bool:
        now = time.monotonic()
        is_intact = all(map(_is_alive, self._terminals))
        if not is_intact or not self._terminals:
            self._recount_at = min(self._recount_at, now + _UNLOADING)
        if now >= self._recount_at or (is_intact and self._counted_for != self._active_at()):
            self._terminals, self._counted_for = detect.codex_terminals(), self._active_at()
            self._recount_at, is_intact = math.inf, True
        return is_intact and bool(self._terminals)


def _is_alive(process: psutil.Process) -> bool:
    with suppress(psutil.Error):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


async def _queue(wake: wake_ups.Wake) -> None:
    await programs.run("codex", "queue", "--thread", wake.session, "--message", wake.line)
