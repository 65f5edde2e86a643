"""The delivery worker: the one process of a home that uses its ratchets and its connections."""

import asyncio
import itertools
import logging
from collections.abc import Awaitable
from contextlib import suppress
from functools import partial

from recado import limits
from recado.delivery import direct_receiver, receiver
from recado.delivery.sender import Sender
from recado.delivery.visits import Visits
from recado.errors import StorageError
from recado.store import leases
from recado.store.failing_loops import supervised
from recado.store.home import Home
from recado.store.leases import DELIVERY, Lease, LeaseLost
from recado.store.profile import ca_of
from recado.transport.relay import Relays
from recado.util.tasks import tick, until_tick

log = logging.getLogger(__name__)

_RENEWAL = limits.LEASE / 3
_RENEWALS_BETWEEN_ERASURES = 60
_HEAD_START = 1  # seconds that receiving has before sending begins


class Worker:
    def __init__(self, home: Home) -> None:
        self._home = home
        self._at_work: tuple[Relays, Visits] | None = None

    async def run_when_leader(self) -> None:
        """Deliver whenever no other process does, until cancelled."""
        home, lease = self._home, Lease(self._home, DELIVERY)
        try:
            while True:
                home.require_in_place()
                # The first release moves no mail on Nostr, and puts none in a project's inbox.
                while not lease.acquire(lease.is_held_by_first_release):
                    await home.changes.wait(until_tick(_RENEWAL), leases.TOPICS)
                try:
                    # In a task of its own, as `supervise` explains.
                    (fault,) = await asyncio.gather(self._work(lease), return_exceptions=True)
                    if fault:
                        raise fault
                except* LeaseLost:
                    log.info("Another process delivers now")
                finally:
                    self._at_work = None
        finally:
            with suppress(StorageError):  # then the lease runs out instead
                lease.release()

    async def finish_receiving(self) -> None:
        """Wait for the page that is arriving at this process, which would be lost if it ended."""
        if self._at_work:
            await _for_a_while(self._at_work[1].finish_page())

    async def finish_sending(self) -> None:
        """The same for a large envelope or a chunk that is leaving."""
        if self._at_work:
            await _for_a_while(self._at_work[0].sending.finish())

    async def _work(self, lease: Lease) -> None:
        home = self._home
        async with Relays(ca_of(home.db)) as relays, asyncio.TaskGroup() as tasks:
            visits = Visits(home, lease, relays)
            self._at_work = relays, visits
            tasks.create_task(_renew(home, lease))
            tasks.create_task(direct_receiver.run(home, lease))
            tasks.create_task(receiver.run(home, lease, relays, visits))
            # Receipts and goodbyes may be waiting, and would make some of the sending needless.
            with suppress(TimeoutError):
                async with asyncio.timeout(_HEAD_START):
                    await visits.has_tried.wait()
            tasks.create_task(Sender(home, lease, relays, visits).run())
            for name, loop in home.registry.background_tasks.items():
                # Each under its own supervisor, so that none can stop the mail.
                tasks.create_task(supervised(home.path, name, partial(loop, home, lease, relays)))


async def _for_a_while(waiting: Awaitable[None]) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(limits.LINGER):
            await waiting


async def _renew(home: Home, lease: Lease) -> None:
    """Keep the lease, and now and then erase the deleted keys that linger in SQLite's log."""
    for renewals in itertools.count(1):
        await tick(_RENEWAL)
        home.require_in_place()
        with lease.write_unsynced():
            lease.renew()
        if renewals % _RENEWALS_BETWEEN_ERASURES == 0:
            home.db.empty_log()
