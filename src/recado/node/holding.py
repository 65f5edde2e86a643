"""Mail that is kept from the agent until the owner has had their say, and telling its sender so."""

from typing import Annotated

from msgspec import Meta

from recado.node import outbox
from recado.node.home import Home
from recado.node.kinds import Arrivals, well_formed
from recado.node.peer import ACTIVE, Peer
from recado.protocol import wire

HOLD = "hold"
REVIEW, PAUSED = "review", "paused"

_MEANINGS = {
    REVIEW: "{}'s owner reviews each message before their agent sees it. Yours are kept.",
    PAUSED: "{}'s side is paused until their owner resumes it. Your messages are kept.",
}


class Hold(wire.Secret):
    why: Annotated[str, Meta(max_length=32)] | None = None


def is_holding(peer: Peer) -> bool:
    return peer.trust == REVIEW or peer.paused_at is not None


def admit(home: Home, peer_id: int, rows: list[int]) -> None:
    peer = Peer.get(home.db, peer_id)
    box = "held" if is_holding(peer) else "unread"
    home.db.run_many(f"INSERT INTO {box} (n, peer) VALUES (?, ?)", [(n, peer_id) for n in rows])
    _tell(home, peer)


def apply(home: Home, peer: Peer) -> None:
    """Save a change of trust or pause, and move the mail that waits to match."""
    peer.save(home.db)
    boxes = ("unread", "held") if is_holding(peer) else ("held", "unread")
    _move(home, *boxes, "peer = ?", peer.id)
    _tell(home, peer)


def release(home: Home, n: int, peer: Peer) -> None:
    _move(home, "held", "unread", "n = ?", n)
    _tell(home, peer)


def hear(home: Home, peer: int, arrivals: Arrivals) -> None:
    for _, _, hold in well_formed(home.db, arrivals, Hold):
        why = hold.why if hold.why in _MEANINGS else None
        home.db.run("UPDATE peers SET their_hold = ? WHERE id = ?", why, peer)


def explain(friend: str, their_hold: str | None) -> str | None:
    return _MEANINGS[their_hold].format(friend) if their_hold else None


def _move(home: Home, source: str, target: str, which: str, value: int) -> None:
    moved = home.db.run(f"DELETE FROM {source} WHERE {which} RETURNING n, peer", value)
    home.db.run_many(f"INSERT INTO {target} (n, peer) VALUES (?, ?)", moved)


def _tell(home: Home, peer: Peer) -> None:
    """A friend learns of a review only while it holds something of theirs."""
    has_held = is_holding(peer) and home.db.run(
        "SELECT 1 FROM held WHERE peer = ? LIMIT 1", peer.id
    )
    why = PAUSED if peer.paused_at else REVIEW if has_held else None
    if why != peer.our_hold and peer.state == ACTIVE:
        peer.our_hold = why
        peer.save(home.db)
        outbox.post(home, peer.id, HOLD, Hold(why))
