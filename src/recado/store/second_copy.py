"""The alarm that another copy of this identity is in use. It lasts until the owner clears it.

Every hook of a host reads it, so this loads no keys.
"""

import time

from recado.store import key_values
from recado.util.sqlite import Database

_SEEN_AT = "second_copy_seen_at"
_CARD_AT = "card_held_at"  # the Nostr relays that have had a card of this very home


def seen_at(db: Database) -> float | None:
    """When a second copy was first noticed, since the owner last cleared the alarm."""
    at: float | None = key_values.get(db, _SEEN_AT)
    return at


def note(db: Database) -> None:
    """Raise the alarm, inside the caller's transaction."""
    if seen_at(db) is None:
        key_values.put(db, _SEEN_AT, time.time())


def clear(db: Database) -> None:
    """End the alarm, inside the caller's transaction. A new sign raises it again."""
    key_values.put(db, _SEEN_AT, None)


def has_held_our_card(db: Database, relay: str) -> bool:
    return relay in str(key_values.get(db, _CARD_AT) or "").split()


def note_our_card_at(db: Database, relay: str) -> None:
    key_values.put(db, _CARD_AT, f"{key_values.get(db, _CARD_AT) or ''} {relay}")


def forget(db: Database) -> None:
    """Take all this out of a backup: what the old home saw says nothing of the new one."""
    clear(db)
    key_values.put(db, _CARD_AT, None)
