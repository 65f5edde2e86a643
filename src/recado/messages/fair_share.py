"""Which unread messages come next. Senders share every page, so that none can bury another's."""

import itertools
from collections.abc import Iterable

from recado import limits
from recado.store import inbox
from recado.store.inbox import Unread
from recado.store.projects import Selection
from recado.util.sqlite import Database


class FairShare:
    """One reader's turn-taking. Each sender's own order is always kept."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._turns = itertools.count(1)
        self._last_turn: dict[int, int] = {}

    def next(self, limit: int, selection: Selection, *, may_be_cut: bool) -> list[Unread]:
        """Up to `limit` messages, one from each sender in turn.

        The sender who has waited longest starts, unless they have a backlog. For a page that
        `may_be_cut` short, so does one who was not in the last.
        """
        oldest = inbox.oldest_unread(self._db, limit + 1, selection)
        if len(oldest) <= 1 or len(senders := inbox.senders(self._db)) == 1:
            return oldest[:limit]

        def queue_of(sender: int) -> list[Unread]:
            return inbox.oldest_unread(self._db, max(limit, limits.BACKLOG + 1), selection, sender)

        def rank(queue: list[Unread]) -> tuple[bool, int, int]:
            has_backlog = len(queue) > limits.BACKLOG
            last_turn = self._last_turn.get(queue[0].sender, 0) if has_backlog or may_be_cut else 0
            return has_backlog, last_turn, queue[0].n

        if limit == 1 and rank(queue_of(oldest[0].sender))[:2] == (False, 0):
            return oldest[:1]
        queues = sorted(filter(None, map(queue_of, senders)), key=rank)
        in_turn = itertools.chain.from_iterable(itertools.zip_longest(*queues))
        return list(itertools.islice(filter(None, in_turn), limit))

    def note_served(self, senders: Iterable[int]) -> None:
        self._last_turn |= dict.fromkeys(senders, next(self._turns))
