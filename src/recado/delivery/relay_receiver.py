"""Staying connected to our own relay: logging in, publishing our tokens and collecting mail."""

import asyncio
import random
import time
from functools import partial

from recado import limits
from recado.contacts import lifecycle, own_card
from recado.contacts.card_lookup import card_at
from recado.delivery.large_envelope import LargeEnvelope
from recado.delivery.open import open_or_drop
from recado.delivery.visits import Visits
from recado.errors import RelayError
from recado.protocol import frames
from recado.protocol.delivery import back_off
from recado.protocol.quote import quote_of
from recado.store import channels, key_values, peers, sync_requests
from recado.store.home import Home
from recado.store.leases import Lease
from recado.store.profile import Profile
from recado.transport.relay import RelayLink, Relays

Page = list[tuple[int, bytes]]


class RelayReceiver:
    def __init__(self, home: Home, lease: Lease, relays: Relays, visits: Visits, url: str) -> None:
        self._home = home
        self._db = home.db
        self._lease = lease
        self._relays = relays
        self._visits = visits
        self._url = url
        self._published: tuple[bytes, list[bytes]] | None = None
        self._was_ousted = False  # our bearer token was refused, since we last published
        self._large = LargeEnvelope()

    async def run(self) -> None:
        """Stay connected, and connect again after each failure, until our mailbox moves."""
        failures = 0
        while self._visits.begin() == self._url:
            started = time.monotonic()
            try:
                await self._serve_connection()
            except RelayError as error:
                # Two copies of a home that displace each other must slow down too.
                failures = 1 if time.monotonic() - started > limits.HEARTBEAT else failures + 1
                # A link that was up may only have gone stale: whoever waits deserves a new try.
                if self._published is None or failures > 1:
                    self._visits.complete(error)
                    pause = max(back_off(failures, random.uniform(0.5, 1)), error.retry_after)
                    await self._visits.until_requested(min(pause, limits.RETRY_CEILING))

    async def _serve_connection(self) -> None:
        """Connect and collect, until our relay is no longer this one."""
        self._published, visits = None, self._visits
        link = await self._relays.link(self._url)
        link.on_news = partial(self._home.changes.notify, sync_requests.TOPICS)
        visits.is_receiving = lambda: link.is_receiving
        if visits.begin() != self._url:
            return
        mail = await self._resume(link)
        if mail is None:
            await self._log_in(link)
            await self._publish(link)
        with self._lease.write():
            channels.hurry_all(self._db, time.time())
        await self._tell_and_find_movers(link)
        try:
            await self._collect(link, mail)
        finally:
            self._large.pause()

    async def _collect(self, link: RelayLink, mail: frames.FittedMail | None) -> None:
        visits, done = self._visits, list[int]()
        while True:
            if mail is None and visits.is_requested():
                if visits.begin() != self._url:
                    return
                await self._publish(link)
                await self._tell_and_find_movers(link)
            mail = mail or await link.collect(done)
            self._large.follow(link, mail.large)
            page = mail.envelopes or await self._wait_for_push(link, is_empty=not mail.large)
            done = self._open(self._large.take() + page)
            if mail.is_last and mail.envelopes and not visits.is_complete:
                visits.complete(None)
            mail = None

    async def _resume(self, link: RelayLink) -> frames.FittedMail | None:
        """Log in, publish and collect in one round trip. None if they need taking one by one."""
        self._lease.check()  # a login displaces the connection of whoever replaced us
        ours, wanted = Profile.of(self._db), self._to_publish()
        if ours.bearer is None:
            return None
        *before, mail = await asyncio.gather(
            link.log_in(ours.identity.fingerprint, ours.bearer),
            link.publish(*wanted),
            link.collect([]),
            return_exceptions=True,
        )
        if any(before) or not isinstance(mail, frames.FittedMail):
            return None
        self._published = wanted
        return mail

    async def _tell_and_find_movers(self, link: RelayLink) -> None:
        await self._visits.find_friends_who_moved_too(
            lambda theirs: card_at(link, quote_of(theirs), theirs)
        )
        await self._visits.leave_forwarding_card()

    async def _wait_for_push(self, link: RelayLink, *, is_empty: bool) -> Page:
        """With no page to open, wait for more."""
        visits = self._visits
        if is_empty and visits.rotate_if_due():
            return []
        if is_empty and not visits.is_complete:
            visits.complete(None)
        await self._home.changes.until(
            lambda: link.pushed or link.failure or self._large.is_ready or visits.is_requested(),
            limits.HOUR,
            sync_requests.TOPICS,
        )
        pushed, link.pushed = link.pushed, None
        return pushed.envelopes if pushed else []

    def _open(self, page: Page) -> list[int]:
        """Open envelopes. Gives the ids to acknowledge, only once what they held is on the disk."""
        page = page[: limits.PAGE_ENVELOPES]
        if page:
            with self._lease.write():
                for _, envelope in page:
                    open_or_drop(self._home, envelope)
            self._visits.pages += 1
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
                self._was_ousted = True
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
            if not error.card:
                raise
            with self._lease.write():
                has_recovered = own_card.recover_from_old_copy(
                    self._db, error.card, has_ousted_us=self._was_ousted
                )
            if not has_recovered:
                raise _cannot_publish(self._url) from None
            wanted = self._to_publish()
            await link.publish(*wanted)
        self._published, self._was_ousted = wanted, False

    def _to_publish(self) -> tuple[bytes, list[bytes]]:
        return Profile.of(self._db).identity.signed_card, peers.delivery_tokens(self._db)


def _cannot_publish(relay: str) -> RelayError:
    return RelayError(
        "stale_card",
        f"The relay at {relay} holds another card for this identity, and will not take ours.",
        "Run `recado doctor`. If it lasts, move to another relay with `recado init --relay URL`.",
    )
