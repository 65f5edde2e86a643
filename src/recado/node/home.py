"""A home: the folder of one identity, and the database that all its processes share."""

import asyncio
import math
import os
import re
import shlex
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import platformdirs

from recado import limits
from recado.errors import RecadoError, StorageError, quoted
from recado.node.kinds import Kinds
from recado.sqlite import Database, GroupCommit, Schema, unwritable

T = TypeVar("T")
Rider = Callable[[], Iterable[Callable[[], object]]]  # gives what to do once it is on the disk

SCHEMA = Schema("home or backup", "recado.node", 0x72636448)
DATABASE = "home.db"

_LONGEST_NAP = 0.5  # some conditions, like a lease running out, come true without a write


def locate(profile: str | None = None) -> Path:
    if profile is None and (chosen := os.environ.get("RECADO_HOME", "").strip()):
        return Path(chosen).expanduser().absolute()
    name = (profile or "default").strip().lower()
    if not re.fullmatch(r"\w[\w.-]{0,63}", name):
        raise RecadoError(
            "bad_profile",
            f"{quoted(name)} cannot be the name of a profile.",
            "Use letters, digits and dashes. For a folder of your own, set RECADO_HOME.",
        )
    return platformdirs.user_data_path("recado", appauthor=False) / name


def make_folder(path: Path) -> None:
    try:
        path.mkdir(0o700, parents=True, exist_ok=True)
        if not (path / DATABASE).exists():
            path.chmod(0o700)
    except OSError as error:
        raise unwritable(path, error) from None


class Home:
    def __init__(self, path: Path, clock: Callable[[], float] = time.time) -> None:
        make_folder(path)
        self.path = path
        self.now = clock
        self.db = Database(path / DATABASE, SCHEMA)
        self.kinds = Kinds()
        self.together = GroupCommit(self._commit_all).submit  # for writes that can share a commit
        self._riders: list[Rider] = []
        self._sleepers: set[asyncio.Future[None]] = set()

    def command(self, words: str) -> str:
        """A command line that reaches this home from the owner's own terminal."""
        if self.path == locate("default"):
            return f"recado {words}"
        if self.path.parent == locate("default").parent:
            return f"recado {words} --profile {shlex.quote(self.path.name)}"
        return f"RECADO_HOME={shlex.quote(str(self.path))} recado {words}"

    @contextmanager
    def write(self) -> Iterator[None]:
        """A transaction, after which everything in this process that waits looks again."""
        riders = [] if self.db.in_transaction else self._riders
        with self.db.transaction():
            yield
            sequels = [sequel for ride in riders for sequel in ride()]
        for sequel in sequels:
            sequel()
        self.notify()

    @contextmanager
    def riding(self, rider: Rider) -> Iterator[None]:
        """For the length of the block, `rider` adds its writes to each commit of this process.

        So a message is sealed in the commit that queues it, and a task is claimed in the one that
        stores it. That saves half the syncs of a round trip.
        """
        self._riders.append(rider)
        try:
            yield
        finally:
            self._riders.remove(rider)

    def notify(self) -> None:
        for sleeper in self._sleepers:
            _wake(sleeper)

    async def changed(self, timeout: float) -> None:
        """Sleep until something may have changed, here or in another process."""
        loop = asyncio.get_running_loop()
        sleeper = loop.create_future()
        timer = loop.call_later(min(timeout, _LONGEST_NAP), _wake, sleeper)
        self._sleepers.add(sleeper)
        try:
            await sleeper
        finally:
            timer.cancel()
            self._sleepers.remove(sleeper)

    async def until(self, look: Callable[[], T], timeout: float = math.inf) -> T:
        """The first true result of `look`, or its last when time is up."""
        deadline = time.monotonic() + timeout
        while not (found := look()) and (left := deadline - time.monotonic()) > 0:
            await self.changed(left)
        return found

    async def watch(self) -> None:
        """Notice other processes' commits. Each look reads one counter in shared memory."""
        known = None
        while True:
            try:
                version = self.db.value("PRAGMA data_version")
            except StorageError:  # whoever is woken meets the same error, and can report it
                version = None
            if version != known:
                known = version
                self.notify()
            await asyncio.sleep(limits.POLL)

    def _commit_all(self, writes: list[Callable[[], Any]]) -> list[Any]:
        outcomes = []
        with self.write():
            for write in writes:
                try:
                    with self.db.transaction():
                        outcomes.append(write())
                except StorageError:
                    raise
                except Exception as error:  # one caller's mistake must not fail the others
                    outcomes.append(error)
        return outcomes


def _wake(sleeper: asyncio.Future[None]) -> None:
    if not sleeper.done():
        sleeper.set_result(None)
