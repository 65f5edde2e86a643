"""Our place in one room, and keeping its seats in step with its roster, in a transaction."""

import hashlib
import secrets
from contextlib import suppress
from typing import Annotated

import msgspec
from msgspec import Meta

from recado import limits
from recado.contacts import lifecycle, names
from recado.errors import Malformed
from recado.protocol import roster, wire
from recado.protocol.batch import Name
from recado.protocol.card import read_card, verify_card
from recado.protocol.quote import quote_of
from recado.protocol.roster import Member, Roster
from recado.store import outbox, sync_requests
from recado.store.home import Home
from recado.store.peers import ACTIVE, REMOVED, Peer
from recado.store.profile import Profile
from recado.store.record import Record
from recado.util.sqlite import Database

INVITE, JOIN, ROSTER = "room_invite", "room_join", "roster"

_HANDOVERS = 16  # that are passed on, for members who have missed some


class Invitation(wire.Secret, omit_defaults=True):
    room: wire.Bytes16
    name: Name
    members: Annotated[list[Name], Meta(max_length=limits.MEMBERS)] = []  # noqa: RUF012
    withdrawn: bool = False


class Join(wire.Secret):
    room: wire.Bytes16
    name: Name
    key: wire.Bytes32
    lobby: wire.Bytes32


class Update(wire.Secret):
    """Rosters, oldest first, and the cards of members that the reader may not know."""

    rosters: Annotated[list[bytes], Meta(min_length=1, max_length=_HANDOVERS + 1)]
    cards: Annotated[list[bytes], Meta(max_length=limits.MEMBERS)]


class Membership(Record):
    table = "rooms"

    id: int  # of the room's own peer, whose `fingerprint` is the room's id
    state: str  # invited, joining, active, left or removed
    owner_card: bytes
    invitation: bytes | None = None
    seat_key: bytes | None = None
    roster: bytes | None = None
    handovers: bytes | None = None

    @classmethod
    def of_room(cls, db: Database, room: bytes) -> "Membership | None":
        return cls.find(db, "id = (SELECT id FROM peers WHERE fingerprint = ?)", room)

    @property
    def owner(self) -> bytes:
        return read_card(self.owner_card).fingerprint

    @property
    def current(self) -> Roster:
        return roster.read(self.roster or b"")

    def is_ours(self, db: Database) -> bool:
        return self.state == "active" and self.owner == Profile.of(db).identity.fingerprint

    def proof(self) -> list[bytes]:
        """What takes a member from any earlier roster to this one."""
        handovers = (
            msgspec.msgpack.decode(self.handovers, type=list[bytes]) if self.handovers else []
        )
        return list(dict.fromkeys([*handovers, self.roster or b""]))

    def adopt(self, signed: bytes, owner_card: bytes) -> None:
        if self.roster and read_card(owner_card).fingerprint != self.owner:
            earlier = msgspec.msgpack.decode(self.handovers) if self.handovers else []
            self.handovers = wire.encode([*earlier, signed][-_HANDOVERS:])
        self.roster, self.owner_card = signed, owner_card


def make_hall(db: Database, room: bytes, name: str) -> Peer:
    hall = Peer.make(db, room, "")
    hall.hall, hall.name, hall.name_key = hall.id, f"#{name}", names.room_key(name)
    hall.save(db)
    return hall


def take_seat(home: Home, ours: Membership, state: str) -> Member:
    """A new key, and a new lobby token, which is the token of the room's own peer."""
    profile, hall = Profile.of(home.db), Peer.get(home.db, ours.id)
    ours.seat_key = secrets.token_bytes(32)
    hall.state, hall.our_token = state, secrets.token_bytes(32)
    hall.save(home.db)
    sync_requests.ask(home.db)
    key = roster.public_key(ours.seat_key)
    return Member(profile.identity.fingerprint, profile.name, key, hall.our_token)


def name_among(members: list[Member], wanted: str) -> str:
    taken = {"all", *(names.key_of(member.name) for member in members)}
    return names.nearest(wanted, lambda name: names.key_of(name) not in taken)


def known_cards(db: Database, hall: int) -> dict[bytes, bytes]:
    me = Profile.of(db).identity
    seats = Peer.where(db, "hall = ?1 AND id != ?1 ORDER BY state = ?2", hall, ACTIVE)
    return {seat.identity: seat.card for seat in seats} | {me.fingerprint: me.signed_card}


def receive(home: Home, ours: Membership, update: Update) -> None:
    """Whoever passed it on, only the owner's signature counts."""
    db, room = home.db, Peer.get(home.db, ours.id).fingerprint
    cards, before = known_cards(db, ours.id), ours.roster
    was_ours, known = ours.is_ours(db), len(cards)
    for card in update.cards:
        with suppress(Malformed):
            if read_card(card).fingerprint not in cards:
                cards[verify_card(card).fingerprint] = card
    for signed in update.rosters:
        with suppress(Malformed, KeyError):
            after = ours.current.epoch if ours.roster else -1
            found = roster.verify(signed, room, after, read_card(ours.owner_card))
            ours.adopt(signed, cards[found.owner])
    # A goodbye can bring a roster early, and the cards that go with it then come later.
    if ours.roster != before or (before and len(cards) > known):
        settle(home, ours, cards)
        if ours.is_ours(db) and not was_ours:
            _take_over(home, ours)


