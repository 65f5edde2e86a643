"""Stored messages that the disk has damaged: finding them, and setting them aside."""

import logging
from collections.abc import Iterable

from recado import limits
from recado.errors import Malformed, RecadoError, StorageError
from recado.results import moment
from recado.store.home import Home
from recado.store.registry import checksum
from recado.util.sqlite import Database

log = logging.getLogger(__name__)

NOT_SET_ASIDE = "n NOT IN (SELECT n FROM damaged)"


class Damaged(RecadoError):
    """A stored message is no longer what was written."""

    def __init__(self) -> None:
        super().__init__(
            "message_damaged",
            "That message was damaged on this machine's disk, and is set aside.",
            "Its writer can send it again. Run `recado doctor`.",
        )


def verify(id: bytes, body: bytes, stored_checksum: int | None) -> None:
    """Raise Damaged unless a row is as it was written."""
    is_typed = isinstance(id, bytes) and isinstance(body, bytes)
    if not is_typed or stored_checksum not in (None, checksum(id, body)):
        raise Damaged


def is_damage(error: Exception) -> bool:
    """Whether reading a damaged row could have raised this."""
    if isinstance(error, StorageError):
        return error.code == "database_damaged"
    return isinstance(
        error, Damaged | Malformed | ArithmeticError | LookupError | TypeError | ValueError
    )


def set_aside_damaged(home: Home, rows: Iterable[int]) -> bool:
    """Check these rows one by one, and say whether any had to be set aside.

    Call it outside a transaction: SQLite commits none in which it has met a damaged page.
    """
    found = [n for n in rows if not _is_sound(home, n)]
    for n in found:
        with home.write():
            set_aside(home.db, n, home.now())
    return bool(found)


def set_aside(db: Database, n: int, now: float) -> None:
    db.run("INSERT OR IGNORE INTO damaged VALUES (?, ?)", n, now)
    for table in ("unread", "held", "unreported"):
        db.run(f"DELETE FROM {table} WHERE n = ?", n)
    log.warning("A stored message is damaged, and was set aside. Run `recado doctor`.")


def count(db: Database, since: float = 0.0) -> int:
    return int(db.value("SELECT count(*) FROM damaged WHERE found_at >= ?", since))


def count_recent(home: Home) -> int:
    return count(home.db, home.now() - limits.DAMAGE_REPORTED)


def _is_sound(home: Home, n: int) -> bool:
    try:
        id, kind, sent_at, body, stored_checksum, is_mail = home.db.row(
            """SELECT messages.id, kind, sent_at, body, checksum,
                      n IN (SELECT n FROM unread) OR n IN (SELECT n FROM held)
               FROM messages CROSS JOIN peers ON peers.id = peer WHERE n = ?""",
            n,
        )
        verify(id, body, stored_checksum)
        moment(sent_at / 1000)
        if is_mail or kind in home.kinds.shown:
            home.kinds.shown[kind](body)
    except Exception as error:
        if not is_damage(error):
            raise
        return False
    return True
