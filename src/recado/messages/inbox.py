"""Reading mail. A message turns `read` only as it is handed to a caller."""

import asyncio
import time
from collections import defaultdict, deque
from collections.abc import AsyncIterator, Callable, Collection, Iterator
from contextlib import suppress
from functools import partial
from operator import attrgetter

from msgspec import Struct

from recado import limits
from recado.errors import StorageError
from recado.messages import damage
from recado.messages.fair_share import FairShare
from recado.messages.mail import load_intact
from recado.policy import holds
from recado.policy.roles import Role
from recado.protocol.delivery import AckWanted
from recado.results import Mail, Page
from recado.store import channels, handed, history, leases, messages, peers, projects
from recado.store import inbox as stored
from recado.store.home import Home
from recado.store.peers import Friendship
from recado.store.projects import Selection

# A commit for each message would hold a fast loop to the speed of the disk's sync. So a loop that
# has proved fast is given messages from a prefetch buffer, and those that it took share one commit.
_FAST = 0.001  # seconds that a fast loop spends on a message
_FAST_STREAK = 32  # messages in a row
_PREFETCH = 1000  # messages
_PREFETCH_LIFE = 0.02  # seconds, after which the rest goes back

Fits = Callable[[Mail], bool]  # whether the caller has room for one more


class InboxEntry(Struct, frozen=True, gc=False):
    n: int
    peer: int
    mail: Mail


Record = Callable[[Home, list[InboxEntry]], None]


class Taken:
    """Mail that a reader was given, with its rows, so that it is never looked up again by id."""

    def __init__(
        self, home: Home, entries: list[InboxEntry], read_by_others: Collection[int] = ()
    ) -> None:
        self._home = home
        self._entries = [entry for entry in entries if entry.n not in read_by_others]
        self.messages = [entry.mail for entry in entries]

    def put_back(self) -> None:
        """Make it unread again, since it never reached whoever asked for it."""
        db = self._home.db
        with self._home.write():
            for entry in self._entries:
                holds.put_back(db, entry.peer, entry.n)
                stored.remove_unreported(db, entry.peer, [entry.n])

    def note_handed(self, project: int) -> None:
        """Note the replies among it, in case it was a subagent that asked for its parent's mail."""
        if replies := [entry.n for entry in self._entries if entry.mail.reply_to]:
            with suppress(StorageError), self._home.write_unsynced():
                handed.add(self._home.db, replies, project)

    def mark_read(self) -> None:
        """For mail that was only peeked at, and has reached the agent another way."""
        with self._home.write():
            mark_read(self._home, self._entries)


