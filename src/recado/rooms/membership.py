"""Our place in one room, and keeping an endpoint for each member in step with its roster.

Each function runs inside its caller's transaction.
"""

import hashlib
import secrets
import time
from contextlib import suppress
from enum import StrEnum
from typing import ClassVar, Self

import msgspec

from recado import limits
from recado.contacts import lifecycle, names
from recado.errors import Malformed
from recado.protocol import roster, wire
from recado.protocol.card import read_card, verify_card
from recado.protocol.quote import quote_of
from recado.protocol.roster import Member, Roster
from recado.rooms import invitation_mail
from recado.rooms.wire import HANDOVERS, ROSTER, RoomInvitation, RosterUpdate
from recado.store import outbox, peers, retirements, sync_requests
from recado.store.home import Home
from recado.store.peers import Endpoint, Friendship, RoomMember, RoomRecord
from recado.store.profile import Profile
from recado.store.record import Record
from recado.util.sqlite import Database


class Standing(StrEnum):
    """Where we stand with a room."""

    INVITED = "invited"
    JOINING = "joining"  # we have accepted, and wait for a roster that has us
    ACTIVE = "active"
    LEFT = "left"
    REMOVED = "removed"


OUTSIDE = Standing.LEFT, Standing.REMOVED


class Membership(Record):
    table = "rooms"
    columns: ClassVar = {"member_key": "seat_key"}

    id: int  # the room's
    state: Standing
    owner_card: bytes
    invitation: bytes | None = None
    member_key: bytes | None = None  # private; with another member's, it gives our two tokens
    roster: bytes | None = None  # signed
    handovers: bytes | None = None  # the rosters that changed the owner

    @classmethod
    def all(cls, db: Database) -> list[Self]:
        return cls._all(db, "1 ORDER BY id")

    @classmethod
    def never_joined(cls, db: Database) -> list[Self]:
        return cls._all(db, "roster IS NULL")

    @classmethod
    def with_wire_id(cls, db: Database, wire_id: bytes) -> Self | None:
        room = RoomRecord.with_wire_id(db, wire_id)
        return cls.find(db, room.id) if room else None

    @property
    def owner(self) -> bytes:
        return read_card(self.owner_card).fingerprint

    @property
    def current(self) -> Roster:
        return roster.read(self.roster or b"")

    @property
    def epoch(self) -> int:
        """What the next roster must exceed.

        The first release took any epoch. One that we would refuse counts as 0, to be overtaken.
        """
        epoch = self.current.epoch if self.roster else 0
        return epoch if roster.is_plausible(epoch, time.time()) else 0

    def is_ours(self, db: Database) -> bool:
        return self.state == Standing.ACTIVE and self.owner == Profile.of(db).identity.fingerprint

    def proof(self) -> list[bytes]:
        """The rosters that take a member from any earlier one to this one."""
        return list(dict.fromkeys([*self._handovers(), self.roster or b""]))

    def adopt(self, signed: bytes, owner_card: bytes) -> None:
        if self.roster and read_card(owner_card).fingerprint != self.owner:
            self.handovers = wire.encode([*self._handovers(), signed][-HANDOVERS:])
        self.roster, self.owner_card = signed, owner_card

    def _handovers(self) -> list[bytes]:
        return msgspec.msgpack.decode(self.handovers, type=list[bytes]) if self.handovers else []


def add_room(db: Database, wire_id: bytes, name: str) -> RoomRecord:
    return peers.add_room(db, wire_id, f"#{name}", names.room_key(name))


def new_entry(db: Database, ours: Membership, state: Friendship) -> Member:
    """Make our entry for a roster, with a new key and a new join token."""
    profile, room = Profile.of(db), RoomRecord.get(db, ours.id)
    ours.member_key = secrets.token_bytes(32)
    room.state, room.join_token = state, secrets.token_bytes(32)
    room.save(db)
    sync_requests.request(db)
    public_key = roster.public_key(ours.member_key)
    return Member(profile.identity.fingerprint, profile.name, public_key, room.join_token)


