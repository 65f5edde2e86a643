"""Conversations with a friend or in a room, and who speaks in each. Hooks load this."""

from typing import NamedTuple

from recado.util.sqlite import Database

_CONVERSATION = """SELECT id, name, hall IS id, state, gateway, turns, turned_at, answered,
                          paused_at, our_hold, their_hold FROM peers"""
# In the view, `talk` is the id of the conversation.
_SPEAKER = "SELECT id, talk, room, friend, name, trust, paused_at FROM speakers"


class Conversation(NamedTuple):
    """The thread with one friend, or of one room. Its id is that friend's, or that room's."""

    id: int
    name: str  # a room's starts with #
    is_room: bool
    state: str
    gateway: str | None
    turns: int  # that our agent has taken with no word from the owner
    turned_at: float
    answered_upto: int  # the row of our agent's last message
    paused_at: float | None
    our_hold: str | None  # why we hold their mail, as we last told them
    their_hold: str | None


class Speaker(NamedTuple):
    """A friend or a member, with the name and trust that count for what they write.

    A member who is a friend has that friend's. A room's review or pause holds for all in it.
    """

    id: int
    conversation: int
    room: str | None
    friend: int | None  # of a member who is also a friend
    name: str
    trust: str
    paused_at: float | None


def get(db: Database, id: int) -> Conversation:
    return Conversation(*db.row(f"{_CONVERSATION} WHERE id = ?", id))


def held_or_paused(db: Database) -> list[Conversation]:
    """The open ones that are paused or held on either side, longest paused first."""
    rows = db.run(
        f"""{_CONVERSATION} WHERE state = 'active' AND coalesce(hall, id) = id
            AND (paused_at OR our_hold != '' OR their_hold != '') ORDER BY paused_at"""
    )
    return [Conversation(*row) for row in rows]


def speaker(db: Database, peer: int) -> Speaker:
    return Speaker(*db.row(f"{_SPEAKER} WHERE id = ?", peer))


def speakers_in(db: Database, conversation: int) -> list[Speaker]:
    ids = "SELECT id FROM peers WHERE hall = ?1 UNION SELECT ?1"
    return [Speaker(*row) for row in db.run(f"{_SPEAKER} WHERE id IN ({ids})", conversation)]


def speakers_bound_by(db: Database, conversation: int) -> list[Speaker]:
    """All whose standing follows that friend's or that room's."""
    return [Speaker(*row) for row in db.run(f"{_SPEAKER} WHERE ? IN (talk, friend)", conversation)]


def restricted_speakers(db: Database) -> list[Speaker]:
    """All but those with the default trust and no pause."""
    return [Speaker(*row) for row in db.run(f"{_SPEAKER} WHERE trust != 'normal' OR paused_at")]


def recipients_in(db: Database, room_id: int) -> list[tuple[int, str, str]]:
    """The id, alias's key and shown name of each member, but for those whom the owner blocks."""
    return db.run(
        """SELECT id, alias_key, speakers.name FROM peers CROSS JOIN speakers USING (id)
           WHERE hall = ?1 AND id != ?1 AND state = 'active'
           AND NOT EXISTS (SELECT 1 FROM peers p WHERE p.id = friend AND p.blocked)""",
        room_id,
    )


def set_trust(db: Database, id: int, trust: str) -> None:
    db.run("UPDATE peers SET trust = ? WHERE id = ?", trust, id)


def set_paused(db: Database, id: int, since: float | None) -> None:
    db.run("UPDATE peers SET paused_at = ? WHERE id = ?", since, id)


def set_turns(db: Database, id: int, turns: int, turned_at: float, answered_upto: int) -> None:
    sql = "UPDATE peers SET turns = ?, turned_at = ?, answered = ? WHERE id = ?"
    db.run(sql, turns, turned_at, answered_upto, id)


def has_turns(db: Database) -> bool:
    return bool(db.run("SELECT 1 FROM peers WHERE turns LIMIT 1"))


def clear_turns(db: Database, id: int | None = None) -> None:
    """Of one conversation, or of all."""
    db.run("UPDATE peers SET turns = 0 WHERE turns AND id = coalesce(?, id)", id)


def set_our_hold(db: Database, peer: int, why: str | None) -> bool:
    """Note why we hold their mail. True if that is news, and they can be told."""
    sql = """UPDATE peers SET our_hold = ?1
             WHERE id = ?2 AND our_hold IS NOT ?1 AND state = 'active' AND hall IS NOT id
             RETURNING 1"""
    return bool(db.run(sql, why, peer))


def set_their_hold(db: Database, peer: int, why: str | None) -> None:
    db.run("UPDATE peers SET their_hold = ? WHERE id = ?", why, peer)


def clear_holds(db: Database, peer: int) -> None:
    db.run("UPDATE peers SET our_hold = NULL, their_hold = NULL WHERE id = ?", peer)


def forget_hold_notices(db: Database) -> None:
    """Forget what friends were told of our holds, so that each is told afresh."""
    # '' is neither a reason nor NULL, so the next `set_our_hold` counts as a change.
    db.run("UPDATE peers SET our_hold = '' WHERE state = 'active'")
