"""Matching an answer to its question, for a caller who waits for one.

A message whose `reply_to` names the question is its answer. One that names nothing may be, but
only if it came while no other wait was open in that conversation, in any process.
"""

from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import NamedTuple

from recado.errors import RecadoError, StorageError
from recado.messages import damage, text
from recado.messages.inbox import Fits, Inbox
from recado.protocol import wire
from recado.results import Mail
from recado.store.home import Home
from recado.store.peers import Peer
from recado.store.process_locks import ProcessLock, is_held

PERHAPS_NOT = "It names no message that it answers, so it may be about something else."

_NEWEST = "(SELECT coalesce(max(n), 0) FROM messages)"


class Answer(NamedTuple):
    """`is_reply` is false for messages that name no question, and may be about something else."""

    messages: list[Mail]
    is_reply: bool


class Wait:
    """One caller's wait in one conversation."""

    def __init__(self, home: Home, inbox: Inbox, conversation: Peer, id: str) -> None:
        self._home = home
        self._db = home.db
        self._inbox = inbox
        self._conversation = conversation
        self._id = id
        self._looked_upto = 0
        self._replies: list[int] = []
        self._unmarked: list[int] = []

    async def answer_to(self, question_id: str, timeout: float, fits: Fits) -> Answer:
        """The answer, marked read. With none in time, it holds no message."""
        self._looked_upto = text.row_of(self._home, question_id)
        question = text.parse_id(question_id)
        asked = self._asked(question)

        def look() -> tuple[list[int], bool] | None:
            self._sort_arrivals(question, asked)
            if replies := [n for n in self._replies if not self._is_in("held", n)]:
                return replies, True
            return (guesses, False) if (guesses := self._possible_answers()) else None

        found = await self._home.until(look, timeout)
        rows, is_reply = found or ([], False)
        return Answer(self._inbox.take_rows(rows, fits) if rows else [], is_reply)

    def _asked(self, question: bytes) -> set[int]:
        """Whom the question was put to. In a room, those whom it mentions, or else everyone."""
        copies = self._db.run(
            """SELECT peer, body FROM messages CROSS JOIN peers ON peers.id = peer
               WHERE messages.id = ? AND outgoing AND hall IS NOT peer""",
            question,
        )
        mentioned = {peer for peer, body in copies if not _decode(body).quiet}
        return mentioned or {peer for peer, _ in copies}

    def _sort_arrivals(self, question: bytes, asked: set[int]) -> None:
        """Read each new message once, and note those that answer the question, or may."""
        for n, peer in self._db.run(
            f"""SELECT n, peer FROM messages WHERE n > ? AND NOT outgoing AND kind = ?
                AND +{text.within(self._conversation)} ORDER BY n""",
            *(self._looked_upto, text.TEXT),
        ):
            if peer in asked and not damage.set_aside_damaged(self._home, [n]):
                content = _decode(self._db.value("SELECT body FROM messages WHERE n = ?", n))
                # Among several who were asked, one who does not mention us is talking to the room.
                is_to_us = len(asked) == 1 or not content.quiet
                if content.reply_to == question:
                    self._replies.append(n)
                elif content.reply_to is None and is_to_us:
                    self._unmarked.append(n)
            self._looked_upto = n

    def _possible_answers(self) -> list[int]:
        if not self._unmarked or _others(self._home, self._conversation.id, self._id):
            return []
        after = self._db.value("SELECT after FROM waits WHERE id = ?", self._id)
        return [n for n in self._unmarked if n > after and self._is_in("unread", n)]

    def _is_in(self, table: str, n: int) -> bool:
        return bool(self._db.run(f"SELECT 1 FROM {table} WHERE n = ?", n))


@contextmanager
def waiting(home: Home, inbox: Inbox, to: str) -> Iterator[Wait]:
    """Open a wait for a question that is then sent, so that no other wait takes its answer."""
    with _opened(home, inbox, Peer.open_talk(home.db, to), None) as wait:
        yield wait


@contextmanager
def waiting_after(home: Home, inbox: Inbox, question_id: str) -> Iterator[Wait]:
    """Open a wait for a question that was sent earlier."""
    n = text.row_of(home, question_id)
    peer, is_ours = home.db.row(
        "SELECT peer, outgoing AND kind = ? FROM messages WHERE n = ?", text.TEXT, n
    )
    if not is_ours:
        message = "Only a text message of your own can be waited on."
        raise RecadoError("not_a_question", message, "Give the id that `send` returned.")
    later = "SELECT 1 FROM messages WHERE outgoing AND peer = ? AND n > ? AND kind = ? LIMIT 1"
    # What has come since may as well be about whatever we wrote later.
    after = None if home.db.run(later, peer, n, text.TEXT) else n
    with _opened(home, inbox, Peer.get(home.db, peer), after) as wait:
        yield wait


@contextmanager
def _opened(home: Home, inbox: Inbox, conversation: Peer, after: int | None) -> Iterator[Wait]:
    with closing(ProcessLock(home.path)) as presence:
        _others(home, conversation.id, presence.id)  # closes the dead, before they could count
        with home.db.unsynced(), home.write():
            sql = f"INSERT INTO waits VALUES (?, ?, coalesce(?, {_NEWEST}))"
            home.db.run(sql, presence.id, conversation.id, after)
        try:
            yield Wait(home, inbox, conversation, presence.id)
        finally:
            with suppress(StorageError):  # then the next wait finds its lock gone
                _close(home, conversation.id, presence.id)


def _others(home: Home, conversation: int, ours: str) -> bool:
    """Whether another wait is open in that conversation. One whose process has died is closed."""
    sql = "SELECT id FROM waits WHERE conversation = ? AND id != ?"
    is_any_open = False
    for (other,) in home.db.run(sql, conversation, ours):
        if is_held(home.path, other):
            is_any_open = True
        else:
            _close(home, conversation, other)
    return is_any_open


def _close(home: Home, conversation: int, id: str) -> None:
    """End a wait. What came while it was open stays in doubt for the others."""
    with home.db.unsynced(), home.write():
        if home.db.run("DELETE FROM waits WHERE id = ? RETURNING 1", id):
            home.db.run(f"UPDATE waits SET after = {_NEWEST} WHERE conversation = ?", conversation)


def _decode(body: bytes) -> text.Text:
    return wire.decode(body, text.Text, "bad_message")
