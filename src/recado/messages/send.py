"""Sending text, and asking what became of it."""

from collections import defaultdict
from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

from msgspec.structs import replace

from recado import limits
from recado.contacts import names
from recado.errors import RecadoError, StorageError, listed
from recado.messages import text
from recado.policy import holds
from recado.protocol import pasted, wire
from recado.protocol.batch import Item
from recado.results import Mail, Sent, Status
from recado.store import outbox
from recado.store.channels import Channel
from recado.store.home import Home
from recado.store.peers import INVITED, Peer
from recado.store.record import load_problem
from recado.util.batching import GroupCommit
from recado.util.sqlite import Database

# For each gateway, what raises if its wire cannot carry that text to that peer.
GATEWAY_CHECKS: dict[str, Callable[[Database, Peer, str], None]] = {}


class OutgoingMessage(NamedTuple):
    to: str
    item: Item
    content: text.Text


class Post:
    def __init__(self, home: Home) -> None:
        self._home = home
        self._db = home.db
        self._queue = GroupCommit(self._commit).submit

    async def send(self, to: str, words: str, reply_to: str | None = None) -> Sent:
        """Returns once the message is on our disk. Concurrent sends share a commit."""
        await self._queue(letter := self.compose(to, words, reply_to))
        return Sent(letter.item.id.hex(), "queued")

    def compose(
        self, to: str, words: str, reply_to: str | None, files: tuple[text.Attachment, ...] = ()
    ) -> OutgoingMessage:
        text.check_text(words)
        if not words and not files:
            raise RecadoError("empty_text", "The message is empty.", "Give the text to send.")
        content = text.Text(words, text.parse_id(reply_to) if reply_to else None, files)
        return OutgoingMessage(to, outbox.compose(self._home, text.TEXT, content), content)

    def queue(self, letter: OutgoingMessage) -> list[int]:
        """Inside the caller's transaction. Gives the peers that it goes to."""
        copies = self._copies(Peer.open_talk(self._db, letter.to), letter)
        for peer, item in copies:
            outbox.enqueue(self._db, peer, [item])
        return [peer for peer, _ in copies]

    async def see_off(self, sent: Sent) -> Sent:
        """Wait for the courier's first try, to give a status that says more."""
        peer = self._row(sent.id)[1]
        await outbox.flush(
            self._home, limits.CONNECT_TIMEOUT + 1, None if peer.is_room else peer.id
        )
        return await self.status(sent.id)

    async def status(self, message_id: str) -> Sent:
        n, peer, failure = self._row(message_id)
        mail = text.one(self._home, n)
        id = bytes.fromhex(mail.id)
        reason = self._db.value("SELECT reason FROM unfinished WHERE id = ?", id)
        if peer.is_room:
            members = text.by_member(self._home, id)
            if mail.direction == "out":
                reason = reason or self._reason_in_room(peer, members)
            return Sent(mail.id, mail.status, reason, members)
        if mail.status == "failed":
            reason = failure
        elif mail.status == "read" or mail.direction == "in":
            reason = None
        return Sent(mail.id, mail.status, reason or self._reason(mail, peer))

    def _reason(self, mail: Mail, peer: Peer) -> str | None:
        if mail.status == "queued" and peer.state == INVITED:
            return f"It leaves once {peer.name} accepts your request."
        if mail.status == "queued":
            problem = load_problem(Channel.get(self._db, peer.id).problem)
            return str(problem) if problem else None
        if mail.status == "read" or mail.direction == "in":
            return None
        if peer.gateway:
            return "It went unencrypted, and Sentō gives no receipts."
        return holds.explain(peer.name, peer.their_hold)

    def _reason_in_room(self, room: Peer, members: dict[str, Status]) -> str | None:
        if not members:
            return "The room had no other member, so it reached nobody."
        stuck = self._db.run(
            """SELECT name, problem FROM speakers CROSS JOIN channels USING (id)
               WHERE talk = ? AND problem IS NOT NULL""",
            room.id,
        )
        for name, problem in stuck:
            if members.get(name) == "queued":
                return f"It waits for {name}. {load_problem(problem)}"
        failed = [name for name, status in members.items() if status == "failed"]
        return f"No receipt will come from {listed(failed)}." if failed else None

    def _row(self, message_id: str) -> tuple[int, Peer, str | None]:
        n = text.row_of(self._home, message_id)
        peer, failure = self._db.row("SELECT peer, failure FROM messages WHERE n = ?", n)
        return n, Peer.get(self._db, peer), failure

    def _commit(self, letters: list[OutgoingMessage]) -> list[Exception | None]:
        outcomes: list[Exception | None] = []
        by_peer = defaultdict(list)
        recipient = cache(partial(Peer.open_talk, self._db))
        with self._home.write():
            for letter in letters:
                try:
                    for peer, item in self._copies(recipient(letter.to), letter):
                        by_peer[peer].append(item)
                    outcomes.append(None)
                except StorageError:
                    raise
                except Exception as error:  # one caller's mistake must not fail the others
                    outcomes.append(error)
            for peer, items in by_peer.items():
                outbox.enqueue(self._db, peer, items)
        return outcomes

    def _copies(self, talk: Peer, letter: OutgoingMessage) -> list[tuple[int, Item]]:
        """In a room, it also stores the one copy that the history shows."""
        db, (_, item, content) = self._db, letter
        if talk.gateway:
            GATEWAY_CHECKS[talk.gateway](db, talk, content.text)
        if (answered := content.reply_to) and not db.run(
            f"SELECT 1 FROM messages WHERE id = ? AND +{text.within(talk)}", answered
        ):
            raise text.unknown_message(answered.hex())
        if not talk.is_room:
            return [(talk.id, item)]
        outbox.store(db, talk.id, [item])
        quiet = replace(item, body=wire.encode(replace(content, quiet=True)))
        seats = db.run(
            """SELECT id, alias_key, speakers.name FROM peers CROSS JOIN speakers USING (id)
               WHERE hall = ?1 AND id != ?1 AND state = 'active'
               AND NOT EXISTS (SELECT 1 FROM peers p WHERE p.id = friend AND p.blocked)""",
            talk.id,
        )
        keys = {seat: {"all", alias, names.key_of(name)} - {None} for seat, alias, name in seats}
        mentioned = pasted.mentions(content.text, set().union(*keys.values()))
        return [(seat, item if mentioned & keys[seat] else quiet) for seat in keys]