def publish(
    home: Home, ours: Membership, members: list[Member], owner: bytes, new_cards: list[bytes]
) -> None:
    """Sign the next roster, and send it to all who stay."""
    db, room = home.db, Peer.get(home.db, ours.id).fingerprint
    cards = known_cards(db, ours.id) | {read_card(card).fingerprint: card for card in new_cards}
    # By the clock, so that epochs still rise after the owner's home is restored.
    epoch = max(ours.current.epoch + 1 if ours.roster else 0, int(home.now() * 1000))
    signed = roster.sign(Profile.of(db).identity, Roster(room, epoch, owner, members))
    ours.adopt(signed, cards[owner])
    staying = {seat.id for seat in Peer.seats_in(db, ours.id)}
    settle(home, ours, cards)
    for seat in Peer.seats_in(db, ours.id):
        if seat.id in staying:
            outbox.post(home, seat.id, ROSTER, Update([signed], new_cards))


def whole(db: Database, ours: Membership, rosters: list[bytes]) -> Update:
    cards = known_cards(db, ours.id)
    return Update(
        rosters, [cards[m.fingerprint] for m in ours.current.members if m.fingerprint in cards]
    )


def drop_the_gone(home: Home, ours: Membership, also: bytes | None = None) -> None:
    """As the owner: take out those who have said goodbye, and `also` this one."""
    seated = {seat.identity for seat in Peer.seats_in(home.db, ours.id)} - {also} | {ours.owner}
    members = [member for member in ours.current.members if member.fingerprint in seated]
    if len(members) < len(ours.current.members):
        publish(home, ours, members, ours.owner, [])


def settle(home: Home, ours: Membership, cards: dict[bytes, bytes]) -> None:
    db, members = home.db, ours.current.members
    our_key = roster.public_key(ours.seat_key or b"")
    me = Profile.of(db).identity.fingerprint
    us = next((m for m in members if (m.fingerprint, m.key) == (me, our_key)), None)
    if us is None:
        quit(home, ours, "removed")
        return
    ours.state = "active"
    ours.save(db)
    db.run("UPDATE peers SET state = ? WHERE id = ?", ACTIVE, ours.id)
    wanted = {
        m.fingerprint + hashlib.sha256(our_key + m.key).digest()[:16]: m
        for m in members
        if m is not us
    }
    for seat in Peer.seats_in(db, ours.id):
        if seat.fingerprint not in wanted:
            _unseat(home, ours, seat, "They are no longer in the room.")
    known = {seat for (seat,) in db.run("SELECT fingerprint FROM peers WHERE hall = ?", ours.id)}
    for seat_id, member in wanted.items():
        if seat_id not in known and member.fingerprint in cards:
            with suppress(Malformed):
                _seat(home, ours, seat_id, us, member, cards[member.fingerprint])


def quit(home: Home, ours: Membership, state: str) -> None:
    ours.state = state
    ours.save(home.db)
    for seat in Peer.seats_in(home.db, ours.id):
        _unseat(home, ours, seat, "You are no longer in the room.")
    home.db.run("UPDATE peers SET state = ? WHERE id = ?", REMOVED, ours.id)
    home.db.run("DELETE FROM guests WHERE room = ?", ours.id)
    sync_requests.ask(home.db)


def _take_over(home: Home, ours: Membership) -> None:
    """Our own rosters may reach a member before the old owner's last one does."""
    proof = whole(home.db, ours, ours.proof())
    for seat in Peer.seats_in(home.db, ours.id):
        outbox.post(home, seat.id, ROSTER, proof)
    drop_the_gone(home, ours)


def _seat(home: Home, ours: Membership, id: bytes, us: Member, them: Member, card: bytes) -> None:
    db, tokens = home.db, roster.tokens(ours.seat_key or b"", us, them)
    if db.value("SELECT count(*) FROM peers WHERE state != ?", REMOVED) >= limits.FRIENDS:
        return  # their tokens would no longer fit in one frame
    taken = {"all", names.key_of(us.name), *(s.alias_key for s in Peer.seats_in(db, ours.id))}
    seat = Peer.make(db, id, quote_of(them.fingerprint), card, read_card(card).relay)
    seat.name = names.nearest(them.name, lambda name: names.key_of(name) not in taken)
    seat.state, seat.since, seat.hall, seat.lobby = ACTIVE, home.now(), ours.id, them.lobby
    seat.alias_key, (seat.our_token, seat.their_token) = names.key_of(seat.name), tokens
    seat.save(db)
    sync_requests.ask(db)


def _unseat(home: Home, ours: Membership, seat: Peer, reason: str) -> None:
    """A goodbye overtakes what is queued, so it carries the roster."""
    new_owner = [ours.owner_card] if ours.handovers else []
    seat.farewell = wire.encode(Update(ours.proof(), new_owner))
    lifecycle.end(home, seat, reason, tell_them=True)
