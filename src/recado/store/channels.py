"""Each endpoint's delivery state, as it is stored. Its rules are in `protocol/delivery.py`."""

import math

from msgspec.structs import astuple

from recado.errors import RecadoError
from recado.protocol import delivery
from recado.protocol.delivery import DeliveryState, Event
from recado.store.record import load_problem
from recado.util.sqlite import Database

TOPICS = "channels", "peers"  # of `schedule`

_RENAMED = {
    "queued_upto": "queued",
    "sent_upto": "sent",
    "delivered_upto": "delivered",
    "generation": "round",
    "last_received": "got",
    "acks_due": "owed",
    "ack_at": "owed_at",
    "resends_wanted": "gaps",
    "needs_new_ratchet": "new_ratchet",
    "restarted_at": "healed_at",
}
_NAMES = [_RENAMED.get(field, field) for field in DeliveryState.__struct_fields__]
_COLUMNS = ", ".join(_NAMES)
_VALUES = ", ".join("?" * len(DeliveryState.__struct_fields__))
# These two are as in the index `busy_channels`. Nothing falls due before `_EARLIEST`.
_BUSY = "(cursor < queued OR owed OR check_at IS NOT NULL)"
_EARLIEST = """
    max(retry_at, iif(cursor < queued, 0, min(iif(owed, owed_at, 1e99), coalesce(check_at, 1e99))))
"""
# As `Endpoint.takes_messages`.
_TAKES_MESSAGES = "(state = 'active' OR state = 'invited' AND invite IS NOT NULL AND relay IS NULL)"


def add(db: Database, peer: int) -> None:
    sql = f"INSERT INTO channels (id, {_COLUMNS}) VALUES (?, {_VALUES})"
    db.run(sql, peer, *astuple(DeliveryState()))


def get(db: Database, peer: int) -> DeliveryState:
    return DeliveryState(*db.cached(f"SELECT {_COLUMNS} FROM channels WHERE id = ?", peer)[0])


def apply(db: Database, peer: int, *events: Event) -> DeliveryState:
    """Advance an endpoint's state, inside the caller's transaction. It is the only way to."""
    before = state = get(db, peer)
    for event in events:
        state = delivery.advance(state, event)
    columns = zip(_NAMES, astuple(before), astuple(state), strict=True)
    if changed := {f"{name} = ?": new for name, old, new in columns if new != old}:
        db.run(f"UPDATE channels SET {', '.join(changed)} WHERE id = ?", *changed.values(), peer)
    return state


def problem(db: Database, peer: int) -> RecadoError | None:
    """Why the last try to reach that endpoint failed, if it did."""
    return load_problem(db.value("SELECT problem FROM channels WHERE id = ?", peer))


def due(db: Database, by: float) -> list[int]:
    """The endpoints for which something falls due by that time."""
    return [peer for peer, at in _schedule(db, by) if at <= by]


def schedule(db: Database, now: float) -> tuple[list[int], float]:
    """Those that are due now, and the time when another may be."""
    sql = f"SELECT {_EARLIEST} FROM channels WHERE {_BUSY} AND {_EARLIEST} > ? ORDER BY 1 LIMIT 1"
    times = _schedule(db, now)
    later = [db.value(sql, now) or math.inf, *(at for _, at in times if at > now)]
    return [peer for peer, at in times if at <= now], min(later)


def _schedule(db: Database, by: float) -> list[tuple[int, float]]:
    rows = db.run(
        f"""SELECT id, cursor < queued AND {_TAKES_MESSAGES}, iif(owed, owed_at, NULL), check_at,
                   retry_at
            FROM channels CROSS JOIN peers USING (id)
            WHERE {_BUSY} AND {_EARLIEST} <= ? AND hall IS NOT id""",
        by,
    )
    return [(peer, delivery.due_at(*times)) for peer, *times in rows]


def hurry_all(db: Database, now: float) -> None:
    """Cut every wait short."""
    for (peer,) in db.run(f"SELECT id FROM channels WHERE {_BUSY}"):
        apply(db, peer, delivery.Hurried(now))


def restart_all(db: Database) -> None:
    """Replace every ratchet. This home went back in time, and would use their keys twice."""
    db.run("DELETE FROM ratchets")
    for (peer,) in db.run("SELECT id FROM peers WHERE state != 'removed'"):
        apply(db, peer, delivery.Restarted())


def with_unreceipted(db: Database) -> list[int]:
    return [peer for (peer,) in db.run("SELECT id FROM channels WHERE delivered < queued")]


def is_any_stuck(db: Database) -> bool:
    sql = "SELECT 1 FROM channels WHERE cursor < queued AND problem IS NOT NULL LIMIT 1"
    return bool(db.run(sql))
