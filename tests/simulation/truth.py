"""What really happened, seen from outside every machine, and what must hold against it."""

import base64
from collections import defaultdict
from dataclasses import dataclass

from recado import limits
from recado.errors import Malformed
from recado.messages import text
from recado.protocol import fragments, frames, wire
from recado.store import history

_DIGEST = 16  # bytes, as in a fragment
_RANK = {"queued": 1, "sent": 2, "delivered": 3, "read": 4, "failed": 5}
_MAIL = f"""SELECT body, outgoing, {history._STATUS} FROM {history._JOINED}
            WHERE kind = 'text' ORDER BY n"""
_IS_OVER_QUOTA = "SELECT 1 FROM unread GROUP BY peer HAVING count(*) > ?"


@dataclass
class Message:
    number: int
    sender: str
    recipient: str
    padding: int  # characters, which make an envelope of many fragments
    reached: int = 0  # the furthest status that a synced disk has borne out
    is_accepted: bool = False
    times_read: int = 0
    died_with_reader: bool = False  # between the commit and the return, which nothing can mend
    was_in_lost_home: bool = False  # it is newer than the copy that was put back
    may_be_deleted: bool = False  # an owner asked for that while it was unread or on its way
    is_withdrawn: bool = False  # its sender was told that nobody has read it or ever will

    def __str__(self):
        return f"message {self.number} from {self.sender} to {self.recipient}"

    @property
    def words(self):
        return str(self) + "." * self.padding


class Truth:
    def __init__(self, fail):
        self._fail = fail
        self.messages = {}  # by body
        self.has_erasure = False  # then what was read may be gone
        self._contents = {}  # of each envelope, by its digest
        self._blocks_taken = defaultdict(set)  # by Nostr relay and digest
        self._dealt_with = set()  # the names of the envelopes from Nostr that a synced disk has had

    def write(self, sender, recipient, padding=0):
        message = Message(len(self.messages), sender, recipient, padding)
        self.messages[_body(message.words)] = message
        return message

    def accepted(self, message):
        message.is_accepted = True
        if not message.reached:
            self._fail(f"ahead of the truth: {message} is queued, and on no disk")

    def sealed(self, envelope, batch):
        bodies = [bytes(item.body) for item in batch.items if item.kind == text.TEXT]
        self._contents[frames.digest(envelope)[:_DIGEST]] = [self.messages[body] for body in bodies]

    def relay_synced(self, db):
        for (digest,) in db.execute("SELECT digest FROM envelopes"):
            self._sent(digest[:_DIGEST])

    def nostr_relay_took(self, relay, event):
        """There `sent` means only that one relay has said OK to all of an envelope."""
        if fragment := self._fragment_in(event):
            first, taken = fragment.first_block, self._blocks_taken[relay, fragment.digest]
            taken.update(range(first, first + fragments.count_blocks(len(fragment.data))))
            if len(taken) == fragments.count_blocks(fragment.size):
                self._sent(fragment.digest)

    def deletion_asked(self, event):
        fragment = self._fragment_in(event)
        if fragment and fragments.name_of(event["pubkey"], fragment) not in self._dealt_with:
            self._fail("ahead of the truth: an event is deleted that no disk has dealt with")

    def home_committed(self, db, *, is_synced, is_last):
        if is_synced:
            self._dealt_with.update(name for (name,) in db.execute("SELECT name FROM nostr_seen"))
        if db.execute(_IS_OVER_QUOTA, [limits.QUOTA_MESSAGES]).fetchone():
            self._fail("over the quota: too much of one friend's mail is unread")
        for message, is_outgoing, status in self._mail(db):
            if is_outgoing and status != "queued" and _RANK[status] > message.reached:
                self._fail(f"ahead of the truth: {message} shows as {status}")
            if not is_outgoing and status == "read" and not message.times_read and is_last:
                message.died_with_reader |= message.reached < _RANK["read"]
            if is_synced:
                message.reached = max(message.reached, _RANK["queued" if is_outgoing else status])

    def read(self, words):
        message = self.messages[_body(words)]
        message.times_read += 1
        if message.times_read > 1:
            self._fail(f"repeated: {message} was read twice")

    def put_back(self, name, db):
        """A restored home forgets what it sent and got since the copy, and what it read."""
        kept = {message.number: status for message, _, status in self._mail(db)}
        for message in self.messages.values():
            had_come = message.recipient == name and message.reached >= _RANK["delivered"]
            if message.number not in kept and (message.sender == name or had_come):
                message.was_in_lost_home = True
            elif had_come and kept[message.number] != "read":
                message.died_with_reader = True
            if had_come and kept.get(message.number) != "read":
                message.times_read = 0

    def check_order(self, db):
        latest = defaultdict(lambda: -1)
        seen = set()
        for message, is_outgoing, _ in self._mail(db):
            if message.number in seen:
                self._fail(f"repeated: {message} is stored twice")
            seen.add(message.number)
            if not is_outgoing and not message.was_in_lost_home:
                if message.number < latest[message.sender]:
                    self._fail(f"out of order: {message} came after {latest[message.sender]}")
                latest[message.sender] = message.number

    def outstanding(self, homes):
        """Whatever has yet to arrive, to be read, or to be known to have arrived."""
        statuses = {
            (message.number, is_outgoing): status
            for db in homes
            for message, is_outgoing, status in self._mail(db)
        }
        for message in self.messages.values():
            shown, there = (statuses.get((message.number, outgoing)) for outgoing in (1, 0))
            is_owed = (message.is_accepted or shown) and not message.was_in_lost_home
            is_kept = there == "read" or (there is None and self.has_erasure)
            is_read = is_kept and (message.times_read or message.died_with_reader)
            if message.is_withdrawn and (there or message.times_read):
                self._fail(f"not withdrawn: {message} was read, or still can be")
            if is_owed and not (is_read or (message.may_be_deleted and there is None)):
                yield f"lost: {message} is {shown} here and {there} there"
            if shown in ("queued", "sent"):
                yield f"stuck: {message} is still {shown}"

    def _sent(self, digest):
        for message in self._contents[digest]:
            message.reached = max(message.reached, _RANK["sent"])

    def _fragment_in(self, event):
        """None for the filler that a relay is tested with."""
        try:
            fragment = fragments.read(base64.b64decode(event["content"]), limits.ENVELOPE_BYTES)
        except Malformed:
            return None
        return fragment if fragment.digest in self._contents else None

    def _mail(self, db):
        return [(self.messages[body], *rest) for body, *rest in db.execute(_MAIL)]


def _body(words):
    return wire.encode(text.Text(words))
