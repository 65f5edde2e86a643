"""A peer: an identity whose keys we have pinned, and the state of our friendship with it."""

import secrets
from enum import Enum, auto

from recado.contacts import names
from recado.errors import RecadoError, listed
from recado.protocol import pasted
from recado.protocol.address import address_of
from recado.protocol.card import read_card
from recado.protocol.quote import as_quote, quote_in, quote_of
from recado.results import Friend, moment
from recado.store.channels import Channel
from recado.store.direct_addresses import DirectAddress
from recado.store.record import Record
from recado.util.sqlite import Database

INVITED, ACTIVE, REMOVED = "invited", "active", "removed"


class Step(Enum):
    WE_ASKED = auto()
    BOTH_AGREED = auto()
    ENDED = auto()


# A peer that is new starts as REMOVED.
FRIENDSHIP = {
    (REMOVED, Step.WE_ASKED): INVITED,
    (REMOVED, Step.BOTH_AGREED): ACTIVE,
    (INVITED, Step.WE_ASKED): INVITED,
    (INVITED, Step.BOTH_AGREED): ACTIVE,
    (INVITED, Step.ENDED): REMOVED,
    (ACTIVE, Step.WE_ASKED): INVITED,  # their relay no longer takes our token
    (ACTIVE, Step.BOTH_AGREED): ACTIVE,  # they asked again
    (ACTIVE, Step.ENDED): REMOVED,
}


