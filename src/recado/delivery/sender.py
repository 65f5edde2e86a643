"""The half of the courier that takes envelopes to friends: directly, or else to their relays.

One envelope is under way for each friend, so order needs no care, and whatever is queued
meanwhile shares the next one. A lone message never waits for company.
"""

import asyncio
import logging
import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial

from recado.delivery import seal
from recado.delivery.direct_sender import DirectSender
from recado.delivery.relay_receiver import RelayReceiver
from recado.delivery.seal import SealedBatch
from recado.errors import Malformed, RecadoError, RelayError, StorageError, unexpected
from recado.protocol.address import require_tls
from recado.store import channels
from recado.store.channels import Channel
from recado.store.home import Home
from recado.store.leases import Lease, LeaseLost
from recado.store.peers import ACTIVE, Peer
from recado.store.profile import Profile
from recado.transport.relay import RelayLink, Relays

log = logging.getLogger(__name__)

_BAD_VALUES = LookupError, TypeError, ValueError  # of a damaged row; `_visit` reports them


class Sender:
    def __init__(self, home: Home, lease: Lease, relays: Relays, collector: RelayReceiver) -> None:
        self._home = home
        self._lease = lease
        self._relays = relays
        self._collector = collector
        self._doors = DirectSender(home, lease, relays.http)
        self._under_way: set[int] = set()
        self._visits = asyncio.TaskGroup()

    async def run(self) -> None:
        async with self._visits:
            with self._home.riding(self._seal_what_is_due):
                now = math.inf  # the clock may have been set back since the last courier
                while True:
                    before, now, wake_at = now, self._home.now(), math.inf
                    if now < before:
                        with self._lease.jot():
                            channels.hurry(self._home.db, now)
                    for peer, due in channels.schedule(self._home.db):
                        if due > now:
                            wake_at = min(wake_at, due)
                        elif peer not in self._under_way:
                            self._set_out(peer)
                    await self._home.changed(wake_at - now)

    def _seal_what_is_due(self) -> Iterator[Callable[[], None]]:
        """The short way, for friends to whom a link is up. `_visit` deals with all else."""
        home, now = self._home, self._home.now()
        for id, due in channels.schedule(home.db):
            if due > now or id in self._under_way or not self._lease.is_ours():
                continue
            peer, parcel = Peer.get(home.db, id), None
            if peer.state == ACTIVE and (self._doors.is_up(id) or self._relays.is_up(peer.relay)):
                with suppress(Malformed, *_BAD_VALUES), home.db.transaction():
                    parcel = seal.seal_next(home, id)
            if parcel:
                yield partial(self._set_out, id, parcel)

    def _set_out(self, peer: int, parcel: SealedBatch | None = None) -> None:
        visit = self._visit(peer, parcel)
        try:
            self._visits.create_task(visit)
        except RuntimeError:  # the courier is stopping; the next one seals the messages afresh
            visit.close()
        self._under_way.add(peer)

    async def _visit(self, peer_id: int, parcel: SealedBatch | None) -> None:
        """Every way through ends in a commit, which makes `run` look again."""
        home = self._home
        peer = Peer.get(home.db, peer_id)
        try:
            if peer.gateway:
                await home.kinds.gateways[peer.gateway](peer_id, self._lease, self._relays.http)
            # Their answer may be waiting in our mailbox.
            elif seal.is_overdue(peer, home.now()) and self._collector.is_up_to_date:
                with self._lease.write():
                    seal.abandon(home, peer_id)
            elif parcel or seal.has_batch(peer, Channel.get(home.db, peer_id)):
                await self._deposit(peer, parcel)
            else:
                await self._probe(peer)
        except (StorageError, LeaseLost):
            raise
        except Exception as fault:  # one friend's trouble must not hold up the others
            error = unexpected(fault)
            level = logging.INFO if error is fault else logging.ERROR
            log.log(level, "Could not deliver: %s", error.code)
            with self._lease.write():
                seal.refused(home, peer, error)
        finally:
            self._under_way.remove(peer_id)

    async def _deposit(self, peer: Peer, parcel: SealedBatch | None) -> None:
        """Nothing is sealed until a route answers, since each seal advances the ratchet."""
        if door := self._doors.worth_trying(peer):
            try:
                await self._doors.find(door)
                if parcel := parcel or self._seal(peer):
                    await self._doors.deposit(door, parcel.envelope)
                    with self._lease.jot():
                        seal.deposited(self._home, parcel, is_direct=True)
                return
            except RelayError as error:
                if peer.relay is None or error.code == "stale_card":
                    raise
        link = await self._link_to(peer)
        if parcel := parcel or self._seal(peer):
            try:
                await link.deposit(parcel.to, parcel.token, parcel.envelope)
            except RelayError as error:
                if error.code == "stale_card":  # it may be the relay's that is stale
                    with suppress(RelayError):
                        await link.remind(peer.identity, peer.card)
                raise
            with self._lease.jot():
                seal.deposited(self._home, parcel)

    def _seal(self, peer: Peer) -> SealedBatch | None:
        with self._lease.write():
            return seal.seal_next(self._home, peer.id)

    async def _probe(self, peer: Peer) -> None:
        before, held = Channel.get(self._home.db, peer.id), False
        try:
            if before.digest is not None:
                held = await (await self._link_to(peer)).holds(peer.identity, before.digest)
        except RelayError:
            if not (door := self._doors.worth_trying(peer)):
                raise
            await self._doors.find(door)  # their relay is away, and they may not be
        with self._lease.write():
            seal.probed(self._home, before, held=held)

    async def _link_to(self, peer: Peer) -> RelayLink:
        if peer.relay is None:
            raise RecadoError(
                "no_route",
                f"{peer.name} has no relay, and no direct address that we know.",
                "Mail for them stays queued. Pair with `recado pair CODE --at HOST`.",
            )
        require_tls(peer.relay, allow_http=Profile.of(self._home.db).allow_http)
        return await self._relays.link(peer.relay)
