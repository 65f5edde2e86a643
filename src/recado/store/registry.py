"""Where a feature tells the node about its messages. The courier knows none of them by name."""

import zlib
from collections.abc import Awaitable, Callable, Coroutine
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

from recado.errors import Malformed
from recado.protocol import wire
from recado.protocol.batch import Item
from recado.results import Call, File
from recado.util.sqlite import Database

T = TypeVar("T")

Arrivals = list[tuple[int, Item]]  # new messages of one kind, in order, with their row numbers


class MessageSummary(NamedTuple):
    """A message as the history gives it."""

    text: str
    reply_to: bytes | None = None
    call: Call | None = None
    files: tuple[File, ...] = ()


@dataclass
class Registry:
    """Each `on_` callback takes the peer's id, and runs inside the transaction that caused it.

    A message of a kind that nobody handles is stored and receipted, and that is all.
    """

    on_arrival: dict[str, Callable[[int, Arrivals], object]] = field(default_factory=dict)
    on_beginning: list[Callable[[int], None]] = field(default_factory=list)
    on_removal: list[Callable[[int], None]] = field(default_factory=list)
    on_goodbye: list[Callable[[int, bytes | None], None]] = field(default_factory=list)
    on_files: list[Callable[[int, int], None]] = field(default_factory=list)  # and the row's number
    in_rooms: set[str] = field(default_factory=lambda: {"text", "hello", "hold"})
    in_requests: set[str] = field(default_factory=set)  # that a friend request may carry
    # What the courier keeps doing. It is given the lease and the relays.
    rounds: dict[str, Callable[..., Coroutine[Any, Any, None]]] = field(default_factory=dict)
    shown: dict[str, Callable[[bytes], MessageSummary]] = field(default_factory=dict)  # from a body
    # What delivers to a peer on another wire. It is given their id, the lease and an HTTP client.
    gateways: dict[str, Callable[..., Awaitable[None]]] = field(default_factory=dict)

    @property
    def in_history(self) -> str:
        """A condition in SQL."""
        copies = "outgoing AND peer IN (SELECT id FROM peers WHERE hall != id)"  # for each member
        return f"kind IN ({', '.join(map(repr, self.shown))}) AND NOT ({copies})"


def checksum(id: bytes, body: bytes) -> int:
    """Tells a stored message from one that the disk has changed, which SQLite cannot."""
    return zlib.crc32(body, zlib.crc32(id))


def well_formed(db: Database, arrivals: Arrivals, shape: type[T]) -> list[tuple[int, Item, T]]:
    """The arrivals whose body has that shape. The others are set aside for good."""
    found = []
    for n, item in arrivals:
        try:
            found.append((n, item, wire.decode(item.body, shape, "bad_message")))
        except Malformed:
            db.run("UPDATE messages SET kind = 'malformed' WHERE n = ?", n)
    return found


def store(db: Database, peer: int, items: tuple[Item, ...]) -> Arrivals:
    """Gives the ones that are new. Only ids decide that, so a restored sender hides nothing."""
    last = db.value("SELECT coalesce(max(n), 0) FROM messages")
    db.run_many(
        """INSERT OR IGNORE INTO messages (id, peer, outgoing, kind, sent_at, body, checksum)
           VALUES (?, ?, 0, ?, ?, ?, ?)""",
        [(m.id, peer, m.kind, m.sent_at, m.body, checksum(m.id, m.body)) for m in items],
    )
    by_id = {item.id: item for item in reversed(items)}  # of two with one id, the first was stored
    return [(n, by_id[id]) for n, id in db.run("SELECT n, id FROM messages WHERE n > ?", last)]
