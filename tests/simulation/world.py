"""Puts recado on simulated clocks, disks and sockets, and runs a plot there."""

import asyncio
import itertools
import logging
import os
import random
import sqlite3
import tempfile
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path
from unittest import mock

from recado import limits
from recado.protocol import envelope
from simulation import disk
from simulation.loop import PROCESS, VirtualLoop
from simulation.machines import Person, Relay
from simulation.network import Session, Socket
from simulation.nostr_relay import NostrRelay
from simulation.notices import Notices
from simulation.truth import Truth

_EPOCH = 1_800_000_000
_HEALING = 10 * limits.MINUTE
_CANDIDATES = "RECADO_NOSTR_RELAYS"  # always set, so that the built-in ones are never chosen


class Violation(AssertionError):
    pass


class World(logging.Handler):
    def __init__(self, seed, folder, loop):
        super().__init__()
        self.chance, self.folder, self.loop = random.Random(seed), folder, loop
        self.verdict = loop.create_future()
        self.truth, self.trace = Truth(self.fail), []
        self.relays, self.people, self.tasks = {}, [], []
        self.is_stormy, self.meddling, self.kept_back = False, 0.0, defaultdict(list)
        self.doomed = []  # the Nostr relays that may fail for good
        self.inviter = None  # whose link has yet to make a friendship
        self.commits, self.crashes = 0, {}  # by the number of the commit

    def add_relay(self):
        url = f"http://127.0.0.1:{len(self.relays) + 1}"
        self.relays[url] = relay = Relay(self, f"relay{len(self.relays) + 1}", url)
        self.start(relay.keep_running())
        return relay

    def add_nostr_relay(self, habits):
        url = f"ws://127.0.0.1:{len(self.relays) + 1}"
        self.relays[url] = relay = NostrRelay(self, f"nostr{len(self.relays) + 1}", url, habits)
        os.environ[_CANDIDATES] = ",".join(url for url in self.relays if url.startswith("ws"))
        self.note(f"{relay.name}: {habits}")
        self.start(relay.keep_running())
        return relay

    def add_person(self, name, mailbox, processes=1):
        self.people.append(person := Person(self, name, mailbox))
        for slot in range(processes):
            self.start(person.keep_running(slot))
        return person

    async def befriend(self, pairs):
        for inviter, guest in pairs:
            await inviter.do(lambda node: node.sync())
            link = (await inviter.do(lambda node: node.friends.invite())).link
            await guest.do(lambda node, link=link: node.friends.add(link))
            for one, other in itertools.permutations([inviter, guest]):
                await one.do(lambda node, other=other: node.friends.get(other.name))
                one.friends.append(other)

    async def heal(self, within=_HEALING):
        """No more faults, though the clocks stay wrong. Then all must come right by itself."""
        self.is_stormy, homes = False, self.people
        deadline = self.loop.time() + within
        while late := next(self.truth.outstanding([home.disk.db for home in homes]), None):
            if self.loop.time() > deadline:
                raise Violation(late)
            await asyncio.sleep(1)
        await asyncio.sleep(limits.RESEND_FLOOR)  # for a repeat that is still on its way
        for home in homes:
            self.truth.check_order(home.disk.db)

    def start(self, work):
        def ended(task):
            if not task.cancelled() and task.exception():
                self.fail(task.exception())

        self.tasks.append(task := self.loop.create_task(work))
        task.add_done_callback(ended)
        return task

    def note(self, event):
        self.trace.append(f"{self.loop.time():10.6f} {event}")

    def fail(self, why):
        if not self.verdict.done():
            self.verdict.set_exception(why if isinstance(why, Exception) else Violation(why))

    def crash_due(self):
        self.commits += 1
        return self.crashes.get(self.commits)

    def emit(self, record):
        """The delivery worker survives its own bugs, and only logs them."""
        process = PROCESS.get()
        if process and process.is_dead:
            return
        if record.levelno < logging.ERROR:
            self.note(f"{process.machine.name}: {record.getMessage()}")
        else:
            self.fail(f"logged: {self.format(record)}")

    def stand_ins(self):
        real_connect, real_seal = sqlite3.connect, envelope.seal

        def connect(path, *arguments, **options):
            if path == ":memory:" or path.suffix == ".backup":  # a backup, or its draft
                return real_connect(path, *arguments, **options)
            path.write_bytes(b"?")  # an empty file is a lost database
            return disk.Connection(PROCESS.get())

        def seal(me, to, ratchet, batch):
            self.truth.sealed(sealed := real_seal(me, to, ratchet, batch), batch)
            receipt = ", a receipt" * bool(batch.got) + ", a plea to resend" * batch.resend
            self.note(f"{PROCESS.get().machine.name}: seals {len(batch.items)} messages{receipt}")
            return sealed

        async def at_once(function, *arguments):  # a thread would not keep to the virtual clock
            return function(*arguments)

        def wall_clock():
            process = PROCESS.get()
            return _EPOCH + self.loop.time() + (process.machine.skew if process else 0)

        return {
            "time.time": wall_clock,
            "time.monotonic": self.loop.time,
            "sqlite3.connect": connect,
            "asyncio.to_thread": at_once,
            "aiohttp.ClientSession": lambda **_: Session(self),
            "aiohttp.TCPConnector": dict,
            "random.uniform": self.chance.uniform,
            "recado.protocol.envelope.seal": seal,
            "recado.store.home.Notices": Notices,
            "recado.transport.relay_socket.tap": Socket.tap,
            "logging.root.handlers": [self],
        }

    async def play(self, plot):
        def ended(_):
            if not self.verdict.done():
                self.verdict.set_result(None)

        self.start(plot(self)).add_done_callback(ended)
        try:
            await asyncio.wait_for(self.verdict, 2 * limits.HOUR)
        finally:
            for machine in [*self.relays.values(), *self.people]:
                for process in machine.processes.values():
                    process.kill()
            while others := asyncio.all_tasks() - {asyncio.current_task()}:
                for task in others:
                    task.cancel()
                await asyncio.gather(*others, return_exceptions=True)


def run(plot, seed):
    """Gives the world as it ended, or raises with its trace."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        world = World(seed, folder, loop := VirtualLoop())
        stack.callback(loop.close)
        stack.callback(logging.root.setLevel, logging.root.level)
        logging.root.setLevel(logging.INFO)
        loop.set_exception_handler(lambda *_: None)  # the dead leave failed futures behind
        stack.enter_context(mock.patch.dict(os.environ, {_CANDIDATES: "off"}))
        for target, stand_in in world.stand_ins().items():
            stack.enter_context(mock.patch(target, stand_in))
        try:
            loop.run_until_complete(world.play(plot))
        except Exception as error:
            error.add_note("\n".join([*world.trace, f"seed {seed}"]))
            raise
    return world
