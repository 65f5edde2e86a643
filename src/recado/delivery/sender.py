"""Taking envelopes to friends: directly, or else to their mailboxes.

One envelope is under way for each endpoint, so order needs no care, and whatever is queued
meanwhile shares the next one. A lone message never waits for company.
"""

import asyncio
import logging
import math
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, aclosing, nullcontext, suppress
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from recado import limits
from recado.contacts import lifecycle, local_relays
from recado.delivery import seal
from recado.delivery.direct_sender import DirectSender
from recado.delivery.seal import SealedBatch
from recado.delivery.visits import Visits
from recado.errors import Malformed, RecadoError, RelayError, StorageError, unexpected
from recado.messages import damage
from recado.protocol.card import verify_card
from recado.protocol.delivery import DeliveryState, Probed
from recado.store import channels, conversations, outbox, retirements, sync_requests
from recado.store.home import Home
from recado.store.leases import Lease, LeaseLost
from recado.store.peers import Endpoint, Friendship
from recado.store.profile import Profile
from recado.transport.mailbox import Mailbox, NostrMailbox, RelayMailbox
from recado.transport.relay import Relays

log = logging.getLogger(__name__)

_BAD_VALUES = Malformed, LookupError, TypeError, ValueError  # of a damaged row
_NOTE_DELAY = 0.01  # seconds for which the note of a deposit waits for a commit to ride on


class _Deposited(NamedTuple):
    batch: SealedBatch
    is_direct: bool
    noted: asyncio.Future[None]