def name_among(members: list[Member], wanted: str) -> str:
    """The nearest name that no member has."""
    taken = {"all", *(names.key_of(member.name) for member in members)}
    return names.nearest(wanted, lambda name: names.key_of(name) not in taken)


def receive(home: Home, ours: Membership, update: RosterUpdate) -> None:
    """Take newer rosters. Whoever passed them on, only the owner's signature counts."""
    db, wire_id = home.db, RoomRecord.get(home.db, ours.id).wire_id
    cards, before = known_cards(db, ours.id), ours.roster
    was_ours, known = ours.is_ours(db), len(cards)
    for card in update.cards:
        with suppress(Malformed):
            if read_card(card).fingerprint not in cards:
                cards[verify_card(card).fingerprint] = card
    for signed in update.rosters:
        if retirements.theirs_at(db, ours.owner) is not None:
            break  # a thief may have signed it
        with suppress(Malformed, KeyError):
            after = ours.epoch if ours.roster else -1
            found = roster.verify(signed, wire_id, after, read_card(ours.owner_card), time.time())
            ours.adopt(signed, cards[found.owner])
    # A goodbye can bring a roster early, and the cards that go with it then come later.
    if ours.roster != before or (before and len(cards) > known):
        _follow_roster(home, ours, cards)
        if ours.is_ours(db) and not was_ours:
            _take_over(home, ours)


def publish(
    home: Home,
    ours: Membership,
    members: list[Member],
    owner: bytes,
    new_cards: list[bytes],
    topic: str | None = None,
) -> None:
    """As the owner: sign the next roster, and send it to all who stay."""
    db, wire_id = home.db, RoomRecord.get(home.db, ours.id).wire_id
    cards = known_cards(db, ours.id) | {read_card(card).fingerprint: card for card in new_cards}
    # By the clock, so that epochs still rise after the owner's home is restored.
    epoch = max(ours.epoch + 1, int(time.time() * 1000))
    if topic is None:
        topic = ours.current.topic if ours.roster else ""
    signed = roster.sign(Profile.of(db).identity, Roster(wire_id, epoch, owner, members, topic))
    ours.adopt(signed, cards[owner])
    were_there = {member.id for member in RoomMember.present_in(db, ours.id)}
    _follow_roster(home, ours, cards)
    for member in RoomMember.present_in(db, ours.id):
        if member.id in were_there:
            outbox.post(db, member.id, ROSTER, RosterUpdate([signed], new_cards))


def with_all_cards(db: Database, ours: Membership, rosters: list[bytes]) -> RosterUpdate:
    """An update for someone who may know none of the members."""
    cards = known_cards(db, ours.id)
    members = [member.fingerprint for member in ours.current.members]
    return RosterUpdate(rosters, [cards[member] for member in members if member in cards])


def drop_departed(home: Home, ours: Membership, also: bytes | None = None) -> None:
    """As the owner: take out those who have said goodbye, and `also` this one."""
    present = {member.fingerprint for member in RoomMember.present_in(home.db, ours.id)}
    staying = present - {also} | {ours.owner}
    members = [member for member in ours.current.members if member.fingerprint in staying]
    if len(members) < len(ours.current.members):
        publish(home, ours, members, ours.owner, [])


def leave(home: Home, ours: Membership, state: Standing) -> None:
    """End our membership, and say goodbye to each member."""
    db = home.db
    ours.state = state
    ours.invitation = wire.encode(RoomInvitation(RoomRecord.get(db, ours.id).wire_id, ""))
    ours.save(db)
    for member in RoomMember.present_in(db, ours.id):
        _part_with(home, ours, member, "You are no longer in the room.")
    _set_state(db, ours.id, Friendship.REMOVED)
    remove_invitees(db, ours.id, None)
    invitation_mail.withdraw(db, ours.id)
    sync_requests.request(db)


def add_invitee(db: Database, room_id: int, friend: int) -> None:
    db.run("INSERT OR IGNORE INTO guests VALUES (?, ?)", room_id, friend)


