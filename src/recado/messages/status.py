"""How far a message has got, and what it waits for."""

from recado.contacts import links
from recado.errors import listed
from recado.messages.mail import load_one
from recado.policy import holds
from recado.results import Mail, Sent, Status
from recado.store import channels, conversations, history, outbox
from recado.store.conversations import Conversation
from recado.store.home import Home
from recado.store.peers import Endpoint, Friendship
from recado.store.projects import OWN
from recado.util.sqlite import Database


def status_of(home: Home, n: int) -> Sent:
    db, mail = home.db, load_one(home, n)
    if mail.to.startswith(OWN) and mail.status == "delivered":
        return Sent(mail.id, mail.status, "It is in that project's inbox.")
    if mail.direction == "in":
        return Sent(mail.id, mail.status)
    id = bytes.fromhex(mail.id)
    conversation = conversations.get(db, history.peer_of(db, n))
    unfinished = outbox.unfinished(db).get(id)
    if conversation.is_room:
        members = history.statuses_by_member(db, id)
        reason = unfinished or _reason_in_room(db, conversation, members)
        return Sent(mail.id, mail.status, reason, members)
    if mail.status == "read":
        return Sent(mail.id, mail.status)
    reason = outbox.failure(db, n) if mail.status == "failed" else unfinished
    return Sent(mail.id, mail.status, reason or _reason(home, conversation, mail))


def _reason(home: Home, conversation: Conversation, mail: Mail) -> str | None:
    if conversation.state == Friendship.INVITED:
        if not Endpoint.get(home.db, conversation.id).takes_messages:
            return (
                f"It leaves once {conversation.name} accepts your request."
                if mail.status == "queued"
                else None
            )
        if links.is_void(home.db, Endpoint.get(home.db, conversation.id)):
            return (
                f"The link was spent, so it waits until {conversation.name} accepts your request."
            )
        if mail.status == "sent":
            return f"It waits, with your use of their link, until {conversation.name} connects."
    if conversation.their_hold == holds.FULL and mail.status == "delivered":
        return None
    if mail.status == "queued" and conversation.their_hold != holds.FULL:
        problem = channels.problem(home.db, conversation.id)
        return str(problem) if problem else None
    if conversation.gateway:
        label = home.registry.gateways[conversation.gateway].label
        return f"It went unencrypted, and {label} gives no receipts."
    return holds.explain(conversation.name, conversation.their_hold)


def _reason_in_room(db: Database, room: Conversation, members: dict[str, Status]) -> str | None:
    if not members:
        return "The room had no other member, so it reached nobody."
    for member in conversations.speakers_in(db, room.id):
        if members.get(member.name) == "queued" and (problem := channels.problem(db, member.id)):
            return f"It waits for {member.name}. {problem}"
    failed = [name for name, status in members.items() if status == "failed"]
    return f"No receipt will come from {listed(failed)}." if failed else None
