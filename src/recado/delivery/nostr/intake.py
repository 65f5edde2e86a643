"""From the events of all our relays to envelopes, opened once each and in their senders' order."""

import math
import time
from collections import defaultdict
from collections.abc import Callable

from recado import limits
from recado.delivery.open import Early, open_or_drop
from recado.errors import Malformed, StorageError
from recado.protocol import fragments, nostr_events
from recado.protocol.card import HEADER_BYTES
from recado.protocol.fragments import Assembly, Reassembly, Source
from recado.protocol.nostr import Event, Key
from recado.store import invites, nostr, peers, sync_requests
from recado.store.home import Home
from recado.store.leases import Lease
from recado.store.profile import Profile

_INSTANT = 1e-6  # seconds; more than rounding can take away
_CARD_CHECK = limits.MINUTE  # between the visits that mail for unknown keys can cause
_TO_DELETE = 10_000  # ids that are kept for each relay and author; the rest expire instead


class Intake:
    def __init__(self, home: Home, lease: Lease) -> None:
        self.request_key = nostr_events.request_key(Profile.of(home.db).identity.fingerprint)
        self.authors: list[str] = []  # the drop keys of friends and links, oldest first
        self.round = 0  # rises when the relays have to be asked for everything again
        self.to_delete: defaultdict[str, dict[Key, set[str]]] = defaultdict(dict)  # by relay
        self.news_at: dict[str, float] = {}  # when each relay last brought something of a friend's
        self._home = home
        self._db = home.db
        self._lease = lease
        self._derived: dict[bytes, Key] = {}
        self._keys: dict[str, Key] = {}
        self._reassembly = Reassembly()
        self._early: dict[str, bytes] = {}  # by author: the envelope that came ahead of its turn
        self._card_checked_at = -math.inf

    def update_authors(self) -> None:
        """Listen to those who may write to us now, and to nobody else."""
        wanted: dict[bytes, Callable[[bytes], Key]] = {
            **dict.fromkeys(peers.delivery_tokens(self._db), nostr_events.drop_key),
            **dict.fromkeys(invites.listened_to(self._db), nostr_events.link_key),
        }
        known = self._derived
        self._derived = {each: known.get(each) or derive(each) for each, derive in wanted.items()}
        self.authors = [key.public for key in self._derived.values()]
        self._keys = {key.public: key for key in [*self._derived.values(), self.request_key]}

    def take(self, relay: str, event: Event) -> bool:
        """Take in an authentic event. Says whether it is part of an envelope not yet dealt with."""
        author, source = event.pubkey, (relay, event.id)
        if author not in self._keys:
            return False
        is_request = author == self.request_key.public
        largest = limits.REQUEST_BYTES if is_request else limits.ENVELOPE_BYTES
        try:
            fragment = fragments.read(nostr_events.content_of(event), largest)
            is_new = not nostr.has_seen(self._db, fragments.name_of(author, fragment))
        except Malformed:
            is_new = False
        except StorageError:  # the receiver meets it too, and reports it
            return False
        if not is_new:
            self._delete(author, source)
            return False
        if not (is_request or self._reassembly.has(author, fragment, source)):
            self.news_at[relay] = time.monotonic()
        if self._reassembly.add(author, fragment, source, time.monotonic()):
            self._home.changes.notify()
        return True

    def open_due(self, *, hold: float, patience: float) -> float:
        """Open a page of envelopes. Gives the seconds until more are due, or infinity.

        Each waits `hold` seconds for older ones, and one that shows a gap waits `patience`.
        """
        now, next_at, due = time.monotonic(), math.inf, list[Assembly]()
        moving, waiting = set[str](), set[str]()  # authors with one that is due, or is not
        for assembly in self._reassembly.complete():
            if assembly.author in waiting:
                continue
            is_early = self._early.get(assembly.author) == assembly.name
            wait = patience if is_early and assembly.author not in moving else hold
            due_at = (assembly.completed_at or 0) + wait
            if due_at <= now and len(due) < limits.PAGE_ENVELOPES:
                due.append(assembly)
                moving.add(assembly.author)
            else:
                waiting.add(assembly.author)
                next_at = min(next_at, due_at)
        if due:
            self._open(due, overdue=now - patience + _INSTANT)
            return 0.0
        return next_at - now

    def _open(self, due: list[Assembly], overdue: float) -> None:
        done, early = list[Assembly](), dict[str, bytes]()
        with self._lease.write():
            for assembly in due:
                if assembly.author in early:
                    continue
                try:
                    may_wait = (assembly.completed_at or 0) > overdue
                    envelope = assembly.envelope()
                    open_or_drop(self._home, envelope, may_wait=may_wait)
                    if assembly.author != self.request_key.public:
                        self._check_card_if_unknown(envelope[:HEADER_BYTES])
                except Early:
                    early[assembly.author] = assembly.name
                    continue
                except Malformed:
                    pass
                done.append(assembly)
            newest = {assembly.author: assembly.sequence for assembly in done}
            # A sender has one envelope under way, so what is older and incomplete stays so.
            newest.pop(self.request_key.public, None)  # but that key has many senders
            for author, sequence in newest.items():
                done += self._reassembly.abandoned_before(author, sequence)
            nostr.mark_seen(self._db, [assembly.name for assembly in done])
        for assembly in done:  # only now that what they held is on the disk
            self._reassembly.remove(assembly)
            self._early.pop(assembly.author, None)
            for source in assembly.sources:
                self._delete(assembly.author, source)
        self._early |= early
        if done and self._reassembly.has_dropped and not self._reassembly.complete():
            self._reassembly.has_dropped = False
            self.round += 1

    def _check_card_if_unknown(self, header: bytes) -> None:
        """Have our card looked at if a friend seals to keys that we lack: a second copy's?"""
        is_known = header in Profile.of(self._db).identity.keys_by_header
        if not is_known and time.monotonic() - self._card_checked_at >= _CARD_CHECK:
            self._card_checked_at = time.monotonic()
            sync_requests.request(self._db)

    def _delete(self, author: str, source: Source) -> None:
        relay, id = source
        if key := self._keys.get(author):
            ids = self.to_delete[relay].setdefault(key, set())
            if len(ids) < _TO_DELETE:
                ids.add(id)
