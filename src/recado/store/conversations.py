"""Conversations with a friend or in a room, and who speaks in each. Hooks load this."""

from typing import NamedTuple

from recado.util.sqlite import Database

_STATE = "iif(own_project IS NULL, state, 'active')"
_CONVERSATION = f"""SELECT id, name, hall IS id, {_STATE}, gateway, turns, turned_at, answered,
                           paused_at, our_hold, their_hold, own_project FROM peers"""
# In the view, `talk` is the id of the conversation.
_SPEAKER = "SELECT id, talk, room, friend, name, trust, paused_at FROM speakers"


class Conversation(NamedTuple):
    """That with one friend, room or project of our own. Its id is that peer's."""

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
    own_project: int | None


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
    return Conversation(*db.cached(f"{_CONVERSATION} WHERE id = ?", id)[0])


def held_or_paused(db: Database) -> list[Conversation]:
    """The open ones that are paused or held on either side, longest paused first."""
    rows = db.run(
        f"""{_CONVERSATION} WHERE {_STATE} = 'active' AND coalesce(hall, id) = id
            AND (paused_at OR our_hold != '' OR their_hold != '') ORDER BY paused_at"""
    )
    return [Conversation(*row) for row in rows]


def speaker(db: Database, peer: int) -> Speaker:
    return Speaker(*db.cached(f"{_SPEAKER} WHERE id = ?", peer)[0])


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


def guests_of(db: Database, room_id: int) -> list[int]:
    """The friends whom we have invited, and who have yet to join."""
    return [peer for (peer,) in db.run("SELECT peer FROM guests WHERE room = ?", room_id)]


def set_trust(db: Database, id: int, trust: str) -> None:
    db.run("UPDATE peers SET trust = ? WHERE id = ?", trust, id)


def set_paused(db: Database, id: int, since: float | None) -> None:
    db.run("UPDATE peers SET paused_at = ? WHERE id = ?", since, id)


def set_turns(db: Database, id: int, turns: int, turned_at: float, answered_upto: int) -> None:
    sql = "UPDATE peers SET turns = ?, turned_at = ?, answered = ? WHERE id = ?"
    db.run(sql, turns, turned_at, answered_upto, id)


def has_turns(db: Database) -> bool:
    return bool(db.run("SELECT 1 FROM peers WHERE turns LIMIT 1"))


def add_turn(db: Database, id: int, project: int) -> None:
    """Note whose the conversation's latest turn was."""
    sql = "INSERT INTO project_turns VALUES (?, ?, 1) ON CONFLICT DO UPDATE SET turns = turns + 1"
    db.run(sql, id, project)


def clear_turns(db: Database, id: int) -> None:
    db.run("UPDATE peers SET turns = 0 WHERE turns AND id = ?", id)
    db.run("DELETE FROM project_turns WHERE peer = ?", id)


def clear_turns_of(db: Database, project: int) -> None:
    """Keep only the turns that other projects took, in conversations with someone else."""
    own = "SELECT id FROM peers WHERE own_project = ?1"
    db.run(f"DELETE FROM project_turns WHERE project = ?1 OR peer IN ({own})", project)
    others = "SELECT total(turns) FROM project_turns WHERE peer = peers.id"
    db.run(f"UPDATE peers SET turns = min(turns, CAST(({others}) AS INTEGER)) WHERE turns")


def set_our_hold(db: Database, peer: int, why: str | None) -> bool:
    """Note why we hold their mail. True if that is news, and they can be told."""
    sql = """UPDATE peers SET our_hold = ?1
             WHERE id = ?2 AND our_hold IS NOT ?1 AND state = 'active' AND hall IS NOT id
             RETURNING 1"""
    return get(db, peer).our_hold != why and bool(db.run(sql, why, peer))


def set_their_hold(db: Database, peer: int, why: str | None) -> None:
    db.run("UPDATE peers SET their_hold = ? WHERE id = ?", why, peer)


def clear_holds(db: Database, peer: int) -> None:
    db.run("UPDATE peers SET our_hold = NULL, their_hold = NULL WHERE id = ?", peer)


def forget_hold_notices(db: Database) -> None:
    """Forget what friends were told of our holds, so that each is told afresh."""
    # '' is neither a reason nor NULL, so the next `set_our_hold` counts as a change.
    db.run("UPDATE peers SET our_hold = '' WHERE state = 'active'")
