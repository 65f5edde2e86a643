"""Sending text, and asking what became of it."""

from collections import defaultdict
from functools import cache

from recado import limits
from recado.errors import RecadoError
from recado.group_commit import GroupCommit
from recado.node import holding, outbox, text
from recado.node.channel import Channel
from recado.node.home import Home
from recado.node.peer import INVITED, Peer
from recado.node.record import load_problem
from recado.node.results import Sent
from recado.protocol.batch import Item

_Letter = tuple[str, Item, bytes | None]  # to whom, what, and in reply to which


class Post:
    def __init__(self, home: Home) -> None:
        self._home = home
        self._db = home.db
        self._queue = GroupCommit(self._commit).submit

    async def send(self, to: str, words: str, reply_to: str | None = None) -> Sent:
        """Returns once the message is on our disk. Concurrent sends share a commit."""
        text.check_text(words)
        if not words:
            raise RecadoError("empty_text", "The message is empty.", "Give the text to send.")
        answered = text.parse_id(reply_to) if reply_to else None
        item = outbox.compose(self._home, text.TEXT, text.Text(words, answered))
        await self._queue((to, item, answered))
        return Sent(item.id.hex(), "queued")

    async def send_now(self, to: str, words: str, reply_to: str | None = None) -> Sent:
        return await self.see_off(await self.send(to, words, reply_to))

    async def see_off(self, sent: Sent) -> Sent:
        """Wait for the courier's first try, to give a status that says more."""
        peer = self._row(sent.id)[1]
        await outbox.flush(self._home, limits.CONNECT_TIMEOUT + 1, peer)
        return await self.status(sent.id)

    async def status(self, message_id: str) -> Sent:
        n, peer_id, failure = self._row(message_id)
        (mail,) = text.select(self._home, "?", n)
        peer = Peer.get(self._db, peer_id)
        if mail.status == "sent" and peer.gateway:
            return Sent(mail.id, "sent", "It went unencrypted, and Sentō gives no receipts.")
        if mail.direction == "out" and mail.status in ("sent", "delivered"):
            return Sent(mail.id, mail.status, holding.explain(peer.name, peer.their_hold))
        if mail.status != "queued":
            return Sent(mail.id, mail.status, failure if mail.status == "failed" else None)
        if peer.state == INVITED:
            return Sent(mail.id, "queued", f"It leaves once {peer.name} accepts your request.")
        problem = load_problem(Channel.get(self._db, peer_id).problem)
        return Sent(mail.id, "queued", str(problem) if problem else None)

    def _row(self, message_id: str) -> tuple[int, int, str | None]:
        n = text.row_of(self._home, message_id)
        peer, failure = self._db.row("SELECT peer, failure FROM messages WHERE n = ?", n)
        return n, peer, failure

    def _commit(self, letters: list[_Letter]) -> list[Exception | None]:
        outcomes: list[Exception | None] = []
        by_peer = defaultdict(list)
        recipient = cache(lambda to: Peer.friend(self._db, to))
        with self._home.write():
            for to, item, answered in letters:
                try:
                    peer = recipient(to)
                    if peer.gateway:
                        _require_short(peer, item)
                    if answered:
                        self._require_in_conversation(peer.id, answered)
                except Exception as error:  # one caller's mistake must not fail the others
                    outcomes.append(error)
                else:
                    by_peer[peer.id].append(item)
                    outcomes.append(None)
            for id, items in by_peer.items():
                outbox.enqueue(self._db, id, items)
        return outcomes

    def _require_in_conversation(self, peer: int, id: bytes) -> None:
        if not self._db.run("SELECT 1 FROM messages WHERE id = ? AND peer = ?", id, peer):
            raise text.unknown_message(id.hex())


def _require_short(peer: Peer, item: Item) -> None:
    if len(text.show(item.body).text) > limits.SENTO_CHARS:
        raise RecadoError(
            "text_too_long",
            f"{peer.name} is a Sentō agent, which takes {limits.SENTO_CHARS:,} characters.",
            "Nothing was sent. Split it into several messages.",
        )
