"""Matching an answer to its question, for a caller who waits for one.

A message whose `reply_to` names the question is its answer. One that names nothing may be, but
only if it came while no other wait was open in that conversation, in any process.
"""

import asyncio
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import NamedTuple

from recado.errors import RecadoError, StorageError
from recado.messages import damage, text
from recado.messages.inbox import Fits, Inbox, Taken
from recado.messages.send import member_handles
from recado.protocol import pasted
from recado.store import (
    conversations,
    history,
    messages,
    outbox,
    peers,
    process_locks,
    projects,
    waits,
)
from recado.store import inbox as stored_inbox
from recado.store.conversations import Conversation
from recado.store.home import Home


class Answer(NamedTuple):
    """`is_reply` is false for messages that name no question, and may be about something else."""

    taken: Taken
    is_reply: bool


class Wait:
    """One caller's wait in one conversation."""

    def __init__(self, home: Home, inbox: Inbox, conversation: Conversation, id: str) -> None:
        self._home = home
        self._db = home.db
        self._inbox = inbox
        self._conversation = conversation
        self._id = id
        self._opened_after = messages.newest(home.db)
        self._looked_upto = 0
        self._replies: list[int] = []
        self._unmarked: list[int] = []

    async def answer_to(self, n: int, timeout: float, fits: Fits | None = None) -> Answer:
        """The answer to the question in that row, marked read. It is empty if none came in time."""
        question, self._looked_upto = messages.load(self._db, n).id, n
        asked = self._asked(question)

        def look() -> tuple[list[int], bool] | None:
            self._sort_arrivals(question, asked)
            if replies := self._next_replies():
                return replies, True
            guesses = self._possible_answers()
            return (guesses, False) if guesses else None

        await asyncio.sleep(0)  # so that waits which start together know of each other
        found = await self._home.changes.until(look, timeout)
        if found is None:
            return Answer(Taken(self._home, []), is_reply=False)
        rows, is_reply = found
        return Answer(self._inbox.take_rows(rows, fits), is_reply)

    def _asked(self, question: bytes) -> set[int]:
        """Whom the question was put to. In a room, those whom it mentions, or else everyone."""
        if self._conversation.own_project is not None:
            return {self._conversation.id}
        everyone, mentioned = set(), set()
        for n in outbox.copies_of(self._db, question):
            for copy in messages.load_intact(self._db, [n]):
                everyone.add(copy.peer)
                if not text.decode(copy.body).quiet:
                    mentioned.add(copy.peer)
        return mentioned or everyone

    def _sort_arrivals(self, question: bytes, asked: set[int]) -> None:
        """Read each new message once, and note those that answer the question, or may."""
        db = self._db
        for n, peer in history.incoming_after(
            db, self._conversation, self._looked_upto, [text.TEXT]
        ):
            if peer in asked and (content := self._content(n)):
                if content.reply_to == question:
                    self._replies.append(n)
                elif (
                    content.reply_to is None
                    and not content.is_invitation
                    and self._is_to_us(content, asked)
                ):
                    self._unmarked.append(n)
            self._looked_upto = n

    def _content(self, n: int) -> text.Text | None:
        damage.set_aside_damaged(self._home, [n])
        return next((text.decode(m.body) for m in messages.load_intact(self._db, [n])), None)

    def _is_to_us(self, content: text.Text, asked: set[int]) -> bool:
        """Whether it mentions us or, from the only one who was asked, mentions nobody else."""
        if not (self._conversation.is_room and content.quiet):
            return True
        others = set().union(*member_handles(self._db, self._conversation.id).values())
        return len(asked) == 1 and not pasted.mentions(content.text, others)

    def _next_replies(self) -> list[int]:
        """The unread ones or, if other readers have taken them all, the last."""
        if not self._replies:
            return []
        replies = self._inbox.may_take(self._replies, is_any_inbox=True)
        unread = stored_inbox.unread_among(self._db, replies)
        return sorted(unread) or sorted(replies - stored_inbox.held_among(self._db, replies))[-1:]

    def _possible_answers(self) -> list[int]:
        if not self._unmarked or _has_other_waits(self._home, self._id, self._conversation.id):
            return []
        after = waits.alone_after(self._db, self._id)
        ours = {n for n in self._inbox.may_take(self._unmarked) if n > after}
        # Another reader, such as a subagent, may have been quicker at what came while we waited.
        missed = {n for n in ours if n > self._opened_after} - stored_inbox.held_among(
            self._db, ours
        )
        return sorted(stored_inbox.unread_among(self._db, ours) | missed)


@contextmanager
def waiting_before(home: Home, inbox: Inbox, conversation: Conversation) -> Iterator[Wait]:
    """Open a wait for a question that is then sent, so that no other wait takes its answer."""
    with _opened(home, inbox, conversation, messages.newest(home.db)) as wait:
        yield wait


@contextmanager
def waiting_after(home: Home, inbox: Inbox, n: int) -> Iterator[Wait]:
    """Open a wait for the question in that row, which was sent earlier."""
    db = home.db
    question = messages.load(db, n)
    conversation = conversations.get(db, question.peer)
    is_between_own = conversation.own_project is not None
    if not (question.is_outgoing or is_between_own) or question.kind != text.TEXT:
        message = "Only a text message of your own can be waited on."
        raise RecadoError("not_a_question", message, "Give the id that `send` returned.")
    # What has come since may as well be about whatever we wrote later.
    has_written_since = outbox.rows_after(db, question.peer, n, [text.TEXT], limit=1)
    after = messages.newest(db) if has_written_since else n
    if is_between_own:
        conversation = conversations.get(db, peers.of_project(db, projects.of_message(db, n)))
    with _opened(home, inbox, conversation, after) as wait:
        yield wait


@contextmanager
def _opened(home: Home, inbox: Inbox, conversation: Conversation, after: int) -> Iterator[Wait]:
    with closing(process_locks.ProcessLock(home.path)) as lock:
        _remove_dead_waits(home, lock.id, conversation.id)  # before they could count as rivals
        with home.write_unsynced():
            waits.add(home.db, lock.id, conversation.id, after)
        try:
            yield Wait(home, inbox, conversation, lock.id)
        finally:
            # If this fails, the next wait finds our lock gone.
            with suppress(StorageError), home.write_unsynced():
                waits.remove(home.db, lock.id, conversation.id)


def _has_other_waits(home: Home, ours: str, conversation: int) -> bool:
    _remove_dead_waits(home, ours, conversation)
    return bool(waits.others(home.db, ours, conversation))


def _remove_dead_waits(home: Home, ours: str, conversation: int) -> None:
    """Close the waits in that conversation whose processes have died."""
    for other in waits.others(home.db, ours, conversation):
        if not process_locks.is_held(home.path, other):
            with home.write_unsynced():
                waits.remove(home.db, other, conversation)
