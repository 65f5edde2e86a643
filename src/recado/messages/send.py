"""Queueing text for a friend or a room."""

from collections import defaultdict
from collections.abc import Awaitable
from functools import partial

from msgspec.structs import replace

from recado.contacts import names, resolve
from recado.errors import RecadoError, StorageError
from recado.messages.history import parse_id, unknown_message
from recado.messages.text import TEXT, Attachment, Text
from recado.policy.roles import Role
from recado.protocol import pasted, wire
from recado.protocol.batch import Item
from recado.protocol.wire import Secret
from recado.store import conversations, history, outbox
from recado.store.conversations import Conversation
from recado.store.home import Home
from recado.util.batching import GroupCommit
from recado.util.sqlite import Database
from recado.util.text import check_text


class OutgoingMessage(Secret, gc=False):
    to: str  # as it was typed; it is resolved in the transaction that queues
    item: Item
    content: Text


def compose(
    to: str, text: str, reply_to: str | None, files: tuple[Attachment, ...] = ()
) -> OutgoingMessage:
    """Check a message, and give it its id."""
    check_text(text)
    if not text and not files:
        raise RecadoError("empty_text", "The message is empty.", "Give the text to send.")
    content = Text(text, parse_id(reply_to) if reply_to else None, files)
    return OutgoingMessage(to, outbox.compose(TEXT, content), content)


class MessageSender:
    def __init__(self, home: Home, role: Role) -> None:
        self._home = home
        self._db = home.db
        self._role = role
        self._submit = GroupCommit(self._commit).submit

    def submit(self, message: OutgoingMessage) -> Awaitable[object]:
        """Queue a message in one commit with others of this moment. Await it until then."""
        return self._submit(message)

    def queue(self, message: OutgoingMessage) -> None:
        """Queue one inside the caller's transaction."""
        conversation = self.writable(message.to)
        self._check(conversation, message.content)
        self._enqueue(conversation, [message])

    def endpoints(self, conversation: Conversation) -> list[int]:
        """Those that a message in this conversation goes to."""
        is_room = conversation.is_room
        return list(member_handles(self._db, conversation.id)) if is_room else [conversation.id]

    def writable(self, to: str) -> Conversation:
        """The conversation with that friend or room, if we may write in it now."""
        conversation = resolve.open_conversation(self._db, to)
        self._role.check_send(conversation.id)
        return conversation

    def _commit(self, messages: list[OutgoingMessage]) -> list[Exception | None]:
        outcomes: list[Exception | None] = []
        accepted = defaultdict(list)
        writable: dict[str, Conversation] = {}
        with self._home.write():
            for message in messages:
                try:
                    if message.to not in writable:
                        writable[message.to] = self.writable(message.to)
                    conversation = writable[message.to]
                    self._check(conversation, message.content)
                except StorageError:
                    raise
                except Exception as error:  # one caller's mistake must not fail the others
                    outcomes.append(error)
                else:
                    accepted[conversation.id].append(message)
                    outcomes.append(None)
            for theirs in accepted.values():
                self._enqueue(writable[theirs[0].to], theirs)
        return outcomes

    def _check(self, conversation: Conversation, content: Text) -> None:
        if conversation.gateway:
            gateway = self._home.registry.gateways[conversation.gateway]
            gateway.check_text(self._home, conversation.id, content.text)
        if content.reply_to and not history.has_message(self._db, conversation, content.reply_to):
            raise unknown_message(content.reply_to.hex())

    def _enqueue(self, conversation: Conversation, messages: list[OutgoingMessage]) -> None:
        db, items = self._db, [message.item for message in messages]
        if conversation.is_room:
            last = outbox.store(db, conversation.id, items)  # the copies that the history shows
            copies = _copies_for_members(db, conversation.id, messages)
            for member, theirs in copies.items():
                outbox.enqueue(db, member, theirs)
        else:
            last = outbox.enqueue(db, conversation.id, items)
        self._role.count_send(conversation.id, last)


def _copies_for_members(
    db: Database, room_id: int, messages: list[OutgoingMessage]
) -> dict[int, list[Item]]:
    """Each member's copies. One that does not mention them is marked quiet, and wakes nobody."""
    handles = member_handles(db, room_id)
    copies: dict[int, list[Item]] = {member: [] for member in handles}
    mentioned_in = partial(pasted.mentions, known=set().union(*handles.values()))
    for message in messages:
        item, content = message.item, message.content
        quiet = replace(item, body=wire.encode(replace(content, quiet=True)))
        mentioned = mentioned_in(content.text)
        for member, theirs in handles.items():
            copies[member].append(item if mentioned & theirs else quiet)
    return copies


def member_handles(db: Database, room_id: int) -> dict[int, set[str]]:
    """What may follow an @ to mention each other member of a room."""
    members = conversations.recipients_in(db, room_id)
    return {id: {"all", alias_key, names.key_of(name)} for id, alias_key, name in members}