def remove_invitees(db: Database, room_id: int | None, friend: int | None) -> list[int]:
    """Forget our invitations to a room, to a friend, or both. Gives whom they were to."""
    theirs = "room = coalesce(?, room) AND peer = coalesce(?, peer)"
    db.run(f"DELETE FROM guest_history WHERE {theirs}", room_id, friend)
    return [
        peer
        for (peer,) in db.run(f"DELETE FROM guests WHERE {theirs} RETURNING peer", room_id, friend)
    ]


def known_cards(db: Database, room_id: int) -> dict[bytes, bytes]:
    """Ours, and those of all who were ever members with us, by fingerprint."""
    me = Profile.of(db).identity
    cards = {member.fingerprint: member.card for member in RoomMember.ever_in(db, room_id)}
    return cards | {me.fingerprint: me.signed_card}


def _follow_roster(home: Home, ours: Membership, cards: dict[bytes, bytes]) -> None:
    """Part with members whom the roster no longer has, and make endpoints for new ones."""
    db, members = home.db, ours.current.members
    our_key = roster.public_key(ours.member_key or b"")
    me = Profile.of(db).identity.fingerprint
    us = next((m for m in members if (m.fingerprint, m.key) == (me, our_key)), None)
    if us is None:
        leave(home, ours, Standing.REMOVED)
        return
    ours.state = Standing.ACTIVE
    ours.save(db)
    _set_state(db, ours.id, Friendship.ACTIVE)
    # Both keys are in it, so whoever leaves and joins again shares nothing with their old self.
    wanted = {
        m.fingerprint + hashlib.sha256(our_key + m.key).digest()[:16]: m
        for m in members
        if m is not us
    }
    for member in RoomMember.present_in(db, ours.id):
        if member.key not in wanted:
            _part_with(home, ours, member, "They are no longer in the room.")
    known = {member.key for member in RoomMember.ever_in(db, ours.id)}
    for key, them in wanted.items():
        if key not in known and them.fingerprint in cards:
            with suppress(Malformed):
                _add_member(db, ours, key, us, them, cards[them.fingerprint])


def _take_over(home: Home, ours: Membership) -> None:
    """As the new owner, prove it: our rosters may reach a member before the old owner's last."""
    proof = with_all_cards(home.db, ours, ours.proof())
    for member in RoomMember.present_in(home.db, ours.id):
        outbox.post(home.db, member.id, ROSTER, proof)
    drop_departed(home, ours)


def _add_member(
    db: Database, ours: Membership, key: bytes, us: Member, them: Member, card: bytes
) -> None:
    tokens = roster.tokens(ours.member_key or b"", us, them)
    if peers.count_tokens(db) >= limits.FRIENDS:
        return  # their tokens would no longer fit in one frame
    taken = {
        "all",
        names.key_of(us.name),
        *(m.alias_key for m in RoomMember.present_in(db, ours.id)),
    }
    id = peers.add_member(db, ours.id, key, quote_of(them.fingerprint), card, read_card(card).relay)
    member = RoomMember.get(db, id)
    member.name = names.given(db, them.name, lambda name: names.key_of(name) not in taken)
    member.alias_key = names.key_of(member.name)
    member.save(db)
    endpoint = Endpoint.get(db, id)
    endpoint.state, endpoint.since, endpoint.join_token = Friendship.ACTIVE, time.time(), them.lobby
    endpoint.our_token, endpoint.their_token = tokens
    endpoint.save(db)
    sync_requests.request(db)


def _part_with(home: Home, ours: Membership, member: RoomMember, reason: str) -> None:
    """End a member's endpoint. A goodbye overtakes what is queued, so it carries the roster."""
    endpoint = Endpoint.get(home.db, member.id)
    new_owner = [ours.owner_card] if ours.handovers else []
    endpoint.farewell = wire.encode(RosterUpdate(ours.proof(), new_owner))
    lifecycle.end(home, endpoint, reason, tell_them=True)


def _set_state(db: Database, room_id: int, state: Friendship) -> None:
    room = RoomRecord.get(db, room_id)
    room.state = state
    room.save(db)
