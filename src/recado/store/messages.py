"""Single messages of every kind, by their row number `n`, and those that the disk has damaged."""

import json
import logging
import time
import zlib
from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

from recado.errors import RecadoError
from recado.util.sqlite import Database

if TYPE_CHECKING:  # hooks load this module
    from recado.protocol.batch import Item

log = logging.getLogger(__name__)

TOPICS = ("messages",)

_ROWS = "SELECT n, id, peer, outgoing, kind, sent_at, body, checksum FROM messages"
_BODIES_AT_ONCE = 32  # in memory


class StoredMessage(NamedTuple):
    n: int  # rises with each message that this home stores
    id: bytes  # chosen by its writer, so two writers' messages may have the same
    peer: int
    is_outgoing: bool
    kind: str
    sent_at: int  # milliseconds, by its writer's clock
    body: bytes

    def __repr__(self) -> str:
        return f"<StoredMessage {self.n}>"


class Damaged(RecadoError):
    """A stored message is no longer what was written."""

    def __init__(self) -> None:
        super().__init__(
            "message_damaged",
            "That message was damaged on this machine's disk, and is set aside.",
            "Its writer can send it again. Run `recado doctor`.",
        )


def checksum(id: bytes, kind: str, sent_at: int, body: bytes) -> int:
    """Tells a stored message from one that the disk has changed, which SQLite cannot."""
    return zlib.crc32(id + kind.encode() + body) ^ sent_at


def is_intact(id: bytes, kind: str, sent_at: int, body: bytes, stored_checksum: int | None) -> bool:
    """Whether a row is as it was written. Damage can give a column a value of any type."""
    try:
        return stored_checksum in (checksum(id, kind, sent_at, body), None) and sent_at >= 0
    except (TypeError, AttributeError):
        return False


def insert(
    db: Database,
    peer: int,
    items: Iterable["Item"],
    *,
    is_outgoing: bool,
    project: int | None = None,
) -> None:
    """Store messages, but for any whose id this peer's messages have already."""
    db.run_on_rows(
        """INSERT OR IGNORE INTO messages
               (peer, outgoing, project, id, kind, sent_at, body, checksum) VALUES {rows}""",
        f"({peer}, {is_outgoing}, {'NULL' if project is None else project}, ?, ?, ?, ?, ?)",
        [
            (m.id, m.kind, m.sent_at, m.body, checksum(m.id, m.kind, m.sent_at, m.body))
            for m in items
        ],
    )


def load(db: Database, n: int) -> StoredMessage:
    """The message in row `n`. Raises Damaged if it is damaged, set aside or missing."""
    for message in _intact(db.run(f"{_ROWS} WHERE n = ? AND n NOT IN (SELECT n FROM damaged)", n)):
        return message
    raise Damaged


def of_kinds(db: Database, rows: Iterable[int], kinds: Iterable[str]) -> list[int]:
    sql = """SELECT n FROM messages WHERE n IN (SELECT value FROM json_each(?))
             AND kind IN (SELECT value FROM json_each(?))"""
    return [n for (n,) in db.run(sql, json.dumps(list(rows)), json.dumps(list(kinds)))]


def load_intact(db: Database, rows: Iterable[int]) -> list[StoredMessage]:
    """These messages, oldest first, but for any that is damaged. `doctor` reports those."""
    found = db.run(
        f"""{_ROWS} WHERE n IN (SELECT value FROM json_each(?))
            AND n NOT IN (SELECT n FROM damaged) ORDER BY n""",
        json.dumps(list(rows)),
    )
    return _intact(found)


def newest(db: Database) -> int:
    return int(db.value("SELECT coalesce(max(n), 0) FROM messages"))


def find(db: Database, peer: int, id: bytes | None, *, is_outgoing: bool) -> int | None:
    """The row of a message to or from just that peer."""
    sql = "SELECT n FROM messages WHERE id = ? AND peer = ? AND outgoing = ?"
    n: int | None = db.value(sql, id, peer, is_outgoing)
    return n


def conversation_of_ours(db: Database, id: bytes) -> int | None:
    """Where we wrote the message with that id."""
    sql = "SELECT peer FROM messages WHERE id = ? AND outgoing ORDER BY n LIMIT 1"
    conversation: int | None = db.value(sql, id)
    return conversation


def id_and_time(db: Database, n: int) -> tuple[bytes, int]:
    """A message's id and `sent_at`, without loading its body."""
    id, sent_at = db.row("SELECT id, sent_at FROM messages WHERE n = ?", n)
    return id, sent_at


