"""Mail that is kept from the agent until the owner has had their say, and telling its sender so."""

from typing import Annotated

from msgspec import Meta

from recado.protocol import wire
from recado.store import outbox
from recado.store.home import Home
from recado.store.peers import ACTIVE, Peer
from recado.store.registry import Arrivals, well_formed

HOLD = "hold"
REVIEW, PAUSED = "review", "paused"

_MEANINGS = {
    REVIEW: "{}'s owner reviews each message before their agent sees it. Yours are kept.",
    PAUSED: "{}'s side is paused until their owner resumes it. Your messages are kept.",
}


class Hold(wire.Secret):
    why: Annotated[str, Meta(max_length=32)] | None = None


def admit(home: Home, peer: int, rows: list[tuple[int, bool]]) -> None:
    """Each row comes with whether it is quiet."""
    box = "held" if _why(home, peer) else "unread"
    home.db.run_many(f"INSERT INTO {box} (peer, n, quiet) VALUES ({peer}, ?, ?)", rows)
    _tell(home, peer)


def apply(home: Home, changed: Peer) -> None:
    """Save a change of trust or pause, and move the mail that waits to match: in rooms too."""
    affected = "SELECT id FROM speakers WHERE ? IN (talk, friend)"
    before = {peer: bool(_why(home, peer)) for (peer,) in home.db.run(affected, changed.id)}
    changed.save(home.db)
    for peer, was_holding in before.items():
        if bool(_why(home, peer)) != was_holding:
            boxes = ("held", "unread") if was_holding else ("unread", "held")
            _move(home, *boxes, "peer = ?", peer)
        _tell(home, peer)


def release(home: Home, n: int, peer: int) -> None:
    _move(home, "held", "unread", "n = ?", n)
    _tell(home, peer)


def hear(home: Home, peer: int, arrivals: Arrivals) -> None:
    for _, _, hold in well_formed(home.db, arrivals, Hold):
        why = hold.why if hold.why in _MEANINGS else None
        home.db.run("UPDATE peers SET their_hold = ? WHERE id = ?", why, peer)


def explain(friend: str, their_hold: str | None) -> str | None:
    return _MEANINGS[their_hold].format(friend) if their_hold else None


def _why(home: Home, peer: int) -> str | None:
    trust, paused_at = home.db.row("SELECT trust, paused_at FROM speakers WHERE id = ?", peer)
    return PAUSED if paused_at else REVIEW if trust == REVIEW else None


def _move(home: Home, source: str, target: str, which: str, value: int) -> None:
    moved = home.db.run(f"DELETE FROM {source} WHERE {which} RETURNING n, peer, quiet", value)
    home.db.run_many(f"INSERT INTO {target} (n, peer, quiet) VALUES (?, ?, ?)", moved)


def _tell(home: Home, peer: int) -> None:
    """A friend learns of a review only while it holds something of theirs."""
    db, why = home.db, _why(home, peer)
    if why == REVIEW and not db.run("SELECT 1 FROM held WHERE peer = ? LIMIT 1", peer):
        why = None
    if db.run(
        """UPDATE peers SET our_hold = ?1
           WHERE id = ?2 AND our_hold IS NOT ?1 AND state = ?3 AND hall IS NOT id RETURNING 1""",
        *(why, peer, ACTIVE),
    ):
        outbox.post(home, peer, HOLD, Hold(why))
