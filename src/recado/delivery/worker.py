"""The delivery worker: the one process of a home that uses its ratchets and its connections."""

import asyncio
import itertools
import logging
from contextlib import suppress
from functools import partial

from recado import limits
from recado.delivery import direct_receiver, receiver
from recado.delivery.sender import Sender
from recado.delivery.visits import Visits
from recado.errors import StorageError
from recado.store.failing_loops import supervised
from recado.store.home import Home
from recado.store.leases import DELIVERY, Lease, LeaseLost
from recado.store.profile import ca_of
from recado.transport.relay import Relays

log = logging.getLogger(__name__)

_RENEWAL = limits.LEASE / 3
_RENEWALS_BETWEEN_ERASURES = 60
_HEAD_START = 1  # seconds that receiving has before sending begins


async def run_when_leader(home: Home) -> None:
    """Be the worker whenever no other process is, until cancelled."""
    lease = Lease(home, DELIVERY)
    try:
        while True:
            home.require_in_place()
            # The first release moves no mail on Nostr, and puts none in a project's inbox.
            await home.changes.until(partial(lease.acquire, lease.is_held_by_first_release))
            try:
                # In a task of its own, as `supervise` explains.
                (fault,) = await asyncio.gather(_work(home, lease), return_exceptions=True)
                if fault:
                    raise fault
            except* LeaseLost:
                log.info("Another process delivers now")
    finally:
        with suppress(StorageError):  # then the lease runs out instead
            lease.release()


async def _work(home: Home, lease: Lease) -> None:
    async with Relays(ca_of(home.db)) as relays, asyncio.TaskGroup() as tasks:
        visits = Visits(home, lease, relays)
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


async def _renew(home: Home, lease: Lease) -> None:
    """Keep the lease, and now and then erase the deleted keys that linger in SQLite's log."""
    for renewals in itertools.count(1):
        await asyncio.sleep(_RENEWAL)
        home.require_in_place()
        with lease.write_unsynced():
            lease.renew()
        if renewals % _RENEWALS_BETWEEN_ERASURES == 0:
            home.db.empty_log()
