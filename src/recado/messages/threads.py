"""Where a message belongs: in which project's inbox, in which thread, and among open questions.

A reply goes to the project of the message that it answers. Other mail goes to the project that it
names, if that is shared with its sender, and else to the common inbox. Its sender is not told.
"""

from typing import NamedTuple

from recado.store import conversations, history, project_shares, projects, questions
from recado.store.conversations import Conversation
from recado.store.history import Parent
from recado.store.projects import COMMON
from recado.util.sqlite import Database


class Links(NamedTuple):
    """What a message says of its place."""

    reply_to: bytes | None
    asks: bool
    project: str | None


def place_incoming(db: Database, n: int, peer: int, id: bytes, links: Links) -> bool:
    """Place what a friend or a member wrote. Says whether it answers a message of ours."""
    conversation = conversations.get(db, conversations.speaker(db, peer).conversation)
    parent = _parent(db, conversation, links)
    project = parent.project if parent else None
    if not project and links.project:
        project = project_shares.shared_with(db, peer).get(projects.spelt(links.project))
    _place(db, n, conversation, id, links, parent, project or COMMON, writer=peer)
    return parent is not None and bool(parent.is_outgoing)


def place_ours(
    db: Database,
    n: int,
    conversation: Conversation,
    id: bytes,
    links: Links,
    project: int,
    writer: int = questions.US,
) -> None:
    """Place what we wrote. Between our own projects, `writer` is the peer of the one that did."""
    _place(db, n, conversation, id, links, _parent(db, conversation, links), project, writer)


def _parent(db: Database, conversation: Conversation, links: Links) -> Parent | None:
    return history.parent(db, conversation, links.reply_to) if links.reply_to else None


def _place(
    db: Database,
    n: int,
    conversation: Conversation,
    id: bytes,
    links: Links,
    parent: Parent | None,
    project: int,
    writer: int,
) -> None:
    thread = (parent.thread if parent else None) or links.reply_to
    talk = conversation.id if conversation.own_project is None else 0
    # In a room, a reply may overtake what it answers.
    is_answered = conversation.is_room and history.is_answered(db, conversation, id, writer)
    history.place(db, n, project, thread)
    if links.reply_to and thread:
        questions.close(db, links.reply_to, talk, writer)
        if conversation.is_room:
            history.merge_thread(db, conversation, id, thread)
    if links.asks and not is_answered:
        questions.add(db, n, id, talk, writer)
