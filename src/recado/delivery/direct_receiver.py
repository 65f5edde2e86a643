"""Opening the envelopes that came by the direct route."""

import asyncio
from collections.abc import Callable

from recado import limits
from recado.delivery.open import open_or_drop
from recado.store import direct_addresses
from recado.store.home import Home
from recado.store.leases import Lease


async def run(home: Home, lease: Lease) -> None:
    """Open each as it is stored: in that very commit, if this process is the listener too."""

    def open_waiting() -> list[Callable[[], None]]:
        if direct_addresses.has_envelopes(home.db) and lease.is_ours():
            for envelope in direct_addresses.take_envelopes(home.db, limits.PAGE_ENVELOPES):
                open_or_drop(home, envelope)
        return []

    with home.before_commit(open_waiting):
        while True:
            while direct_addresses.has_envelopes(home.db):
                lease.check()
                home.run_commit_steps()
                await asyncio.sleep(0)
            await home.changes.wait(on=direct_addresses.ENVELOPE_TOPICS)
