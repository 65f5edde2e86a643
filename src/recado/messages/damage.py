"""Getting past stored messages that the disk has damaged."""

from collections.abc import Callable, Iterable
from typing import TypeVar

from recado.errors import Malformed, StorageError
from recado.results import moment
from recado.store import conversations, inbox, messages
from recado.store.home import Home
from recado.store.messages import Damaged

T = TypeVar("T")


def is_damage(error: Exception) -> bool:
    """Whether reading a damaged row could have raised this."""
    if isinstance(error, StorageError):
        return error.code == "database_damaged"
    return isinstance(
        error, Damaged | Malformed | ArithmeticError | LookupError | TypeError | ValueError
    )


def despite_damage(home: Home, read: Callable[[], T], suspects: Callable[[], Iterable[int]]) -> T:
    """Call `read`, and again if it failed because one of the `suspects` is damaged."""
    while True:
        try:
            return read()
        except Exception as error:
            if not is_damage(error) or home.db.in_transaction:
                raise
            if not set_aside_damaged(home, suspects()):
                raise


def set_aside_damaged(home: Home, rows: Iterable[int]) -> bool:
    """Check these rows one by one, and say whether any had to be set aside.

    Call it outside a transaction: SQLite commits none in which it has met a damaged page.
    """
    known = set(messages.set_aside_since(home.db))
    found = [n for n in rows if n not in known and not _is_sound(home, n)]
    if found:
        with home.write_unsynced():  # it runs no commit step, which could meet the same page
            for n in found:
                messages.set_aside(home.db, n)
    return bool(found)


def _is_sound(home: Home, n: int) -> bool:
    db = home.db
    try:
        message = messages.load(db, n)
        moment(message.sent_at / 1000)
        conversations.get(db, message.peer)
        is_shown = message.kind in home.registry.history_kinds
        if is_shown or inbox.unread_among(db, [n]) or inbox.held_among(db, [n]):
            home.registry.summarize(message.kind, message.body)
    except Exception as error:
        if not is_damage(error):
            raise
        return False
    return True
