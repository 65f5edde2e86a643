"""The owner's say over a conversation: trust, release, and the turn budget."""

import shlex
from functools import partial

from recado import limits
from recado.errors import RecadoError, quoted
from recado.messages import text
from recado.policy import holds
from recado.results import Friend, Mail
from recado.store.home import Home
from recado.store.peers import REMOVED, Peer

LEVELS = {
    holds.REVIEW: "you release each message before your agent sees it",
    "normal": "your agent reads and answers, and is told to ask you before it acts",
    "trusted": "your agent is told that it may act on their messages",
}


class ReviewPolicy:
    def __init__(self, home: Home) -> None:
        self._home = home
        self._db = home.db
        home.kinds.on_arrival[holds.HOLD] = partial(holds.hear, home)

    async def get(self, friend_or_room: str) -> Friend:
        return Peer.talk(self._db, friend_or_room).present(self._db)

    async def trust(self, friend: str, level: str) -> Friend:
        with self._home.write():
            peer = Peer.talk(self._db, friend)
            peer.trust = parse_level(level)
            if peer.trust == "trusted" and (peer.is_room or peer.state == REMOVED):
                message = f"Only a friend can be trusted, and {peer.name} is not one."
                raise RecadoError("bad_trust", message, "A friend's trust holds in rooms too.")
            holds.apply(self._home, peer)
        return peer.present(self._db)

    async def resume(self, friend: str) -> Friend:
        with self._home.write():
            peer = Peer.talk(self._db, friend)
            peer.paused_at, peer.turns = None, 0
            holds.apply(self._home, peer)
        return peer.present(self._db)

    async def paused(self) -> list[Friend]:
        stopped = Peer.where(self._db, "paused_at AND state = 'active' ORDER BY paused_at")
        return [peer.present(self._db) for peer in stopped]

    def hear_owner(self, friend: str) -> None:
        """The owner has written in this conversation, so its turns are counted afresh."""
        with self._home.write():
            self._db.run("UPDATE peers SET turns = 0 WHERE id = ?", Peer.talk(self._db, friend).id)

    async def held(self, limit: int) -> list[Mail]:
        return text.select(self._home, "SELECT n FROM held ORDER BY n LIMIT ?", limit)

    async def look_at(self, message_id: str) -> Mail:
        return text.one(self._home, self._held_row(message_id)[0])

    async def release(self, message_id: str) -> Mail:
        with self._home.write():
            n, peer = self._held_row(message_id)
            holds.release(self._home, n, peer)
        return text.one(self._home, n)

    def require_unpaused(self, friend: str) -> None:
        if (peer := Peer.open_talk(self._db, friend)).paused_at:
            raise RecadoError("paused", "Nothing was sent.", self._about_pause(peer))

    def is_holding(self, friend: str) -> bool:
        peer = Peer.named(self._db, friend)
        return peer.trust == holds.REVIEW or peer.paused_at is not None

    def require_released(self, friend: str) -> None:
        """For tools that show an agent a friend's words by another way than the inbox."""
        if (peer := Peer.named(self._db, friend)).paused_at:
            raise RecadoError("paused", "Nothing was done.", self._about_pause(peer))
        if peer.trust == holds.REVIEW:
            raise RecadoError(
                "under_review",
                f"The owner reviews all that {peer.name} writes, so you cannot see their answers.",
                "Send them a message instead, or tell the owner.",
            )

    def count_turn(self, message_id: str) -> str | None:
        """For a message that the agent sent. Gives a notice if that spent the budget."""
        db, now = self._db, self._home.now()
        with self._home.write():
            n = text.row_of(self._home, message_id)
            peer = Peer.get(db, db.value("SELECT peer FROM messages WHERE n = ?", n))
            if db.run(
                f"""SELECT 1 FROM messages WHERE {text.within(peer)} AND n > ? AND n < ?
                    AND NOT outgoing AND kind IN (?, 'job') LIMIT 1""",
                *(peer.answered, n, text.TEXT),
            ):
                peer.turns = 1 if now - peer.turned_at >= limits.QUIET else peer.turns + 1
                peer.turned_at = now
            peer.answered = max(peer.answered, n)
            peer.save(db)
            if peer.turns >= limits.TURNS and not peer.paused_at:
                peer.paused_at = now
                holds.apply(self._home, peer)
        return self._about_pause(peer) if peer.paused_at else None

    def standstills(self) -> list[str]:
        """Why nothing moves, on either side, for the agent to pass on."""
        stuck = """state = 'active' AND coalesce(hall, id) = id
                   AND (paused_at OR our_hold != '' OR their_hold != '')"""
        lines: list[str | None] = []
        for peer in Peer.where(self._db, f"{stuck} LIMIT 2"):
            if peer.paused_at:
                lines.append(self._about_pause(peer))
            elif peer.our_hold:
                lines.append(f"Mail from {peer.name} waits for the owner's review.")
            lines.append(holds.explain(peer.name, peer.their_hold))
        return list(filter(None, lines))

    def _about_pause(self, peer: Peer) -> str:
        return (
            f"The conversation with {peer.name} is paused, after {limits.TURNS} turns with no word "
            "from the owner. Their mail is kept. Stop, and tell the owner, who can run: "
            + self._home.command(f"resume {shlex.quote(peer.name)}")
        )

    def _held_row(self, message_id: str) -> tuple[int, int]:
        column = "n" if text.names_sender(message_id) else "id"
        value = text.row_of(self._home, message_id) if column == "n" else text.parse_id(message_id)
        sql = (
            f"SELECT n, peer FROM messages JOIN held USING (n, peer) WHERE {column} = ? ORDER BY n"
        )
        row: tuple[int, int] | None = self._db.row(sql, value)
        if row is None:
            raise RecadoError(
                "not_held", f"No message {quoted(message_id)} is held.", "See `recado held`."
            )
        return row


def parse_level(typed: str) -> str:
    if (level := typed.strip().lower()) not in LEVELS:
        raise RecadoError(
            "bad_trust", f"{quoted(typed)} is no level of trust.", f"Use: {', '.join(LEVELS)}."
        )
    return level
