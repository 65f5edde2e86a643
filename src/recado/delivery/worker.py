"""The courier: the one process of a home that uses its ratchets and its connections."""

import asyncio
import itertools
import logging
from contextlib import suppress
from functools import partial

from recado import limits
from recado.delivery import direct_receiver
from recado.delivery.relay_receiver import RelayReceiver
from recado.delivery.sender import Sender
from recado.errors import StorageError
from recado.store.home import Home
from recado.store.leases import Lease, LeaseLost
from recado.transport.relay import Relays

log = logging.getLogger(__name__)

_RENEWAL = limits.LEASE / 3
_RENEWALS_BETWEEN_ERASURES = 60
_HEAD_START = 1  # seconds


async def stand_by(home: Home) -> None:
    """Be the courier whenever nobody else is, until cancelled."""
    lease = Lease(home, "courier")
    try:
        while True:
            await home.until(lease.acquire)
            try:
                # In a task of its own, as `supervise` explains.
                (fault,) = await asyncio.gather(_serve(home, lease), return_exceptions=True)
                if fault:
                    raise fault
            except* LeaseLost:
                log.info("Another process is the courier now")
    finally:
        with suppress(StorageError):  # then the lease runs out instead
            lease.release()


async def _serve(home: Home, lease: Lease) -> None:
    async with Relays() as relays, asyncio.TaskGroup() as tasks:
        collector = RelayReceiver(home, lease, relays)
        tasks.create_task(_keep_house(home, lease))
        tasks.create_task(direct_receiver.run(home, lease))
        tasks.create_task(collector.run())
        # Receipts and goodbyes may be waiting, and would make some of the sending needless.
        with suppress(TimeoutError):
            async with asyncio.timeout(_HEAD_START):
                await collector.has_tried.wait()
        tasks.create_task(Sender(home, lease, relays, collector).run())
        for name, loop in home.kinds.rounds.items():  # apart, so that none can stop the mail
            tasks.create_task(home.supervise(name, partial(loop, lease, relays)))


async def _keep_house(home: Home, lease: Lease) -> None:
    for renewals in itertools.count(1):
        await asyncio.sleep(_RENEWAL)
        with lease.jot():
            lease.renew()
        if renewals % _RENEWALS_BETWEEN_ERASURES == 0:
            home.db.empty_log()