class Peer(Record):
    table = "peers"

    id: int
    fingerprint: bytes
    quote: str
    name: str  # the quote, until they or the owner give a better one
    name_key: str
    card: bytes
    relay: str | None
    state: str = REMOVED
    since: float = 0.0
    verified: bool = False
    blocked: bool = False
    trust: str = "normal"
    our_token: bytes | None = None  # lets them deposit in our mailbox
    their_token: bytes | None = None
    note: str = ""  # of our request
    invite: bytes | None = None  # the secret of the link that we added them by

    turns: int = 0
    turned_at: float = 0.0
    answered: int = 0  # the row of our agent's last message to them
    paused_at: float | None = None
    our_hold: str | None = None  # why we hold their mail, as we last told them
    their_hold: str | None = None

    # Behind a gateway there are no keys: `fingerprint` is only a random id, and `card` is empty.
    gateway: str | None = None
    place: str | None = None

    # A room, and each other member's seat in it, are peers too. Neither is a friend.
    hall: int | None = None  # the room's id
    alias_key: str | None = None  # of their name in the room
    lobby: bytes | None = None  # their token for members whom they may not know of yet
    farewell: bytes | None = None  # what our goodbye carries

    @property
    def identity(self) -> bytes:
        """A seat's `fingerprint` goes on, to tell it from that member's other seats."""
        return self.fingerprint[:32]

    @property
    def is_room(self) -> bool:
        return self.hall == self.id

    @classmethod
    def seats_of(cls, db: Database, identity: bytes) -> list["Peer"]:
        beyond = identity + b"\xff" * 17
        return cls.where(
            db, "fingerprint > ? AND fingerprint < ? AND state = ?", identity, beyond, ACTIVE
        )

    @classmethod
    def seats_in(cls, db: Database, hall: int) -> list["Peer"]:
        return cls.where(db, "hall = ?1 AND id != ?1 AND state = ?2", hall, ACTIVE)

    @classmethod
    def talk(cls, db: Database, typed: str) -> "Peer":
        """A friend, or with a # before it, a room."""
        return cls.room(db, typed) if pasted.is_room(typed) else cls.named(db, typed)

    @classmethod
    def room(cls, db: Database, typed: str) -> "Peer":
        """By its name, with or without the #."""
        for name in pasted.names(typed, "#"):
            if room := cls.find(db, "name_key = ?", names.room_key(name)):
                return room
        known = listed(name for (name,) in db.run("SELECT name FROM peers WHERE hall = id"))
        message = f"There is no room {pasted.shown(typed)}. Your rooms: {known or 'none'}."
        raise RecadoError("unknown_room", message, "Use one of those, or create it.")

    @classmethod
    def open_talk(cls, db: Database, typed: str) -> "Peer":
        """One that we can write to."""
        if not (peer := cls.talk(db, typed)).is_room:
            return cls.friend(db, typed)
        if peer.state != ACTIVE:
            waits = "Its owner has not yet let you in." if peer.state == INVITED else ""
            message = f"You are not a member of {peer.name}. {waits}".strip()
            raise RecadoError("not_a_member", message, "See `recado room list`.")
        return peer

    @classmethod
    def with_fingerprint(cls, db: Database, fingerprint: bytes) -> "Peer | None":
        return cls.find(db, "fingerprint = ?", fingerprint)

    @classmethod
    def pin(cls, db: Database, signed_card: bytes) -> "Peer":
        """The peer that this verified card belongs to, made if it is new."""
        card = read_card(signed_card)
        if known := cls.with_fingerprint(db, card.fingerprint):
            known.adopt(db, signed_card)
            return known
        return cls.make(db, card.fingerprint, quote_of(card.fingerprint), signed_card, card.relay)

    @classmethod
    def make(
        cls,
        db: Database,
        fingerprint: bytes,
        quote: str,
        card: bytes = b"",
        relay: str | None = None,
    ) -> "Peer":
        id = db.value("SELECT coalesce(max(id), 0) + 1 FROM peers")
        # The key is one that no name can have, since two peers may share a quote.
        peer = cls(id, fingerprint, quote, quote, f"#{id}", card, relay)
        peer.save(db)
        Channel(id).save(db)
        return peer

    @classmethod
    def called(cls, db: Database, name: str) -> "Peer | None":
        """The friend with just that name, in any letter case."""
        if len(name.strip()) > pasted.LONGEST_NAME or as_quote(name.partition("@")[0]):
            return None
        return cls.find(db, "name_key = ? AND name != quote AND hall IS NULL", names.key_of(name))

    @classmethod
    def named(cls, db: Database, typed: str) -> "Peer":
        """By name, quote or address, as pasted. Nobody can take another's quote as their name."""
        if exact := cls.called(db, typed):
            return exact
        if quote := quote_in(typed):
            found = cls.where(db, "quote = ? AND hall IS NULL", quote)
        else:
            readings = (cls.called(db, name) for name in pasted.names(typed))
            found = [peer for peer in readings if peer][:1]
        if len(found) == 1:
            return found[0]
        if found:
            raise RecadoError(
                "ambiguous_quote",
                f"Several friends have that quote: {', '.join(peer.name for peer in found)}.",
                "One of them may be an impostor. Compare their fingerprints, and use a name.",
            )
        raise _unknown(db, typed)

    @classmethod
    def friend(cls, db: Database, typed: str) -> "Peer":
        """One that we can write to, now or once they accept."""
        peer = cls.named(db, typed)
        if peer.state == REMOVED:
            raise RecadoError(
                "not_a_friend",
                f"The friendship with {peer.name} has ended. Nothing was sent.",
                "To start again, add them by their address.",
            )
        return peer

    @classmethod
    def keyed_friend(cls, db: Database, typed: str) -> "Peer":
        """For all that is more than text."""
        if (peer := cls.friend(db, typed)).gateway:
            raise RecadoError(
                "text_only",
                f"{peer.name} is a Sentō agent, which takes only text, unencrypted.",
                "Send them a message instead.",
            )
        return peer

    def take(self, step: Step, now: float) -> None:
        was, self.state, self.since = self.state, FRIENDSHIP[self.state, step], now
        if step is Step.WE_ASKED or was == REMOVED:
            self.our_token = secrets.token_bytes(32)

    def call(self, name: str) -> None:
        self.name, self.name_key = name, names.key_of(name)

    def hear_name(self, db: Database, theirs: str) -> None:
        if self.name == self.quote:
            self.call(names.suggested(db, theirs))

    def adopt(self, db: Database, signed_card: bytes) -> bool:
        """Take a verified card of this identity, if its serial is higher than the one we have."""
        old, new = read_card(self.card), read_card(signed_card)
        if new.serial <= old.serial:
            return False
        channel = Channel.get(db, self.id)
        # A ratchet that was never answered depends on the old fallback key.
        channel.new_ratchet |= new.fallback != old.fallback
        if new.relay != old.relay and self.state != REMOVED:
            self.relay = new.relay
            channel.rewind()
            channel.succeeded()
        channel.save(db)
        self.card = signed_card
        self.save(db)
        return True

    def present(self, db: Database) -> Friend:
        contact = Channel.get(db, self.id).last_contact
        door = (
            None
            if self.state == REMOVED
            else DirectAddress.find(db, "id = ? AND key_id != ''", self.id)
        )
        return Friend(
            self.name,
            self.quote,
            self.place or address_of(self.quote, self.relay),
            self.identity.hex() if self.card else "",
            "paused" if self.paused_at and self.state == ACTIVE else self.state,
            verified=bool(self.verified),
            blocked=bool(self.blocked),
            trust=self.trust,
            route=None if self.state == REMOVED else self.gateway or self._route(door),
            last_contact=moment(contact) if contact else None,
            held=db.value("SELECT count(*) FROM held WHERE peer = ?", self.id),
            their_hold=self.their_hold,
            direct_address=door.address if door else None,
            encrypted=not self.gateway,
        )

    def _route(self, door: DirectAddress | None) -> str | None:
        if door and (not self.relay or (door.address and not door.failed_at)):
            return "direct"
        return "relay" if self.relay else None


def delivery_tokens(db: Database) -> list[bytes]:
    return [token for (token,) in db.run("SELECT our_token FROM peers WHERE state != ?", REMOVED)]


def _unknown(db: Database, typed: str) -> RecadoError:
    sql = "SELECT name FROM peers WHERE state != ? AND hall IS NULL ORDER BY id"
    known = [name for (name,) in db.run(sql, REMOVED)]
    return RecadoError(
        "unknown_friend",
        f"No friend is called {pasted.shown(typed)}. "
        + (f"Your friends are: {listed(known)}." if known else "You have no friends yet."),
        "Use a friend's name, or add this one first by their address.",
    )