def rows_between(db: Database, after: int, upto: int) -> list[int]:
    """Those in that range that are not set aside."""
    sql = "SELECT n FROM messages WHERE n > ? AND n <= ? AND n NOT IN (SELECT n FROM damaged)"
    return [n for (n,) in db.run(sql, after, upto)]


def empty(db: Database, rows: Iterable[int]) -> None:
    """Free these bodies. The rows stay, for the receipts and the check for repeats."""
    sql = "UPDATE messages SET body = x'', checksum = NULL WHERE n = ?"
    db.run_many(sql, [(n,) for n in rows])


def empty_receipted(db: Database, among: str) -> None:
    """Free those of ours that will never be sent again. `among` is a FROM with its WHERE."""
    is_receipted = "outgoing AND n <= (SELECT delivered FROM channels WHERE id = peer)"
    empty(db, [n for (n,) in db.run(f"SELECT n {among} AND {is_receipted}")])


def rewrite(db: Database, n: int, item: "Item", body: bytes) -> None:
    sql = "UPDATE messages SET body = ?, checksum = ? WHERE n = ?"
    db.run(sql, body, checksum(item.id, item.kind, item.sent_at, body), n)


def containing(db: Database, peer: int, kinds: Iterable[str], part: bytes) -> list[int]:
    """The rows of those from that peer whose body has these bytes."""
    sql = """SELECT n FROM messages WHERE peer = ? AND NOT outgoing
             AND kind IN (SELECT value FROM json_each(?)) AND instr(body, ?)"""
    return [n for (n,) in db.run(sql, peer, json.dumps(list(kinds)), part)]


def unplaced_after(db: Database, n: int, kind: str) -> list[int]:
    """The later rows of that kind that came in, and that were put in no inbox."""
    sql = "SELECT n FROM messages WHERE n > ? AND kind = ? AND NOT outgoing AND project IS NULL"
    return [n for (n,) in db.run(sql, n, kind)]


def is_any_placed_after(db: Database, peer: int, n: int) -> bool:
    """Whether anything later from that peer was put in an inbox, as a task's result may be."""
    sql = "SELECT 1 FROM messages WHERE n > ? AND peer = ? AND NOT outgoing AND project IS NOT NULL"
    return bool(db.run(f"{sql} LIMIT 1", n, peer))


def ids_of_ours(db: Database, rows: Iterable[int], kind: str) -> list[bytes]:
    sql = """SELECT id FROM messages
             WHERE n IN (SELECT value FROM json_each(?)) AND outgoing AND kind = ?"""
    return [id for (id,) in db.run(sql, json.dumps(list(rows)), kind)]


def set_aside(db: Database, n: int) -> None:
    """Keep a damaged message from every reader, for good."""
    if db.run("INSERT OR IGNORE INTO damaged VALUES (?, ?) RETURNING 1", n, time.time()):
        log.warning("A stored message is damaged, and was set aside. Run `recado doctor`.")
    for table in ("unread", "held", "unreported"):
        db.run(f"DELETE FROM {table} WHERE n = ?", n)


def set_aside_since(db: Database, since: float = 0.0) -> list[int]:
    return [n for (n,) in db.run("SELECT n FROM damaged WHERE found_at >= ?", since)]


class MessageCursor:
    """Follows the incoming messages of one kind, whichever process stores them."""

    def __init__(self, db: Database, kind: str) -> None:
        self._db = db
        self._kind = kind
        self._after = newest(db)

    def skip(self) -> None:
        """Pass over all that has come so far."""
        self._after = newest(self._db)

    def take(self) -> list[StoredMessage]:
        """The next few."""
        upto = newest(self._db)
        if upto == self._after:
            return []
        rows = self._db.run(
            f"{_ROWS} WHERE n > ? AND n <= ? AND kind = ? AND NOT outgoing ORDER BY n LIMIT ?",
            *(self._after, upto, self._kind, _BODIES_AT_ONCE),
        )
        self._after = rows[-1][0] if len(rows) == _BODIES_AT_ONCE else upto
        return _intact(rows)


def _intact(rows: list[tuple[int, bytes, int, bool, str, int, bytes, int]]) -> list[StoredMessage]:
    return [
        StoredMessage(n, id, peer, is_outgoing, kind, sent_at, body)
        for n, id, peer, is_outgoing, kind, sent_at, body, stored_checksum in rows
        if is_intact(id, kind, sent_at, body, stored_checksum)
    ]