class Inbox:
    def __init__(self, home: Home, role: Role) -> None:
        self._home = home
        self._db = home.db
        self._role = role
        self._share = FairShare(home.db)
        # A prefetched message could be held by the time it is given, so an agent gets none.
        self._may_prefetch = role.is_owner
        self._prefetch_lease = leases.Lease(home, leases.PREFETCH)  # keeps other readers waiting
        self._prefetched: deque[InboxEntry] = deque()
        self._given: list[InboxEntry] = []  # from the buffer, and not yet recorded
        self._prefetched_until = 0.0
        self._is_kept_waiting = False  # by that lease, which may run out with no write
        self._timer: asyncio.TimerHandle | None = None

    async def read(
        self,
        limit: int,
        wait: float = 0,
        *,
        peek: bool = False,
        conversation: int | None = None,
        project: int | None = None,
        fits: Fits | None = None,
    ) -> tuple[Page, Taken]:
        """The oldest messages, for as long as each `fits`. Cancelling this leaves them unread."""
        self.end_prefetch()
        selection = self._role.selection()._replace(conversation=conversation)
        if project is not None:
            selection = selection._replace(inboxes=(project,))
        if peek:
            look = partial(self._oldest, limit, selection, fits, is_peek=True)
        else:
            look = partial(self._take, limit, selection, fits)
            is_busy = self._prefetch_lease.is_held_elsewhere
            await self._home.changes.until(lambda: not is_busy(), limits.LEASE)
        taken = Taken(self._home, await self._until(look, wait))
        remaining = stored.count_selected(self._db, selection) - (
            len(taken.messages) if peek else 0
        )
        held = stored.count_selected(self._db, selection._replace(inboxes=None), is_held=True)
        return Page(taken.messages, remaining, held, self._elsewhere(selection)), taken

    def may_take(self, rows: list[int], *, is_any_inbox: bool = False) -> set[int]:
        """Those of these that we may see, and that are for the project which we write as."""
        inboxes = None if is_any_inbox else (projects.COMMON, self._role.project)
        return stored.selected_among(
            self._db, rows, self._role.selection()._replace(inboxes=inboxes)
        )

    def take_rows(self, rows: list[int], fits: Fits | None) -> Taken:
        """Give these for as long as each `fits`, even if another reader has. None that is held."""
        self.end_prefetch()
        entries = []
        with self._home.write():
            read_by_others = set(rows) - stored.unread_among(self._db, rows)
            for n in rows:
                (mail,) = load_intact(self._home, [n], "read")
                if mail.held or (fits and not fits(mail)):
                    break
                entries.append(InboxEntry(n, history.peer_of(self._db, n), mail))
            mark_read(self._home, entries)
            handed.remove(self._db, [entry.n for entry in entries])
        return Taken(self._home, entries, read_by_others)

    async def stream(self) -> AsyncIterator[Mail]:
        """Each unread message, then each new one as it comes."""
        streak = 0
        while True:
            if self._prefetched and time.monotonic() < self._prefetched_until:
                entry = self._prefetched.popleft()
                self._given.append(entry)
            else:
                await asyncio.sleep(0)  # a backlog must not starve delivery
                spare = _PREFETCH if self._may_prefetch and streak >= _FAST_STREAK else 0
                entry = await self._next(spare)
            given_at = time.monotonic()
            yield entry.mail
            streak = streak + 1 if time.monotonic() - given_at < _FAST else streak // 2

    async def take_one(self, record: Record) -> InboxEntry:
        """Wait for a message. `record` takes it out of the inbox, in place of marking it read."""
        (entry,) = await self._until(
            partial(self._take, 1, self._role.selection(), None, 0, record)
        )
        return entry

    def count(self) -> int:
        return stored.count_selected(self._db, self._role.selection()) - len(self._given)

    def end_prefetch(self) -> None:
        """Record what was given from the buffer, and let go of the rest."""
        self._prefetched.clear()
        if self._timer:
            with self._home.write():
                mark_read(self._home, self._given)
                self._prefetch_lease.release()
            self._timer.cancel()
            self._given, self._timer = [], None

    async def _next(self, spare: int) -> InboxEntry:
        """Wait for a message. One that this process stores is marked read in that very commit."""
        selection, taken, is_asleep = self._role.selection(), list[InboxEntry](), False

        def take_new() -> Iterator[Callable[[], None]]:
            is_wanted = is_asleep and self._may_prefetch and not (taken or spare or self._timer)
            is_new = is_wanted and "unread" in self._db.written
            if is_new and not self._prefetch_lease.is_held_elsewhere():
                with suppress(messages.Damaged):  # which the usual look sets aside
                    found = self._oldest(1, selection, None)
                    mark_read(self._home, found)
                    yield partial(taken.extend, found)

        def look() -> list[InboxEntry]:
            nonlocal is_asleep
            is_asleep = False
            found = taken or self._take(1, selection, None, spare)
            is_asleep = not found
            return found

        try:
            with self._home.before_commit(take_new, is_last=True):  # so no receipt is sealed yet
                (entry,) = await self._until(look)
        except asyncio.CancelledError:
            if taken:
                Taken(self._home, taken).put_back()
            raise
        return entry

    def _elsewhere(self, selection: Selection) -> dict[str, int]:
        if selection.inboxes is None:
            return {}
        counts = stored.count_by_inbox(self._db, selection._replace(inboxes=None))
        return {
            projects.name_of(self._db, id): count
            for id, count in counts.items()
            if id not in selection.inboxes
        }

    async def _until(
        self, look: Callable[[], list[InboxEntry]], timeout: float = float("inf")
    ) -> list[InboxEntry]:
        suspects = partial(stored.unread_rows, self._db)
        careful_look = partial(damage.despite_damage, self._home, look, suspects)
        return await self._home.changes.until(
            careful_look, timeout, stored.TOPICS, lambda: self._is_kept_waiting
        )

    def _take(
        self,
        limit: int,
        selection: Selection,
        fits: Fits | None,
        spare: int = 0,
        record: Record | None = None,
    ) -> list[InboxEntry]:
        """Mark up to `limit` messages read and give them, and prefetch up to `spare` more."""
        self.end_prefetch()
        is_empty = not stored.oldest_unread(self._db, 1, selection)
        self._is_kept_waiting = not is_empty
        if is_empty or self._prefetch_lease.is_held_elsewhere():
            return []
        with self._home.write():
            if self._prefetch_lease.is_held_elsewhere():
                return []
            found = self._oldest(limit + spare, selection, fits)
            (record or mark_read)(self._home, found[:limit])
            if found[limit:]:
                self._prefetch_lease.renew()
        if found[limit:]:
            self._prefetched.extend(found[limit:])
            self._prefetched_until = time.monotonic() + _PREFETCH_LIFE
            self._timer = asyncio.get_running_loop().call_later(_PREFETCH_LIFE, self._on_timer)
        return found[:limit]

    def _on_timer(self) -> None:
        with suppress(StorageError):  # the next read tries again, and reports it
            self.end_prefetch()

    def _oldest(
        self, limit: int, selection: Selection, fits: Fits | None, *, is_peek: bool = False
    ) -> list[InboxEntry]:
        """A fair page, oldest first."""
        senders: dict[int, int] = {}
        room = limits.READ_BYTES
        with self._db.snapshot():
            for n, sender, size in self._share.next(limit, selection, may_be_cut=bool(fits)):
                room -= size
                if room < 0:
                    break
                senders[n] = sender
            loaded = load_intact(self._home, list(senders), None if is_peek else "read")
        mails, found = dict(zip(sorted(senders), loaded, strict=True)), []
        for n, sender in senders.items():
            if fits and not fits(mails[n]):
                break
            found.append(InboxEntry(n, sender, mails[n]))
        if not is_peek:
            self._share.note_served({entry.peer for entry in found})
        return sorted(found, key=attrgetter("n"))


def mark_read(home: Home, entries: list[InboxEntry]) -> None:
    """Take messages out of the inbox, and owe their senders read receipts."""
    db, rows_by_sender = home.db, defaultdict(list)
    for entry in entries:
        rows_by_sender[entry.peer].append(entry.n)
    for sender, rows in rows_by_sender.items():
        stored.remove(db, rows)
        if peers.state_of(db, sender) == Friendship.ACTIVE:
            stored.add_unreported(db, sender, rows)
            channels.apply(db, sender, AckWanted(time.time() + limits.RECEIPT_DELAY))
