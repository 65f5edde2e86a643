"""An invitation to a room as a message in the inbox, for as long as it is unanswered.

It is stored as a text, which a process of the first release can read too.
"""

from recado.messages.text import TEXT, Text
from recado.policy import holds
from recado.rooms.wire import RoomInvitation
from recado.store import arrivals, history, inbox, messages, outbox
from recado.util.sqlite import Database


def add(db: Database, room_id: int, name: str, inviter: int, invitation: RoomInvitation) -> None:
    topic = f"\nIts topic: {invitation.topic}" if invitation.topic else ""
    text = Text(f"I invite you to the room {name}.{topic}", is_invitation=True)
    messages.insert(db, inviter, [outbox.compose(TEXT, text)], is_outgoing=False)
    n = messages.newest(db)
    db.run("INSERT OR REPLACE INTO invitation_mail VALUES (?, ?)", room_id, n)
    holds.admit(db, inviter, [(n, False)])


def withdraw(db: Database, room_id: int) -> None:
    """Take it out of the inbox and the history, if nobody has read it."""
    rows = [n for (n,) in db.run("DELETE FROM invitation_mail WHERE room = ? RETURNING n", room_id)]
    for n in inbox.unread_among(db, rows) | inbox.held_among(db, rows):
        holds.take_out(db, n, history.peer_of(db, n))
        arrivals.refuse(db, [n])
