"""The half of the courier that takes envelopes to friends' relays.

One envelope is under way for each friend, so order needs no care, and whatever is queued
meanwhile shares the next one. A lone message never waits for company.
"""

import asyncio
import logging
import math

from recado.errors import RecadoError, StorageError
from recado.node import channel, sealing
from recado.node.channel import Channel
from recado.node.collector import Collector
from recado.node.home import Home
from recado.node.lease import Lease
from recado.node.peer import Peer
from recado.node.profile import Profile
from recado.protocol.address import require_tls
from recado.routes.relay import RelayLink, Relays

log = logging.getLogger(__name__)


class Dispatcher:
    def __init__(self, home: Home, lease: Lease, relays: Relays, collector: Collector) -> None:
        self._home = home
        self._lease = lease
        self._relays = relays
        self._collector = collector
        self._under_way: set[int] = set()

    async def run(self) -> None:
        async with asyncio.TaskGroup() as visits:
            while True:
                now, wake_at = self._home.now(), math.inf
                for peer, due in channel.schedule(self._home.db):
                    if due > now:
                        wake_at = min(wake_at, due)
                    elif peer not in self._under_way:
                        self._under_way.add(peer)
                        visits.create_task(self._visit(peer))
                await self._home.changed(wake_at - now)

    async def _visit(self, peer_id: int) -> None:
        """Every way through ends in a commit, which makes `run` look again."""
        home = self._home
        peer = Peer.get(home.db, peer_id)
        try:
            # Their answer may be waiting in our mailbox.
            if sealing.is_overdue(peer, home.now()) and self._collector.is_up_to_date:
                with self._lease.write():
                    sealing.abandon(home, peer_id)
            elif sealing.has_batch(peer, Channel.get(home.db, peer_id)):
                await self._deposit(peer, await self._link_to(peer))
            else:
                await self._probe(peer, await self._link_to(peer))
        except StorageError:
            raise
        except RecadoError as error:
            log.info("Could not deliver: %s", error.code)
            with self._lease.write():
                sealing.refused(home, peer, error)
        finally:
            self._under_way.remove(peer_id)

    async def _deposit(self, peer: Peer, link: RelayLink) -> None:
        with self._lease.write():
            parcel = sealing.seal_next(self._home, peer.id)
        if parcel:
            await link.deposit(parcel.to, parcel.token, parcel.envelope)
            with self._lease.write():
                sealing.deposited(self._home, parcel)

    async def _probe(self, peer: Peer, link: RelayLink) -> None:
        before = Channel.get(self._home.db, peer.id)
        held = before.digest is not None and await link.holds(peer.fingerprint, before.digest)
        with self._lease.write():
            sealing.probed(self._home, before, held=held)

    async def _link_to(self, peer: Peer) -> RelayLink:
        if peer.relay is None:
            raise RecadoError(
                "no_route",
                f"{peer.name} has no relay.",
                "Mail for them stays queued until they have one.",
            )
        require_tls(peer.relay, allow_http=Profile.of(self._home.db).allow_http)
        return await self._relays.link(peer.relay)
