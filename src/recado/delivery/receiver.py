"""Collecting from our own mailbox, wherever it is at the time."""

from recado import limits
from recado.delivery.nostr.receiver import NostrReceiver
from recado.delivery.relay_receiver import RelayReceiver
from recado.delivery.visits import Visits
from recado.store.home import Home
from recado.store.leases import Lease
from recado.transport.relay import Relays


async def run(home: Home, lease: Lease, relays: Relays, visits: Visits) -> None:
    while True:
        mailbox = visits.begin()
        if isinstance(mailbox, str):
            await RelayReceiver(home, lease, relays, visits, mailbox).run()
        elif mailbox:
            await NostrReceiver(home, lease, relays, visits, mailbox).run()
        else:
            await visits.leave_forwarding_card()
            visits.rotate_if_due()
            visits.complete(None)
            await visits.until_requested(limits.HOUR)
