"""When we take no more from a sender. They keep it and are told why, so nothing is lost.

Two things count, each up to the quota. One is their mail that is unread or held. The other is
overhead: all else that they have us store unasked, such as events, refused calls and our refusals.
That count falls by a whole quota a day. In a room, both also count for all its seats together,
since its owner can make any number of them.
"""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from weakref import WeakKeyDictionary

from recado import limits
from recado.policy import holds
from recado.protocol.batch import Item
from recado.protocol.delivery import ResendWanted
from recado.store import channels, conversations, messages, quotas
from recado.store.home import Home
from recado.store.quotas import Usage
from recado.store.registry import Registry
from recado.util.sqlite import Database
from recado.util.tasks import tick

_ROOMY = 0.75  # of a quota, below which a sender is asked for the rest; the largest batch then fits

# No less than what waits from each sender, as messages and bytes. Counting it takes a while.
_ceilings = WeakKeyDictionary[Home, dict[int, tuple[int, int]]]()


def register(registry: Registry) -> None:
    registry.background_tasks["quotas"] = lambda home, *_: _run(home)


def takes(home: Home, peer: int, items: Sequence[Item]) -> bool:
    """Say whether there is room for these, and note the answer, in the caller's transaction."""
    db, known = home.db, _ceilings.setdefault(home, {})
    accounts, more = _accounts(db, peer), (len(items), sum(len(item.body) for item in items))

    def fits(id: int, waiting: tuple[int, int]) -> bool:
        most_messages, most_bytes = quota_of(db, id)
        is_within = waiting[0] + more[0] <= most_messages and waiting[1] + more[1] <= most_bytes
        return is_within and _overhead(Usage.of(db, id), most_bytes) < most_bytes

    has_room = True
    for id in accounts:
        if not (id in known and fits(id, known[id])):
            known[id] = quotas.waiting(db, id)
            has_room = has_room and fits(id, known[id])
    for id in accounts if has_room else ():
        known[id] = known[id][0] + more[0], known[id][1] + more[1]
    if has_room == bool((usage := Usage.of(db, peer)).is_full):
        _set_full(db, usage, is_full=not has_room)
    return has_room


def recount(home: Home) -> None:
    """Count afresh from now on, since another process may have been taking mail."""
    _ceilings.pop(home, None)


@contextmanager
def charging(home: Home, peer: int) -> Iterator[None]:
    """Count the overhead of what is stored in the block against that sender."""
    db, last = home.db, messages.newest(home.db)
    yield
    if more := quotas.overhead_after(db, last, home.registry.history_kinds):
        for usage in (Usage.of(db, id) for id in _accounts(db, peer)):
            usage.overhead = _overhead(usage, quota_of(db, usage.id)[1]) + more
            usage.counted_at = time.time()
            usage.save(db)


def forgive(db: Database, conversation: int) -> None:
    """Forget the overhead of those who write there, since the owner has erased it."""
    for speaker in conversations.speakers_in(db, conversation):
        if usage := Usage.find(db, speaker.id):
            usage.overhead = 0.0
            usage.save(db)


def quota_of(db: Database, peer: int) -> tuple[int, int]:
    """In messages, and in bytes."""
    share = limits.MEMBERS_SHARE if conversations.speaker(db, peer).conversation != peer else 1
    return limits.QUOTA_MESSAGES // share, limits.QUOTA_BYTES // share


def _accounts(db: Database, peer: int) -> set[int]:
    return {peer, conversations.speaker(db, peer).conversation}


def _overhead(usage: Usage, most: int) -> float:
    days = max(time.time() - usage.counted_at, 0) / limits.DAY
    return max(usage.overhead - days * most, 0)


def _set_full(db: Database, usage: Usage, *, is_full: bool) -> None:
    usage.is_full = is_full
    usage.save(db)
    if not is_full:  # on their side, being full took the place of any other reason
        holds.tell_sender(db, usage.id, again=True)


async def _run(home: Home) -> None:
    """Ask each sender who was turned away for the rest, once there is room."""
    db = home.db
    recount(home)
    while full := await home.changes.until(lambda: Usage.full(db), on=quotas.TOPICS):
        for peer in [usage.id for usage in full]:
            if not all(_is_roomy(db, Usage.of(db, id)) for id in _accounts(db, peer)):
                continue
            with home.write():
                _set_full(db, Usage.of(db, peer), is_full=False)
                if conversations.get(db, peer).state == "active":
                    channels.apply(db, peer, ResendWanted())
        await home.changes.wait(on=quotas.ROOM_TOPICS)
        await tick(limits.TICK)  # since counting takes a while


def _is_roomy(db: Database, usage: Usage) -> bool:
    (count, size), (most_messages, most_bytes) = (
        quotas.waiting(db, usage.id),
        quota_of(db, usage.id),
    )
    used = max(size, _overhead(usage, most_bytes))
    return count <= _ROOMY * most_messages and used <= _ROOMY * most_bytes
