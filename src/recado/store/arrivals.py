"""Storing what friends send: once each, and only in the shape that its kind has."""

from collections.abc import Iterable, Sequence
from typing import TypeVar

from recado.errors import Malformed
from recado.protocol import wire
from recado.protocol.batch import Item
from recado.store import messages
from recado.util.sqlite import Database

T = TypeVar("T")

Arrivals = list[tuple[int, Item]]  # new messages of one kind, in order, with their row numbers


def is_new_envelope(db: Database, header: bytes, digest: bytes) -> bool:
    """Remember an envelope, and say whether this is its first time."""
    return bool(db.run("INSERT OR IGNORE INTO seen VALUES (?, ?) RETURNING 1", header, digest))


def store(db: Database, peer: int, items: Sequence[Item]) -> Arrivals:
    """Store the ones that are new. Only ids decide that, so a restored sender hides nothing."""
    last = messages.newest(db)
    messages.insert(db, peer, items, is_outgoing=False)
    by_id = {item.id: item for item in reversed(items)}  # of two with one id, the first was stored
    return [(n, by_id[id]) for n, id in db.run("SELECT n, id FROM messages WHERE n > ?", last)]


def well_formed(db: Database, arrivals: Arrivals, shape: type[T]) -> list[tuple[int, Item, T]]:
    """Decode the arrivals whose body has that shape. The others are never shown."""
    found = []
    for n, item in arrivals:
        try:
            found.append((n, item, wire.decode(item.body, shape, "bad_message")))
        except Malformed:
            db.run(
                "UPDATE messages SET kind = 'malformed', body = x'', checksum = NULL WHERE n = ?", n
            )
    return found


def refuse(db: Database, rows: Iterable[int]) -> None:
    """Never show these, and keep no body. Their rows stay, for receipts and repeats."""
    sql = "UPDATE messages SET kind = 'refused', body = x'', checksum = NULL WHERE n = ?"
    db.run_many(sql, [(n,) for n in rows])
