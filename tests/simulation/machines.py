"""Computers that run a real relay or a real node, and start it again whenever it ends."""

import asyncio
import time
from contextlib import suppress
from typing import NamedTuple

from recado import Node, RecadoError, limits
from recado.errors import StorageError
from recado.relay.connection import Connection
from recado.relay.options import RelayOptions
from recado.relay.rules import Quotas
from recado.relay.sqlite.store import SqliteStore
from recado.relay.state import RelayState
from recado.service import setup
from recado.service.owner import OwnerService
from recado.store import sync_requests
from recado.util.tasks import background
from simulation.disk import Disk
from simulation.loop import PROCESS, Process


class Crash(NamedTuple):
    is_before: bool  # the commit, or else just after it
    cuts_power: bool


CRASHES = Crash(True, True), Crash(False, True), Crash(False, False)


class Machine:
    def __init__(self, world, name):
        self.world, self.name, self.chance = world, name, world.chance
        self.path = world.folder / name
        self.disk, self.copy = Disk(), None
        self.processes, self.listeners = {}, {}
        self.skew = self.cut_off_until = 0.0
        self.fuse = None  # the commits left, and the crash at the last of them

    async def keep_running(self, slot=0):
        while True:
            self.processes[slot] = process = Process(self)
            await asyncio.wait([task := process.spawn(self.run(slot))])
            if not (process.is_dead or task.cancelled()):
                task.result()
            process.kill()
            await asyncio.sleep(self.chance.choice([0.01, 0.5, 2, 10 * self.world.is_stormy]))

    def crash_due(self):
        if self.fuse:
            left, crash = self.fuse
            self.fuse = (left - 1, crash) if left else None
            return None if left else crash
        return self.world.crash_due()

    def crash(self, process, crash):
        self.world.note(f"{self.name}: {crash}")
        if crash.cuts_power:
            self.cut_power()
        else:
            process.kill()

    def cut_power(self):
        for process in self.processes.values():
            process.kill(silently=self.chance.random() < 0.3)
        self.disk.lose_power(self.chance)


class Relay(Machine):
    def __init__(self, world, name, url):
        super().__init__(world, name)
        self.url, self._hub = url, None

    @property
    def is_up(self):
        return self._hub is not None and not self.processes[0].is_dead

    async def run(self, _):
        try:
            store = _MeddlingStore(self.path, self.world)
            self._hub = RelayState(store, RelayOptions())
            while True:
                await store.expire(time.time())
                await asyncio.sleep(limits.MINUTE)
        finally:
            self._hub = None

    def accept(self, socket):
        async def serve(connection):
            with suppress(ConnectionError):
                await connection.serve()

        self.processes[0].spawn(serve(Connection(self._hub, socket, b"", "127.0.0.1")))

    def committed(self, *, is_synced, is_last):
        if is_synced:
            self.world.truth.relay_synced(self.disk.db)


class _MeddlingStore(SqliteStore):
    """Drops an envelope, repeats it, or holds it back until later ones have gone."""

    def __init__(self, path, world):
        super().__init__(path, Quotas())
        self._world = world

    async def collect(self, owner, done, most):
        world, kept, page = self._world, self._world.kept_back[owner], []
        honest = await super().collect(owner, done, most)
        for id, envelope in honest.envelopes:
            fate = world.is_stormy and world.chance.random() < world.meddling
            fate = fate and world.chance.choice(["drop", "repeat", "reorder"])
            page.append((id, b"" if fate in ("drop", "reorder") else envelope))
            if fate:
                world.note(fate)
                kept += [envelope] * (fate != "drop")
        if page and kept and world.chance.random() < 0.3:
            late = kept.pop(world.chance.randrange(len(kept)))
            page.insert(world.chance.randrange(len(page) + 1), (0, late))
        return honest._replace(envelopes=page)


class Person(Machine):
    """Its first process writes and reads. A second only reads, and may take over delivery."""

    def __init__(self, world, name, mailbox):
        """`mailbox` is a recado relay, or a list of Nostr relays."""
        super().__init__(world, name)
        self.mailbox, self.node, self.home, self.friends = mailbox, None, None, []
        self.reads_from = 0.0  # the time until which nobody here reads

    async def run(self, slot):
        async with (
            OwnerService.open(self.path, self._settings()) as service,
            background(self._read(node := Node(service, None))),
        ):
            if slot == 0:
                self.node, self.home = node, service.home
            try:
                await asyncio.Event().wait()
            finally:
                if self.node is node:
                    self.node = None

    async def do(self, work):
        """In its first process, and again if that fails, as its owner would."""
        while True:
            if self.node and not self.processes[0].is_dead:
                await asyncio.wait([task := self.processes[0].spawn(work(self.node))])
                if not (task.cancelled() or isinstance(task.exception(), RecadoError)):
                    return task.result()
            await asyncio.sleep(0.5)

    async def send(self, friend, count, padding=0):
        async def one(node):
            message = self.world.truth.write(self.name, friend.name, padding)
            await node.send(friend.name, message.words)
            self.world.truth.accepted(message)

        async def burst(node):
            await asyncio.gather(*(one(node) for _ in range(count)))

        await self.do(burst)

    async def rotate_keys(self):
        async def age(_):
            with (home := self.home).write():
                home.db.run("UPDATE profile SET rotated_at = rotated_at - ?", limits.KEY_LIFETIME)
                sync_requests.request(home.db)

        await self.do(age)

    async def move(self, mailbox):
        async def change(_):
            setup.change(self.home, self._settings())

        self.mailbox = mailbox
        await self.do(change)

    def committed(self, **how):
        self.world.truth.home_committed(self.disk.db, **how)

    def _settings(self):
        if isinstance(self.mailbox, Relay):
            return setup.Settings(self.name, self.mailbox.url)
        return setup.Settings(self.name, nostr=tuple(relay.url for relay in self.mailbox))

    async def _read(self, node):
        with suppress(StorageError):
            while not PROCESS.get().is_dead:
                await asyncio.sleep(max(self.reads_from - self.world.loop.time(), 0))
                page = await node.read(limit=self.chance.randint(1, 5), wait=limits.HOUR)
                for mail in page.messages:
                    self.world.truth.read(mail.text)
                await asyncio.sleep(self.chance.choice([0, 0.1, 1]))
