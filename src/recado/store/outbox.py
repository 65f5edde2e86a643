"""Our messages of every kind, from the queue to their receipt."""

import time
from collections.abc import Sequence

from recado import limits
from recado.messages import damage
from recado.protocol import wire
from recado.protocol.batch import Batch, Item, new_id
from recado.store import channels as channel
from recado.store.channels import Channel
from recado.store.home import Home
from recado.store.registry import checksum
from recado.util.sqlite import Database


def compose(home: Home, kind: str, body: object) -> Item:
    sent_at = int(home.now() * 1000)
    return Item(new_id(sent_at), kind, sent_at, wire.encode(body))


def post(home: Home, peer: int, kind: str, body: object) -> Item:
    """Queue one message, inside the caller's transaction."""
    enqueue(home.db, peer, [item := compose(home, kind, body)])
    return item


def enqueue(db: Database, peer: int, items: Sequence[Item]) -> None:
    store(db, peer, items)
    db.run("UPDATE channels SET queued = (SELECT max(n) FROM messages) WHERE id = ?", peer)


def store(db: Database, peer: int, items: Sequence[Item]) -> None:
    db.run_many(
        """INSERT INTO messages (id, peer, outgoing, kind, sent_at, body, checksum)
           VALUES (?, ?, 1, ?, ?, ?, ?)""",
        [(m.id, peer, m.kind, m.sent_at, m.body, checksum(m.id, m.body)) for m in items],
    )


def next_items(db: Database, channel: Channel) -> tuple[list[Item], int]:
    """As many as one batch holds, and the row number of the last."""
    waiting = "FROM messages INDEXED BY outboxes WHERE outgoing AND peer = ? AND n > ?"
    sizes = db.run(
        f"SELECT n, length(body) {waiting} ORDER BY n LIMIT ?",
        *(channel.id, channel.cursor, limits.BATCH_MESSAGES),
    )
    upto, room = channel.cursor, limits.BATCH_BYTES
    for n, size in sizes:
        room -= size
        if room < 0 and upto != channel.cursor:
            break
        upto = n
    rows = db.run(
        f"""SELECT n, id, kind, sent_at, iif({damage.NOT_SET_ASIDE}, body, NULL), checksum
            {waiting} AND n <= ? ORDER BY n""",
        *(channel.id, channel.cursor, upto),
    )
    items = []
    for n, id, kind, sent_at, body, stored_checksum in rows:
        try:
            damage.verify(id, body, stored_checksum)
        except damage.Damaged:
            # The next batch names it as the one before, so it goes, empty. The friend drops that.
            damage.set_aside(db, n, time.time())
            body = b""
        items.append(Item(id, kind, sent_at, body))
    return items, upto


def first_of(db: Database, channel: Channel, kinds: set[str]) -> Item | None:
    """The oldest waiting message of these kinds, if a friend request has room for it."""
    row = db.row(
        f"""SELECT id, kind, sent_at, body FROM messages WHERE outgoing AND peer = ? AND n > ?
            AND kind IN ({", ".join("?" * len(kinds))}) ORDER BY n LIMIT 1""",
        *(channel.id, channel.delivered, *kinds),
    )
    return Item(*row) if row and len(row[-1]) <= limits.CARRIED_BYTES else None


def unreceipted_id(db: Database, channel: Channel) -> bytes | None:
    """The message that the next batch follows, unless the peer is known to have it."""
    if channel.cursor == channel.delivered:
        return None
    return bytes(db.value("SELECT id FROM messages WHERE n = ?", channel.cursor))


def hear_receipts(db: Database, channel: Channel, batch: Batch) -> None:
    """A receipt counts only for a message that we sent to this very peer."""
    ours = "id = ? AND peer = ? AND outgoing = 1"
    channel.receipted(db.value(f"SELECT n FROM messages WHERE {ours}", batch.got, channel.id) or 0)
    if batch.read:
        read = [(id, channel.id) for id in batch.read]
        db.run_many(f"UPDATE messages SET read = 1 WHERE {ours}", read)


def give_up(db: Database, channel: Channel, reason: str) -> None:
    db.run(
        "UPDATE messages SET failure = ? WHERE outgoing AND peer = ? AND n > ?",
        *(reason, channel.id, channel.delivered),
    )
    channel.receipted(channel.queued)
    channel.rewind()


async def flush(home: Home, timeout: float, peer: int | None = None) -> None:
    """Wait until the courier has tried everything that is ready to leave."""

    def nothing_ready() -> bool:
        soon = home.now() + limits.RECEIPT_DELAY
        return all(due > soon for id, due in channel.schedule(home.db) if peer in (id, None))

    await home.until(nothing_ready, timeout)
