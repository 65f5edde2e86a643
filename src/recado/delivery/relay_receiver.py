"""Staying connected to our own relay: logging in, publishing our tokens and collecting mail."""

import asyncio
import random
import time
from contextlib import suppress

from recado import limits
from recado.contacts import lifecycle
from recado.contacts.card_lookup import card_at
from recado.delivery.open import open_or_drop
from recado.errors import Malformed, RecadoError, RelayError
from recado.protocol.card import verify_card
from recado.protocol.delivery import back_off
from recado.protocol.quote import quote_of
from recado.store import channels, direct_addresses, key_values, peers, profile, sync_requests
from recado.store.home import Home
from recado.store.leases import Lease
from recado.store.peers import Endpoint
from recado.store.profile import Profile
from recado.transport.relay import Page, RelayLink, Relays


class RelayReceiver:
    def __init__(self, home: Home, lease: Lease, relays: Relays) -> None:
        self.has_tried = asyncio.Event()
        self.is_up_to_date = False  # the last visit emptied the mailbox
        self._home = home
        self._db = home.db
        self._lease = lease
        self._relays = relays
        self._serving = -1  # the number of the sync request that we are on
        self._completed = -1
        self._published: tuple[bytes, list[bytes]] | None = None

    async def run(self) -> None:
        """Stay connected, and connect again after each failure."""
        failures = 0
        while True:
            self._serving, started = sync_requests.latest(self._db), time.monotonic()
            try:
                await self._serve_connection()
            except RelayError as error:
                # Two copies of a home that displace each other must slow down too.
                failures = 1 if time.monotonic() - started > limits.HEARTBEAT else failures + 1
                # A link that was up may only have gone stale: whoever waits deserves a new try.
                if self._published is None or failures > 1:
                    self._complete(error)
                    pause = max(back_off(failures, random.uniform(0.5, 1)), error.retry_after)
                    await self._until_requested(min(pause, limits.RETRY_CEILING))

    async def _serve_connection(self) -> None:
        """Connect and collect, until our relay is no longer this one."""
        self._published, self._completed = None, -1
        relay = Profile.of(self._db).relay
        if relay is None:
            self._rotate_if_due()
            self._complete(None)
            await self._until_requested(limits.HOUR)
            return
        link = await self._relays.link(relay)
        link.on_news = self._home.changes.notify
        await self._log_in(link)
        with self._lease.write():
            channels.hurry_all(self._db, time.time())
        done: list[int] = []
        while True:
            if self._published is None or self._is_requested():
                self._serving = sync_requests.latest(self._db)
                if Profile.of(self._db).relay != relay:
                    return
                await self._publish(link)
                await self._find_friends_who_moved_too(link)
            done = self._open(await link.collect(done) or await self._wait_for_push(link))

    async def _wait_for_push(self, link: RelayLink) -> Page:
        """With the mailbox empty, wait for more."""
        # Only now is it safe to rotate: nothing for the keys before the current ones can come.
        if self._rotate_if_due():
            return []
        if self._completed != self._serving:
            self._complete(None)
        await self._home.changes.until(
            lambda: link.pushed or link.failure or self._is_requested(), limits.HOUR
        )
        page, link.pushed = link.pushed, []
        return page

    def _open(self, page: Page) -> list[int]:
        """Open envelopes. Gives the ids to acknowledge, only once what they held is on the disk."""
        page = page[: limits.PAGE_ENVELOPES]
        if page:
            with self._lease.write():
                for _, envelope in page:
                    open_or_drop(self._home, envelope)
        return [id for id, _ in page]

    async def _log_in(self, link: RelayLink) -> None:
        """Log in with our bearer token, or register for a new one."""
        self._lease.check()  # a login displaces the connection of whoever replaced us
        ours = Profile.of(self._db)
        me = ours.identity
        if ours.bearer:
            try:
                await link.log_in(me.fingerprint, ours.bearer)
                return
            except RelayError as error:
                if error.code != "unknown_bearer":
                    raise
        secret = key_values.get(self._db, key_values.RELAY_SECRET)
        bearer = await link.register(me.signed_card, me.prove, secret)
        with self._lease.write():
            ours = Profile.of(self._db)
            if ours.relay == link.url:
                ours.bearer = bearer
                ours.save(self._db)
                lifecycle.greet_all(self._db)  # after a restore, our relay may be news to them
        await link.log_in(me.fingerprint, bearer)

    async def _publish(self, link: RelayLink) -> None:
        """Say all that the relay should hold for us, which also mends one that lost its disk."""
        wanted = self._to_publish()
        if wanted == self._published:
            return
        try:
            await link.publish(*wanted)
        except RelayError as error:
            if not (error.card and self._recover_from_old_copy(error.card)):
                raise
            wanted = self._to_publish()
            await link.publish(*wanted)
        self._published = wanted

    def _to_publish(self) -> tuple[bytes, list[bytes]]:
        return Profile.of(self._db).identity.signed_card, peers.delivery_tokens(self._db)

    async def _find_friends_who_moved_too(self, link: RelayLink) -> None:
        """Look here for friends at the relay that we left, where our greetings would lie unread."""
        left = Profile.of(self._db).left_relay
        if not left:
            return
        for endpoint in Endpoint.at_relay(self._db, left):
            with suppress(RecadoError):  # most have not come here
                card = await card_at(link, quote_of(endpoint.fingerprint), endpoint.fingerprint)
                with self._lease.write():
                    lifecycle.adopt_card(self._db, Endpoint.get(self._db, endpoint.id), card)
        if not link.failure:
            with self._lease.write():
                ours = Profile.of(self._db)
                ours.left_relay = None
                ours.save(self._db)

    def _recover_from_old_copy(self, relays_card: bytes) -> bool:
        """Make a newer card than the relay's, if that is a newer one of our own.

        This home is then an old copy, which lacks that card's keys and has stale ratchets.
        """
        with suppress(Malformed), self._lease.write():
            ours = Profile.of(self._db)
            me = ours.identity
            serial = verify_card(relays_card, me.fingerprint).serial
            if serial >= me.card.serial and relays_card != me.signed_card:
                ours.rotate(self._db, time.time(), above=serial)
                channels.restart_all(self._db)
                lifecycle.greet_all(self._db)
                return True
        return False

    def _rotate_if_due(self) -> bool:
        is_due = abs(time.time() - profile.rotated_at(self._db)) >= limits.KEY_LIFETIME
        if not is_due or direct_addresses.has_envelopes(self._db):  # those may need the old keys
            return False
        with self._lease.write():
            Profile.of(self._db).rotate(self._db, time.time())
            sync_requests.request(self._db)
        return True

    def _complete(self, problem: RecadoError | None) -> None:
        with self._lease.write():
            sync_requests.complete(self._db, self._serving, problem)
        self._completed, self.is_up_to_date = self._serving, problem is None
        self.has_tried.set()

    def _is_requested(self) -> bool:
        return sync_requests.latest(self._db) != self._serving

    async def _until_requested(self, timeout: float) -> None:
        await self._home.changes.until(self._is_requested, timeout)
