"""Our messages of every kind, from the queue to their receipt."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence

from recado import limits
from recado.errors import StorageError
from recado.protocol import wire
from recado.protocol.batch import Item, new_id
from recado.protocol.delivery import DeliveryState, Queued
from recado.store import channels, messages
from recado.store.home import Home
from recado.store.projects import COMMON
from recado.util.batching import GroupCommit
from recado.util.sqlite import Database

_AFTER = "FROM messages INDEXED BY outboxes WHERE outgoing AND peer = ? AND n > ?"
_ITEM_BYTES = 32  # that a message takes in a batch, beside its body

Addressed = list[tuple[int, Item]]  # messages, each with its endpoint
Prepare = Callable[[], Addressed]


def compose(kind: str, body: object) -> Item:
    """A new message, with its id and its time."""
    sent_at = int(time.time() * 1000)
    return Item(new_id(sent_at), kind, sent_at, wire.encode(body))


def post(db: Database, peer: int, kind: str, body: object) -> int:
    """Compose and queue one message, inside the caller's transaction. Gives its row."""
    return enqueue(db, peer, [compose(kind, body)])


def enqueue(db: Database, peer: int, items: Sequence[Item], project: int = COMMON) -> int:
    """Queue messages for an endpoint, and give the row of the last."""
    last = store(db, peer, items, project)
    channels.apply(db, peer, Queued(last))
    return last


class BatchedOutbox:
    """Queues what concurrent callers write at one moment in one commit, in their order."""

    def __init__(self, home: Home) -> None:
        self._home = home
        self._group = GroupCommit(self._commit)

    def submit(self, prepare: Prepare) -> asyncio.Future[None]:
        """Run `prepare` in that commit. It may refuse by raising, before it has written."""
        return self._group.submit(prepare)

    def _commit(self, group: list[Prepare]) -> list[Exception | None]:
        outcomes: list[Exception | None] = []
        items_by_peer = defaultdict(list)
        with self._home.write():
            for prepare in group:
                try:
                    for peer, item in prepare():
                        items_by_peer[peer].append(item)
                except StorageError:
                    raise
                except Exception as error:  # one caller's mistake must not fail the others
                    outcomes.append(error)
                else:
                    outcomes.append(None)
            for peer, items in items_by_peer.items():
                enqueue(self._home.db, peer, items)
        return outcomes


def store(db: Database, peer: int, items: Sequence[Item], project: int = COMMON) -> int:
    """Keep messages of ours without queueing them, as a room does. Gives the row of the last."""
    messages.insert(db, peer, items, is_outgoing=True, project=project)
    return messages.newest(db)


def next_items(db: Database, peer: int, state: DeliveryState, room: int) -> tuple[list[Item], int]:
    """As many messages after the cursor as fit in `room` bytes, or one, and the last one's row."""
    waiting = db.run(
        f"SELECT n, id, length(body) {_AFTER} ORDER BY n LIMIT ?",
        *(peer, state.cursor, limits.BATCH_MESSAGES),
    )
    ids: dict[int, bytes] = {}
    for n, id, size in waiting:
        room -= size + _ITEM_BYTES
        if room < 0 and ids:
            break
        ids[n] = id
    upto = max(ids, default=state.cursor)
    rows = db.run(
        f"""SELECT n, id, kind, sent_at, body, checksum {_AFTER} AND n <= ?
            AND n NOT IN (SELECT n FROM damaged)""",
        *(peer, state.cursor, upto),
    )
    intact = {
        n: Item(id, kind, sent_at, body)
        for n, id, kind, sent_at, body, checksum in rows
        if messages.is_intact(id, kind, sent_at, body, checksum)
    }
    for n in ids.keys() - intact.keys():
        messages.set_aside(db, n)
    # A damaged one goes with an empty body, which its receiver discards. The next batch may name
    # its id in `after`, and the receiver would otherwise see a gap for ever.
    items = [intact.get(n) or Item(id, "text", 0, b"") for n, id in ids.items()]
    return items, upto


def waiting_rows(db: Database, peer: int) -> list[int]:
    """All that has no receipt."""
    return [n for (n,) in db.run(f"SELECT n {_AFTER}", peer, channels.get(db, peer).delivered_upto)]


