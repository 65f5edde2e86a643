"""Staying subscribed at one of our relays, keeping our card there, and deleting what we have."""

import asyncio
import math
import time
from contextlib import suppress
from functools import partial

from msgspec.structs import replace

from recado import limits
from recado.contacts import own_card
from recado.delivery.nostr.intake import Intake
from recado.delivery.visits import Visits
from recado.errors import RecadoError, RelayError, StorageError
from recado.protocol import nostr_events
from recado.protocol.nostr import Event, Filter
from recado.protocol.quote import quote_of
from recado.store import channels, nostr, second_copy, sync_requests
from recado.store.home import Home
from recado.store.leases import Lease
from recado.store.nostr import RelayHealth
from recado.store.profile import Profile
from recado.store.record import dump_problem
from recado.transport.nostr import records
from recado.transport.nostr.link import NostrLink
from recado.transport.nostr.pool import NostrPool

_SHORTEST_PAGE = 4  # events; fewer are taken to be all, since no relay's limit is that low
_DELETE_EVERY = 15  # seconds
_DELETIONS = 4  # events at a time, which leaves most of the relay's rate to mail
_IDS_IN_DELETION = 90  # some relays take no more than 100 tags


class Subscriber:
    def __init__(
        self, home: Home, lease: Lease, pool: NostrPool, visits: Visits, intake: Intake, url: str
    ) -> None:
        self.url = url
        self.served = -1  # the last sync request that is done here, or has failed
        self.problem: RecadoError | None = None
        self.is_listing = False  # stored events are coming, the newest first
        self._home = home
        self._db = home.db
        self._lease = lease
        self._pool = pool
        self._visits = visits
        self._intake = intake
        secret = nostr.secret(home.db)
        self._inbox = nostr_events.inbox_key(secret)
        self._publisher = nostr_events.publisher_key(secret)
        self._subscriptions: dict[Filter, str] = {}
        self._request_events = 0
        self._listed_round = 0
        self._failures = 0

    async def run(self) -> None:
        """Stay connected, and connect again after each failure."""
        self._pool.logins[self.url] = self._inbox
        while True:
            link, self._failures = None, self._failures + 1
            try:
                Profile.of(self._db).require_tls(self.url)
                link = await self._pool.link(self.url)
                await self._serve(link)
            except StorageError:
                raise
            except RecadoError as error:
                if link and link.failure and not self._failures:
                    continue  # it may only have gone stale; if not, the pool makes us wait
                self._report(self._visits.serving, error)
                asked = error.retry_after if isinstance(error, RelayError) else 0
                pause = min(2.0 ** min(self._failures - 3, 10), limits.NOSTR_RETRY_CEILING)
                await self._home.changes.until(
                    lambda: self._visits.serving != self.served, asked or pause
                )

    def note_health(self, problem: RecadoError | None) -> None:
        if RelayHealth.of(self._db, self.url).visit_problem != (problem and dump_problem(problem)):
            with self._lease.write_unsynced():
                nostr.note_visit(self._db, self.url, problem)

    async def _serve(self, link: NostrLink) -> None:
        """Answer each sync request, and take what is pushed in between, until the link fails."""
        link.on_failure, round = self._home.changes.notify, -1
        delete_at = time.monotonic() + _DELETE_EVERY
        login_pause = limits.NOSTR_RETRY_CEILING
        login_at = time.monotonic() + login_pause

        def is_wanted() -> bool:
            return self._visits.serving != self.served or self._intake.round != round

        try:
            while not link.failure:
                if is_wanted():
                    again = self._intake.round != round
                    serving, round = self._visits.serving, self._intake.round
                    self._report(serving, await self._visit(link, again=again))
                    self._listed_round = round
                if self._request_events > limits.NOSTR_REQUEST_EVENTS:
                    await self._unsubscribe(link, [self._requests])  # until the next visit
                if time.monotonic() >= delete_at:
                    delete_at = time.monotonic() + _DELETE_EVERY
                    self._delete(link)
                # A login that was refused, as for a wrong clock, may be what hides our mail.
                if time.monotonic() >= login_at:
                    login_pause = min(2 * login_pause, limits.HOUR)
                    login_at = time.monotonic() + login_pause
                    if not link.is_logged_in and await link.log_in(again=True):
                        await self._subscribe(link, again=True)
                if not (is_wanted() or link.failure):
                    await self._home.changes.wait(login_at - time.monotonic())
            raise link.failure.with_traceback(None)
        finally:
            self._delete(link)
            self._pool.start(_close(link, list(self._subscriptions.values())))
            self._subscriptions = {}

    async def _visit(self, link: NostrLink, *, again: bool) -> RelayError | None:
        """Bring in what is stored. Gives what is wrong with our card there, which stops no mail."""
        card = self._pool.start(self._publish_card(link))
        try:
            await link.log_in()
            await self._subscribe(link, again=again)
            if not link.is_logged_in and await link.log_in():  # some hide mail, and do not say so
                await self._subscribe(link, again=True)
            problem = await card
        finally:
            card.cancel()
        if link.failure:
            raise link.failure.with_traceback(None)
        if self._failures:
            self._failures = 0
            with self._lease.write_unsynced():  # the network may just be back
                channels.hurry_all(self._db, time.time())
        return problem

    @property
    def _requests(self) -> Filter:
        strangers = [self._intake.request_key.public]
        return nostr_events.deposits(self._inbox.public, strangers, limits.NOSTR_REQUEST_EVENTS)

    async def _subscribe(self, link: NostrLink, *, again: bool) -> None:
        """Have one subscription for each group of authors. One that stands has missed nothing."""
        authors, group = self._intake.authors, limits.NOSTR_AUTHORS
        wanted = [self._requests] + [
            nostr_events.deposits(self._inbox.public, authors[at : at + group], limits.NOSTR_PAGE)
            for at in range(0, len(authors), group)
        ]
        await self._unsubscribe(link, [f for f in self._subscriptions if again or f not in wanted])
        self._request_events = 0
        missing = [each for each in wanted if each not in self._subscriptions]
        self.is_listing = bool(missing)
        try:
            outcomes = await asyncio.gather(
                *(self._list(link, each) for each in missing), return_exceptions=True
            )
        finally:
            self.is_listing = False
        for failure in filter(None, outcomes):
            raise failure

    async def _list(self, link: NostrLink, wanted: Filter) -> None:
        """Subscribe, then page back for as long as pages are full and hold something new."""
        # What was dropped for want of memory may lie behind pages that hold nothing new.
        is_thorough, page = self._intake.round > self._listed_round, _Page()
        self._subscriptions[wanted] = await link.subscribe(wanted, partial(self._take, page))
        full, until, oldest = _SHORTEST_PAGE, math.inf, math.inf
        for _ in range(0 if wanted == self._requests else limits.NOSTR_PAGES):
            if page.count < full or page.oldest > until:  # the latter, if it ignores `until`
                return
            if page.oldest < oldest and not (page.has_news or is_thorough):
                return
            # Relays differ on whether `until` includes its own second.
            full, until, oldest = page.count, min(page.oldest + 1, until - 1), page.oldest
            older, page = replace(wanted, until=max(int(until), 0)), _Page()
            await link.unsubscribe(await link.subscribe(older, partial(self._take, page)))

    def _take(self, page: "_Page", event: Event) -> None:
        is_request = event.pubkey == self._intake.request_key.public
        self._request_events += is_request
        if not is_request or self._request_events <= limits.NOSTR_REQUEST_EVENTS:
            page.note(event, self._intake.take(self.url, event))

    async def _unsubscribe(self, link: NostrLink, filters: list[Filter]) -> None:
        names = [self._subscriptions.pop(each) for each in filters if each in self._subscriptions]
        await _close(link, names)

    async def _publish_card(self, link: NostrLink) -> RelayError | None:
        """Put our card there if it is missing. The round trip also shows that the link is alive."""
        quote = quote_of(Profile.of(self._db).identity.fingerprint)
        try:
            published = await records.published_by(link, self._publisher, quote)
            had_ours = second_copy.has_held_our_card(self._db, self.url)
            for theirs in records.cards_in(published, quote):
                if theirs != Profile.of(self._db).identity.signed_card:
                    with self._lease.write():
                        if own_card.recover_from_old_copy(self._db, theirs, has_ousted_us=had_ours):
                            sync_requests.request(self._db)  # for the other relays
            self._lease.check()
            card = Profile.of(self._db).identity.signed_card
            await records.publish_card(link, self._publisher, quote, card, published)
            if not had_ours:
                with self._lease.write_unsynced():
                    second_copy.note_our_card_at(self._db, self.url)
        except RelayError as error:
            return error
        return None

    def _delete(self, link: NostrLink) -> None:
        """Ask the relay to delete some of what we have. Nothing depends on its answer."""
        waiting = self._intake.to_delete[self.url]
        for _ in range(_DELETIONS):
            if link.failure or not (waiting and link.pace.has_spare()):
                return
            key = next(iter(waiting))
            ids = sorted(waiting.pop(key))
            if rest := ids[_IDS_IN_DELETION:]:
                waiting[key] = set(rest)
            event = nostr_events.deletion(key, ids[:_IDS_IN_DELETION], time.time())
            self._pool.finish_before_closing(_offer(link, event))

    def _report(self, served: int, problem: RecadoError | None) -> None:
        self.served, self.problem = served, problem
        self.note_health(problem)
        self._home.changes.notify()


class _Page:
    """What one answer of a relay held."""

    def __init__(self) -> None:
        self.count = 0
        self.oldest = math.inf
        self.has_news = False

    def note(self, event: Event, is_new: bool) -> None:
        self.count += 1
        self.oldest = min(self.oldest, event.created_at)
        self.has_news |= is_new


async def _offer(link: NostrLink, event: Event) -> None:
    with suppress(RelayError):
        await link.publish(event)


async def _close(link: NostrLink, subscriptions: list[str]) -> None:
    with suppress(RelayError):
        for name in subscriptions:
            await link.unsubscribe(name)
