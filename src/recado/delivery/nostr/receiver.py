"""Collecting from all our relays at once, so that the best of them sets the pace."""

import asyncio
import math
import time

from recado import limits
from recado.contacts.card_lookup import find_card
from recado.delivery.nostr import upkeep
from recado.delivery.nostr.intake import Intake
from recado.delivery.nostr.subscriber import Subscriber
from recado.delivery.visits import Visits
from recado.protocol.address import Target
from recado.protocol.card import NostrInbox
from recado.protocol.quote import quote_of
from recado.store.home import Home
from recado.store.leases import Lease
from recado.store.nostr import RelayHealth
from recado.transport.nostr.errors import none_works, unreachable
from recado.transport.relay import Relays

# Seconds that a visit waits for the other relays, once one has answered.
_GRACE = 2.5
_GRACE_IF_TROUBLED = 0.3
_QUIET = 1  # without news, after which a relay no longer counts as bringing any
_SORTING = 3  # at most, for older envelopes that a relay is still listing


class NostrReceiver:
    def __init__(
        self, home: Home, lease: Lease, relays: Relays, visits: Visits, inbox: NostrInbox
    ) -> None:
        self._home = home
        self._db = home.db
        self._lease = lease
        self._relays = relays
        self._visits = visits
        self._inbox = inbox
        self._intake = Intake(home, lease)
        self._subscribers = [
            Subscriber(home, lease, relays.nostr, visits, self._intake, url) for url in inbox.relays
        ]
        self._answered_at: float | None = None  # by the first relay, in this visit
        self._has_answer = asyncio.Event()

    async def run(self) -> None:
        """Collect until our mailbox moves."""
        self._intake.update_authors()
        async with asyncio.TaskGroup() as group:
            moving_in = group.create_task(self._move_in())
            tasks = [
                moving_in,
                group.create_task(upkeep.run(self._home, self._lease, self._has_answer)),
            ]
            tasks += [group.create_task(each.run()) for each in self._subscribers]
            while self._is_still_ours():
                wait = self._open_due()
                if not self._visits.is_complete:
                    wait = min(wait, self._complete_if_done(wait == math.inf, moving_in.done()))
                elif self._visits.is_up_to_date and wait == math.inf:
                    self._visits.rotate_if_due()
                elif wait == math.inf:
                    self._visits.rotate_if_overdue()
                await (self._home.changes.wait(wait) if wait > 0 else asyncio.sleep(0))
            for task in tasks:
                task.cancel()

    def _is_still_ours(self) -> bool:
        """Begin the next visit if one is asked for, unless the mailbox has moved."""
        if self._visits.is_requested():
            if self._visits.begin() != self._inbox:
                return False
            self._intake.update_authors()
            self._answered_at = None
            self._home.changes.notify()
        return True

    def _open_due(self) -> float:
        if not self._is_mail_coming():
            return self._intake.open_due(hold=0, patience=limits.NOSTR_REORDER)
        return self._intake.open_due(hold=_SORTING, patience=limits.CALL_TIMEOUT)

    def _is_mail_coming(self) -> bool:
        recently, news_at = time.monotonic() - _QUIET, self._intake.news_at
        listing = (each.url for each in self._subscribers if each.is_listing)
        return any(news_at.get(url, recently) > recently for url in listing)

    def _complete_if_done(self, is_all_opened: bool, has_moved_in: bool) -> float:
        """End the visit, or give the seconds after which that may be due."""
        now, serving = time.monotonic(), self._visits.serving
        done = [each for each in self._subscribers if each.served == serving]
        late = [each for each in self._subscribers if each not in done]
        if self._answered_at is None and any(each.problem is None for each in done):
            self._answered_at = now
            self._has_answer.set()
        if self._answered_at is None and late:
            return math.inf
        if self._answered_at is not None:
            graces = [self._grace_for(each.url) for each in late] + [0 if has_moved_in else _GRACE]
            if (left := self._answered_at + max(graces) - now) > 0:
                return left
            if self._is_mail_coming():
                return math.inf
        if not is_all_opened:
            return math.inf
        for each in late:
            each.note_health(each.problem or unreachable(each.url, "it is too slow"))
        problems = [each.problem for each in done if each.problem]
        self._visits.complete(none_works(problems) if self._answered_at is None else None)
        return 0.0

    def _grace_for(self, url: str) -> float:
        return _GRACE_IF_TROUBLED if RelayHealth.of(self._db, url).visit_problem else _GRACE

    async def _move_in(self) -> None:
        await self._has_answer.wait()
        await self._visits.leave_forwarding_card()
        await self._visits.find_friends_who_moved_too(self._look_up)
        self._home.changes.notify()

    async def _look_up(self, fingerprint: bytes) -> bytes:
        target = Target(quote_of(fingerprint), nostr=self._inbox.relays)
        return await find_card(self._relays, target, fingerprint)