class Sender:
    def __init__(self, home: Home, lease: Lease, relays: Relays, visits: Visits) -> None:
        self._home = home
        self._db = home.db
        self._lease = lease
        self._relays = relays
        self._visits = visits
        self._direct = DirectSender(home, lease, relays.direct)
        self._under_way: dict[int, asyncio.Task[None]] = {}
        self._unnoted: dict[int, _Deposited] = {}
        self._attempts = asyncio.TaskGroup()

    async def run(self) -> None:
        """Start an attempt for each endpoint as it falls due."""
        async with aclosing(self._direct), self._attempts:
            with (
                self._home.after_begin(self._note_deposits),
                self._home.before_commit(self._seal_what_is_due),
            ):
                now = math.inf  # the clock may have been set back since the last worker
                while True:
                    before, now = now, time.time()
                    if now < before:
                        with self._lease.write_unsynced():
                            channels.hurry_all(self._db, now)
                    due, wake_at = channels.schedule(self._db, now)
                    for peer in due:
                        if peer not in self._under_way:
                            self._start(peer)
                    await self._home.changes.wait(wake_at - now, channels.TOPICS)
                    await asyncio.sleep(0)  # what that commit has sealed leaves first

    def _note_deposits(self) -> Iterator[Callable[[], None]]:
        if self._unnoted and self._lease.is_ours():
            for peer, deposited in self._unnoted.items():
                seal.on_deposited(self._db, deposited.batch, is_direct=deposited.is_direct)
                yield partial(self._on_noted, peer)

    def _seal_what_is_due(self) -> Iterator[Callable[[], None]]:
        """Seal in the commit that queues, for friends to whom a link is up. It saves a sync."""
        for peer in channels.due(self._db, time.time()):
            is_free = peer not in self._under_way or peer in self._unnoted  # and noted just now
            if not (is_free and self._lease.is_ours()):
                continue
            endpoint, batch = Endpoint.get(self._db, peer), None
            if endpoint.state == Friendship.ACTIVE and self._is_up(endpoint):
                with suppress(*_BAD_VALUES), self._db.transaction():  # `_attempt` reports them
                    batch = seal.seal_next(self._home, peer, self._room_for(endpoint))
            if batch:
                yield partial(self._start, peer, batch)

    def _is_up(self, endpoint: Endpoint) -> bool:
        if self._direct.is_up(endpoint.id) or self._relays.is_up(endpoint.relay):
            return True
        with suppress(Malformed):  # `_attempt` reports a damaged card
            inbox = endpoint.nostr
            return inbox is not None and any(map(self._relays.nostr.is_up, inbox.relays))
        return False

    def _room_for(self, endpoint: Endpoint) -> int:
        if endpoint.relay and not self._direct.is_up(endpoint.id):
            return self._relays.batch_bytes(endpoint.relay)
        return limits.BATCH_BYTES

    def _start(self, peer: int, batch: SealedBatch | None = None) -> None:
        attempt = self._attempt(peer, batch)
        try:
            self._under_way[peer] = self._attempts.create_task(attempt)
        except RuntimeError:  # this worker is stopping; the next one seals the messages afresh
            attempt.close()

    async def _attempt(self, peer: int, batch: SealedBatch | None) -> None:
        """Do what is due for an endpoint, and have `run` look again."""
        endpoint = Endpoint.get(self._db, peer)
        try:
            await self._do_what_is_due(endpoint, batch)
        except LeaseLost:
            raise
        except StorageError as error:
            is_damage = damage.is_damage(error)
            waiting = outbox.waiting_rows(self._db, peer) if is_damage else []
            if not (waiting and damage.set_aside_damaged(self._home, waiting)):
                raise
        except Exception as fault:  # one friend's trouble must not hold up the others
            problem = unexpected(fault)
            level = logging.INFO if problem is fault else logging.ERROR
            log.log(level, "Could not deliver: %s", problem.code)
            with self._lease.write():
                seal.on_refused(self._db, endpoint, problem)
        finally:
            if self._under_way.get(peer) is asyncio.current_task():
                del self._under_way[peer]
                self._home.changes.notify(channels.TOPICS)

    async def _do_what_is_due(self, endpoint: Endpoint, batch: SealedBatch | None) -> None:
        home = self._home
        if endpoint.gateway:
            gateway = home.registry.gateways[endpoint.gateway]
            await gateway.deliver(home, endpoint.id, self._lease, self._relays.direct)
        # Only once our mailbox is empty, since their answer may be waiting there.
        elif seal.is_overdue(self._db, endpoint) and self._visits.is_up_to_date:
            with self._lease.write():
                seal.abandon(home, endpoint.id)
        elif batch or seal.has_batch(endpoint, channels.get(self._db, endpoint.id)):
            await self._deposit(endpoint, batch)
        else:
            await self._probe(endpoint)

    async def _deposit(self, endpoint: Endpoint, batch: SealedBatch | None) -> None:
        """Seal and deposit. Nothing is sealed until a route answers: it advances the ratchet."""
        if address := self._direct.worth_trying(endpoint):
            try:
                await self._direct.find(address)
                batch = batch or self._seal(endpoint)
                if batch:
                    with self._sending(batch):
                        await self._direct.deposit(address, batch.deposit.envelope)
                    await self._note(batch, is_direct=True)
                return
            except RelayError as error:
                if endpoint.mailbox is None or error.code == "stale_card":
                    raise
        if endpoint.state == Friendship.REMOVED and retirements.is_notified(self._db, endpoint.id):
            await self._deposit_retirement(endpoint)
            return
        mailbox = self._mailbox_of(endpoint)
        await mailbox.connect()
        batch = batch or self._seal(endpoint)
        if batch is None:
            return
        with self._sending(batch) if endpoint.relay else nullcontext():
            await mailbox.deposit(batch.deposit)
        await self._note(batch, is_direct=False)

    async def _deposit_retirement(self, endpoint: Endpoint) -> None:
        """Deposit our last notice, under their token and also with none, as a request is.

        A thief can have that token revoked, or fill its share. And this home may be an old backup,
        so their card is looked up first.
        """
        await self._follow_card(endpoint, self._mailbox_of(endpoint))
        mailbox = self._mailbox_of(Endpoint.get(self._db, endpoint.id))
        await mailbox.connect()
        if batch := self._seal(endpoint):
            has_left = False
            if batch.deposit.token:
                with suppress(RelayError):
                    await mailbox.deposit(batch.deposit)
                    has_left = True
            with suppress(RelayError) if has_left else nullcontext():
                await mailbox.deposit(replace(batch.deposit, token=None))
            await self._note(batch, is_direct=False)

    async def _note(self, batch: SealedBatch, *, is_direct: bool) -> None:
        """Record a deposit. If a synced commit is about to come, that does it at no cost."""
        noted = asyncio.get_running_loop().create_future()
        self._unnoted[batch.peer] = _Deposited(batch, is_direct, noted)
        try:
            if channels.get(self._db, batch.peer).queued_upto > batch.upto:
                self._home.run_commit_steps()  # which also seals the next batch
            if not noted.done():
                await asyncio.wait([noted], timeout=_NOTE_DELAY)
        finally:
            if not noted.done():
                del self._unnoted[batch.peer]
                with self._lease.write_unsynced():
                    seal.on_deposited(self._db, batch, is_direct=is_direct)

    def _on_noted(self, peer: int) -> None:
        self._unnoted.pop(peer).noted.set_result(None)
        del self._under_way[peer]
        self._home.changes.notify(channels.TOPICS)  # the note may have changed no row

    def _sending(self, batch: SealedBatch) -> AbstractContextManager[None]:
        is_large = len(batch.deposit.envelope) > limits.FIRST_WINDOW_BYTES
        return self._relays.sending.piece() if is_large else nullcontext()

    def _seal(self, endpoint: Endpoint) -> SealedBatch | None:
        with self._lease.write():
            return seal.seal_next(self._home, endpoint.id, self._room_for(endpoint))

    async def _probe(self, endpoint: Endpoint) -> None:
        """Find out whether their mailbox still holds the envelope whose receipt is overdue."""
        state = channels.get(self._db, endpoint.id)
        is_held: bool | None = False
        try:
            if state.digest is not None:
                is_held = await self._is_held(endpoint, state, state.digest)
        except RelayError:
            address = self._direct.worth_trying(endpoint)
            if address is None:
                raise
            await self._direct.find(address)  # their relay is away, and they may not be
        with self._lease.write_unsynced():
            channels.apply(self._db, endpoint.id, Probed(state.generation, is_held, time.time()))

    async def _is_held(
        self, endpoint: Endpoint, state: DeliveryState, digest: bytes
    ) -> bool | None:
        mailbox = self._mailbox_of(endpoint)
        if (is_held := await mailbox.holds(digest)) is not None:
            return is_held
        if time.time() < state.presumed_lost_at:
            return True
        await self._follow_card(endpoint, mailbox)
        if (
            endpoint.state != Friendship.ACTIVE
        ):  # the bare request gets there even if its link is void
            return None
        return False if outbox.is_small(self._db, endpoint.id, limits.NOSTR_RESEND_BYTES) else None

    async def _follow_card(self, endpoint: Endpoint, mailbox: Mailbox) -> None:
        """Look for a newer card: they may have other keys by now, or have moved."""
        for card in await mailbox.cards():
            with suppress(Malformed), self._lease.write():
                verify_card(card, endpoint.fingerprint)
                lifecycle.adopt_card(self._db, Endpoint.get(self._db, endpoint.id), card)

    def _mailbox_of(self, endpoint: Endpoint) -> Mailbox:
        if endpoint.relay:
            Profile.of(self._db).require_tls(endpoint.relay)
            local_relays.require_allowed(self._db, endpoint.relay)
            return RelayMailbox(self._relays, endpoint.relay, endpoint.card)
        if inbox := endpoint.nostr:
            self._relays.nostr.hurry(sync_requests.latest(self._db))
            urls = local_relays.allowed(self._db, Profile.of(self._db).contactable(inbox.relays))
            return NostrMailbox(self._relays, replace(inbox, relays=urls), endpoint.fingerprint)
        name = conversations.get(self._db, endpoint.id).name
        raise RecadoError(
            "no_route",
            f"{name} has no relay, and no direct address that we know.",
            "Mail for them stays queued. Pair with `recado pair CODE --at HOST`.",
        )
