"""The half of the courier that stays connected to our own relay."""

import asyncio
import time
from contextlib import suppress

from recado import limits
from recado.contacts import lifecycle
from recado.contacts.card_lookup import card_at
from recado.delivery import direct_receiver
from recado.delivery.open import open_or_drop
from recado.errors import Malformed, RecadoError, RelayError
from recado.protocol.card import verify_card
from recado.store import channels, key_values, sync_requests
from recado.store.home import Home
from recado.store.leases import Lease
from recado.store.peers import REMOVED, Peer, delivery_tokens
from recado.store.profile import Profile
from recado.transport.relay import Page, RelayLink, Relays


class RelayReceiver:
    def __init__(self, home: Home, lease: Lease, relays: Relays) -> None:
        self.has_tried = asyncio.Event()
        self.is_up_to_date = False  # the last errand emptied the mailbox
        self._home = home
        self._db = home.db
        self._lease = lease
        self._relays = relays
        self._asked = -1  # the errand that we are on
        self._answered = -1
        self._published: tuple[bytes, list[bytes]] | None = None

    async def run(self) -> None:
        failures = 0
        while True:
            self._asked, started = sync_requests.asked(self._db), time.monotonic()
            try:
                await self._attend()
            except RelayError as error:
                # Two copies of a home that displace each other must slow down too.
                failures = 1 if time.monotonic() - started > limits.HEARTBEAT else failures + 1
                # A link that was up may only have gone stale: whoever waits deserves a new try.
                if self._published is None or failures > 1:
                    self._answer(error)
                    pause = max(channels.back_off(failures), error.retry_after)
                    await self._home.until(self._is_asked_again, min(pause, limits.RETRY_CEILING))

    async def _attend(self) -> None:
        """Returns when our relay is no longer this one."""
        self._published, self._answered = None, -1
        relay = self._relay()
        if relay is None:
            self._rotate_if_due()
            self._answer(None)
            await self._home.until(self._is_asked_again, limits.HOUR)
            return
        link = await self._relays.link(relay)
        link.on_news = self._home.notify
        await self._log_in(link)
        with self._lease.write():
            channels.hurry(self._db, self._home.now())
        done: list[int] = []
        while True:
            if self._published is None or self._is_asked_again():
                self._asked = sync_requests.asked(self._db)
                if self._relay() != relay:
                    return
                await self._publish(link)
                await self._find_fellow_movers(link)
            done = self._open(await link.collect(done) or await self._idle(link))

    async def _idle(self, link: RelayLink) -> Page:
        """The mailbox is drained: nothing for the keys before the current ones can come again."""
        if self._rotate_if_due():
            return []
        if self._answered != self._asked:
            self._answer(None)
        await self._home.until(
            lambda: link.pushed or link.failure or self._is_asked_again(), limits.HOUR
        )
        page, link.pushed = link.pushed, []
        return page

    def _open(self, page: Page) -> list[int]:
        """Gives the ids to acknowledge, only once what they held is on the disk."""
        if page:
            with self._lease.write():
                for _, envelope in page[: limits.PAGE_ENVELOPES]:
                    open_or_drop(self._home, envelope)
        return [id for id, _ in page[: limits.PAGE_ENVELOPES]]

    async def _log_in(self, link: RelayLink) -> None:
        self._lease.check()  # a login displaces the connection of whoever replaced us
        profile = Profile.of(self._db)
        me = profile.identity
        if profile.bearer:
            try:
                await link.log_in(me.fingerprint, profile.bearer)
                return
            except RelayError as error:
                if error.code != "unknown_bearer":
                    raise
        bearer = await link.register(
            me.signed_card, me.prove, key_values.get(self._db, key_values.RELAY_SECRET)
        )
        with self._lease.write():
            if self._relay() == link.url:
                self._db.run("UPDATE profile SET bearer = ?", bearer)
                lifecycle.greet_all(self._home)  # after a restore, our relay may be news to them
        await link.log_in(me.fingerprint, bearer)

    async def _publish(self, link: RelayLink) -> None:
        """Say all that the relay should hold for us, which also mends one that lost its disk."""
        wanted = Profile.of(self._db).identity.signed_card, delivery_tokens(self._db)
        if wanted == self._published:
            return
        try:
            await link.publish(*wanted)
        except RelayError as error:
            if not (error.card and self._overtake(error.card)):
                raise
            wanted = Profile.of(self._db).identity.signed_card, delivery_tokens(self._db)
            await link.publish(*wanted)
        self._published = wanted

    async def _find_fellow_movers(self, link: RelayLink) -> None:
        """Friends who both leave a relay greet each other at mailboxes that nobody empties."""
        if not (left := Profile.of(self._db).left_relay):
            return
        for peer in Peer.where(self._db, "relay = ? AND state != ?", left, REMOVED):
            with suppress(RecadoError):  # most have not come here
                card = await card_at(link, peer.quote, peer.identity)
                with self._lease.write():
                    Peer.get(self._db, peer.id).adopt(self._db, card)
        if not link.failure:
            with self._lease.write():
                self._db.run("UPDATE profile SET left_relay = NULL")

    def _overtake(self, theirs: bytes) -> bool:
        """A newer card of our own means that this home is an old copy, without that card's keys."""
        with suppress(Malformed), self._lease.write():
            profile = Profile.of(self._db)
            ours = profile.identity
            serial = verify_card(theirs, ours.fingerprint).serial
            if serial >= ours.card.serial and theirs != ours.signed_card:
                profile.rotate(self._db, self._home.now(), above=serial)
                channels.start_all_over(self._db)
                lifecycle.greet_all(self._home)
                return True
        return False

    def _answer(self, problem: RecadoError | None) -> None:
        with self._lease.write():
            sync_requests.answer(self._db, self._asked, problem)
        self._answered, self.is_up_to_date = self._asked, problem is None
        self.has_tried.set()

    def _relay(self) -> str | None:
        return Profile.of(self._db).identity.card.relay

    def _is_asked_again(self) -> bool:
        return sync_requests.asked(self._db) != self._asked

    def _rotate_if_due(self) -> bool:
        rotated_at = self._db.value("SELECT rotated_at FROM profile")
        if abs(self._home.now() - rotated_at) < limits.KEY_LIFETIME or direct_receiver.is_waiting(
            self._home
        ):
            return False
        with self._lease.write():
            Profile.of(self._db).rotate(self._db, self._home.now())
            sync_requests.ask(self._db)
        return True
