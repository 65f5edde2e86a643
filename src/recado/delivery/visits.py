"""The visits to our own mailbox that other code asks for, and what every kind of visit includes."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

from recado import limits
from recado.contacts import lifecycle, own_card
from recado.errors import RecadoError, RelayError
from recado.protocol import nostr_events
from recado.protocol.card import NostrInbox
from recado.protocol.quote import quote_of
from recado.store import direct_addresses, nostr, profile, retirements, sync_requests
from recado.store.home import Home
from recado.store.leases import Lease
from recado.store.peers import Endpoint
from recado.store.profile import Profile
from recado.transport.nostr import records
from recado.transport.nostr.link import NostrLink
from recado.transport.relay import Relays


class Visits:
    def __init__(self, home: Home, lease: Lease, relays: Relays) -> None:
        self.has_tried = asyncio.Event()
        self.is_up_to_date = False  # the last visit emptied the mailbox
        self.serving = -1  # the number of the sync request that we are on
        self.is_complete = False
        self.pages = 0  # opened so far
        self.is_receiving: Callable[[], bool] = lambda: False
        self._home = home
        self._db = home.db
        self._lease = lease
        self._relays = relays

    def begin(self) -> str | NostrInbox | None:
        """Take up the latest request, make our card true, and give the mailbox to visit.

        A retired identity has none: a fight with a thief for it would only hold up the notices.
        """
        if own_card.is_outdated(self._db):
            with self._lease.write():
                own_card.refresh(self._db)
        self.serving, self.is_complete = sync_requests.latest(self._db), False
        self._relays.nostr.hurry(self.serving)
        is_retired = retirements.ours_at(self._db) is not None
        return None if is_retired else Profile.of(self._db).identity.card.mailbox

    def complete(self, problem: RecadoError | None) -> None:
        with self._lease.write():
            sync_requests.complete(self._db, self.serving, problem)
        self.is_complete, self.is_up_to_date = True, problem is None
        self.has_tried.set()
        if problem:
            self.rotate_if_overdue()

    def is_requested(self) -> bool:
        return sync_requests.latest(self._db) != self.serving

    async def until_requested(self, timeout: float) -> None:
        await self._home.changes.until(self.is_requested, timeout, sync_requests.TOPICS)

    async def finish_page(self) -> None:
        """Wait until the page that is arriving has been opened, for as long as it makes headway."""
        pages = self.pages
        await self._home.changes.until(
            lambda: self.pages != pages or self.is_complete or not self.is_receiving()
        )

    def rotate_if_due(self) -> bool:
        """Call it only with the mailbox empty, when nothing for older keys can still come."""
        if not self._may_rotate(limits.KEY_LIFETIME):
            return False
        with self._lease.write():
            Profile.of(self._db).rotate(self._db, time.time())
            sync_requests.request(self._db)
        return True

    def rotate_if_overdue(self) -> None:
        """Rotate though our mailbox is out of reach. Mail for a deleted key is sent again."""
        if self._may_rotate(limits.OFFLINE_KEY_LIFETIME):
            with self._lease.write():
                Profile.of(self._db).rotate_offline(self._db, time.time())
                sync_requests.request(self._db)

    def _may_rotate(self, lifetime: float) -> bool:
        is_due = abs(time.time() - profile.rotated_at(self._db)) >= lifetime
        return is_due and not direct_addresses.has_envelopes(self._db)  # they may need the old keys

    async def find_friends_who_moved_too(
        self, look_up: Callable[[bytes], Awaitable[bytes]]
    ) -> None:
        """Look here for friends at the relay that we left, where our greetings would lie unread.

        `look_up` gives the verified card of a fingerprint.
        """
        left = Profile.of(self._db).left_relay
        if not left:
            return
        for endpoint in Endpoint.at_relay(self._db, left):
            try:
                card = await look_up(endpoint.fingerprint)
            except RecadoError as error:
                if error.code == "relay_unreachable":
                    return
                continue  # most have not come here
            with self._lease.write():
                lifecycle.adopt_card(self._db, Endpoint.get(self._db, endpoint.id), card)
        with self._lease.write():
            ours = Profile.of(self._db)
            ours.left_relay = None
            ours.save(self._db)

    async def leave_forwarding_card(self) -> None:
        """Give our card to Nostr relays that we have left, where friends and links still look."""
        left = nostr.left_relays(self._db)
        if not left:
            return
        me, publisher = (
            Profile.of(self._db).identity,
            nostr_events.publisher_key(nostr.secret(self._db)),
        )
        quote = quote_of(me.fingerprint)

        async def publish(link: NostrLink) -> list[None]:
            published = await records.published_by(link, publisher, quote)
            await records.publish_card(link, publisher, quote, me.signed_card, published)
            return [None]

        with suppress(RelayError):  # one try: they are often left because they are dead
            await self._relays.nostr.gather(left, publish)
        with self._lease.write():
            nostr.set_left_relays(
                self._db, [u for u in nostr.left_relays(self._db) if u not in left]
            )