def is_small(db: Database, peer: int, most: int) -> bool:
    """Whether all that has no receipt is within so many bytes."""
    sql = f"SELECT total(size) FROM (SELECT length(body) + {_ITEM_BYTES} AS size {_AFTER} LIMIT ?)"
    return bool(db.value(sql, peer, channels.get(db, peer).delivered_upto, most) <= most)


def rows_after(
    db: Database, peer: int, after: int, kinds: Collection[str], limit: int
) -> list[int]:
    """Our first messages of these kinds to that peer that come after a row."""
    sql = f"SELECT n {_AFTER} AND kind IN ({', '.join('?' * len(kinds))}) ORDER BY n LIMIT ?"
    return [n for (n,) in db.run(sql, peer, after, *kinds, limit)]


def count_after(db: Database, peer: int, after: int, kinds: Collection[str]) -> int:
    sql = f"SELECT count(*) {_AFTER} AND kind IN ({', '.join('?' * len(kinds))})"
    return int(db.value(sql, peer, after, *kinds))


def unreceipted_id(db: Database, state: DeliveryState) -> bytes | None:
    """The message that the next batch follows, unless the other side is known to have it."""
    if state.cursor == state.delivered_upto:
        return None
    return bytes(db.value("SELECT id FROM messages WHERE n = ?", state.cursor))


def copies_of(db: Database, id: bytes) -> list[int]:
    """The rows in which a message of ours is queued: one, or one for each member of a room."""
    sql = """SELECT n FROM messages CROSS JOIN peers ON peers.id = peer
             WHERE messages.id = ? AND outgoing AND hall IS NOT peer"""
    return [n for (n,) in db.run(sql, id)]


def mark_read(db: Database, peer: int, ids: Sequence[bytes]) -> None:
    """Record read receipts. Each counts only for a message that we sent to this very peer."""
    # The `+` keeps SQLite from walking this peer's whole conversation instead.
    sql = f"UPDATE messages SET read = 1 WHERE id IN ({{rows}}) AND +peer = {peer} AND +outgoing"
    db.run_on_rows(sql, "?", [(id,) for id in ids])


def mark_answered(db: Database, peer: int, id: bytes, kind: str) -> bool:
    """Make a message of ours the start of a thread. False if it is one already, or is not there."""
    sql = """UPDATE messages SET thread = id
             WHERE id = ? AND peer = ? AND outgoing = 1 AND kind = ? AND thread IS NULL
             RETURNING 1"""
    return bool(db.run(sql, id, peer, kind))


def fail(db: Database, id: bytes, reason: str) -> None:
    db.run("UPDATE messages SET failure = ? WHERE id = ? AND outgoing", reason, id)


def fail_unreceipted(db: Database, peer: int, reason: str) -> None:
    sql = "UPDATE messages SET failure = ? WHERE outgoing AND peer = ? AND n > ?"
    db.run(sql, reason, peer, channels.get(db, peer).delivered_upto)


def failure(db: Database, n: int) -> str | None:
    reason: str | None = db.value("SELECT failure FROM messages WHERE n = ?", n)
    return reason


def set_unfinished(db: Database, id: bytes, reason: str | None) -> None:
    """Keep a message's status at `queued` while its files have yet to upload. None ends that."""
    if reason is None:
        db.run("DELETE FROM unfinished WHERE id = ?", id)
    else:
        db.run("INSERT OR REPLACE INTO unfinished VALUES (?, ?)", id, reason)


def unfinished(db: Database) -> dict[bytes, str]:
    """The reason for each such message, by its id."""
    return dict(db.run("SELECT id, reason FROM unfinished"))


async def wait_until_tried(home: Home, timeout: float, peer: int | None = None) -> None:
    """Wait until everything that is ready to leave has been tried, for one endpoint or for all."""

    def is_nothing_ready() -> bool:
        ready = channels.due(home.db, time.time() + limits.RECEIPT_DELAY)
        return not ready if peer is None else peer not in ready

    await home.changes.until(is_nothing_ready, timeout)


async def wait_until_left(home: Home, peer: int, n: int) -> None:
    """Wait until the message in row `n` has left for an endpoint, or an attempt has failed."""

    def is_settled() -> bool:
        state, is_due = channels.get(home.db, peer), peer in channels.due(home.db, time.time())
        return state.sent_upto >= n or state.failures > 0 or not is_due

    await home.changes.until(is_settled)
