"""The operations on rooms."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager

from msgspec.structs import replace

from recado import limits
from recado.contacts import names, own_card, resolve
from recado.errors import RecadoError, listed, quoted
from recado.messages import text
from recado.policy.roles import Role
from recado.protocol import pasted, wire
from recado.protocol.address import address_of
from recado.protocol.card import NOSTR, read_card
from recado.protocol.quote import quote_in, quote_of
from recado.results import Room
from recado.rooms import invitation_mail, membership, passing_on
from recado.rooms.membership import OUTSIDE, Membership, Standing
from recado.rooms.wire import INVITE, JOIN, Join, RoomInvitation
from recado.store import conversations, outbox, retirements
from recado.store.home import Home
from recado.store.peers import Endpoint, Friendship, Person, RoomMember, RoomRecord
from recado.store.profile import Profile
from recado.util.sqlite import Database
from recado.util.text import check_text


class Rooms:
    """`node.rooms`. A room is named with or without its #, in any letter case."""

    def __init__(self, home: Home, role: Role) -> None:
        self._home = home
        self._db = home.db
        self._role = role

    async def create(self, name: str) -> Room:
        """Make a room that we own."""
        db, name = self._db, names.chosen(name, "#")
        with self._home.write():
            retirements.require_in_use(db)
            if RoomRecord.with_name_key(db, names.room_key(name)):
                message = f"A room, present or past, is already called {name}."
                raise RecadoError("name_taken", message, "Choose another name.")
            room = membership.add_room(db, secrets.token_bytes(16), name)
            ours = Membership(room.id, Standing.ACTIVE, Profile.of(db).identity.signed_card)
            us = membership.new_entry(db, ours, Friendship.ACTIVE)
            us.name = membership.name_among([], us.name)
            membership.publish(self._home, ours, [us], us.fingerprint, [])
        return self._present(ours)

    async def invite(self, room: str, friend: str, *, history: int = 0) -> Room:
        """Invite a friend. They are in once their owner joins, and this identity next connects.

        They then get the last `history` messages with their files, and the members are told so.
        """
        db, earlier = self._db, []
        if not 0 <= history <= limits.ROOM_HISTORY:
            message = f"From 0 to {limits.ROOM_HISTORY} messages can be passed on."
            raise RecadoError("bad_limit", message, "Choose a number in between.")
        if history:
            with self._owning(room) as ours:
                guest = resolve.keyed_friend(db, friend)  # before any file is fetched
            earlier = await passing_on.prepare(self._home, self._role, ours.id, history)
            await passing_on.check_files(self._home, self._role, guest.id, earlier)
        with self._owning(room) as ours:
            invitee, members = resolve.keyed_friend(db, friend), ours.current.members
            self._role.check_send(invitee.id)
            if all(member.fingerprint != invitee.fingerprint for member in members):
                if len(members) >= limits.MEMBERS:
                    message = f"A room holds {limits.MEMBERS} members."
                    raise RecadoError("room_full", message, "Remove one first.")
                _require_all_can_write(db, ours, invitee)
                record = RoomRecord.get(db, ours.id)
                invitation = RoomInvitation(
                    record.wire_id,
                    record.name[1:],
                    [m.name for m in members],
                    topic=ours.current.topic,
                )
                passed_on = [text.decode(item.body).text for item in earlier]
                words = "\n".join([invitation.name, invitation.topic, *passed_on])
                self._role.check_words(invitee.id, words)
                membership.add_invitee(db, ours.id, invitee.id)
                passing_on.keep(db, ours.id, invitee.id, earlier)
                outbox.post(db, invitee.id, INVITE, invitation)
        return self._present(ours)

    async def set_topic(self, room: str, topic: str) -> Room:
        """Say in a line what a room of ours is for. Empty text clears that."""
        check_text(topic)
        if len(line := " ".join(topic.split())) > limits.TOPIC_CHARS:
            message = (
                f"A topic holds {limits.TOPIC_CHARS} characters, and this one has {len(line):,}."
            )
            raise RecadoError("topic_too_long", message, "The rest can be a message.")
        with self._owning(room) as ours:
            self._role.check_send(ours.id)
            self._role.check_words(ours.id, line)
            membership.publish(self._home, ours, ours.current.members, ours.owner, [], line)
        return self._present(ours)

    async def join(self, room: str) -> Room:
        """Accept an invitation. All members, present and future, can then write to us there."""
        db = self._db
        with self._home.write():
            ours = self._named(room)
            if ours.state in OUTSIDE:
                message = f"You have no invitation to {quoted(room)}."
                raise RecadoError("not_invited", message, "Ask its owner for one.")
            if ours.state == Standing.INVITED:
                ours.state = Standing.JOINING
                invitation_mail.withdraw(db, ours.id)
                us = membership.new_entry(db, ours, Friendship.INVITED)
                ours.save(db)
                join = Join(RoomRecord.get(db, ours.id).wire_id, us.name, us.key, us.lobby)
                outbox.post(db, _inviter(db, ours).id, JOIN, join)
        return self._present(ours)

    async def leave(self, room: str) -> Room:
        """Leave a room, or turn down its invitation. The history stays."""
        db = self._db
        with self._home.write():
            ours = self._named(room)
            if ours.is_ours(db) and RoomMember.present_in(db, ours.id):
                raise RecadoError(
                    "owns_room",
                    "You own this room, and it has other members.",
                    "Hand it over to one of them first, or remove them.",
                )
            if ours.state == Standing.JOINING:
                outbox.post(db, _inviter(db, ours).id, INVITE, _withdrawal(db, ours))
            if ours.state != Standing.REMOVED:
                membership.leave(self._home, ours, Standing.LEFT)
        return self._present(ours)

    async def remove(self, room: str, member: str) -> Room:
        """Take a member out of a room of ours, or withdraw their invitation."""
        db = self._db
        with self._owning(room) as ours:
            members = {names.key_of(name) for name in _members(db, ours)}
            for key in names.keys_for(member):
                invitee = Person.with_name_key(db, key)
                if invitee and self._withdraw_invitations(ours, invitee.id):
                    return self._present(ours)
                if key in members:  # and so not an invitee whose name is a barer reading
                    break
            leaving = _member(db, ours, member)[1]
            membership.drop_departed(self._home, ours, also=leaving.fingerprint)
        return self._present(ours)

    async def hand_over(self, room: str, member: str) -> Room:
        """Make another member the owner, who then decides who is in the room."""
        with self._owning(room) as ours:
            heir = _member(self._db, ours, member)[1]
            self._withdraw_invitations(ours, None)
            membership.publish(self._home, ours, ours.current.members, heir.fingerprint, [])
        return self._present(ours)

    async def get(self, room: str) -> Room:
        """Give one room or invitation."""
        with self._db.snapshot():
            return self._present(self._named(room))

    async def all(self) -> list[Room]:
        """List our rooms and invitations, oldest first."""
        with self._db.snapshot():
            return [self._present(each) for each in Membership.all(self._db) if self._sees(each)]

    def _present(self, ours: Membership) -> Room:
        """A topic is its owner's words, and is held with their mail."""
        shown, members = present(self._db, ours), RoomMember.ever_in(self._db, ours.id)
        is_heard = all(
            self._role.may_hear(each.id) for each in members if each.fingerprint == ours.owner
        )
        return shown if is_heard else replace(shown, topic="")

    def _sees(self, ours: Membership) -> bool:
        """Until the owner joins, a room is its inviter's words, and is held with their mail."""
        has_joined = ours.roster is not None or ours.state == Standing.JOINING
        return has_joined or self._role.may_hear(_inviter(self._db, ours).id)

    def _named(self, room: str) -> Membership:
        ours = Membership.get(self._db, resolve.room(self._db, room).id)
        if not self._sees(ours):
            raise resolve.unknown_room(self._db, room)
        return ours

    @contextmanager
    def _owning(self, room: str) -> Iterator[Membership]:
        """A transaction on a room that we own."""
        with self._home.write():
            ours = self._named(room)
            if not ours.is_ours(self._db):
                shown = present(self._db, ours)
                message = f"Only the owner of #{shown.name} can do that."
                has_left = ours.state == Standing.ACTIVE and shown.owner not in shown.members
                hint = "Its owner has left, so make a new room." if has_left else None
                raise RecadoError("not_the_owner", message, hint or f"Ask {shown.owner}.")
            yield ours

    def _withdraw_invitations(self, ours: Membership, friend: int | None) -> bool:
        """Withdraw one friend's invitation, or all. False if there was none."""
        invitees = membership.remove_invitees(self._db, ours.id, friend)
        for invitee in invitees:
            outbox.post(self._db, invitee, INVITE, _withdrawal(self._db, ours))
        return bool(invitees)


def count_held_invitations(db: Database, role: Role) -> int:
    """Those that wait for the owner's review, and not those of a friend of another project."""
    inviters = [
        _inviter(db, each).id for each in Membership.all(db) if each.state == Standing.INVITED
    ]
    return sum(not role.may_hear(peer) and peer not in role.barred() for peer in inviters)


def member_named(db: Database, room: str, typed: str) -> tuple[str, str]:
    """The name and the quote of the member whom typed text means, for the owner to confirm."""
    name, member = _member(db, Membership.get(db, resolve.room(db, room).id), typed)
    return name, member.quote


def present(db: Database, ours: Membership) -> Room:
    name, state = RoomRecord.get(db, ours.id).name[1:], str(ours.state)
    if ours.roster is None:
        invitation = wire.decode(ours.invitation or b"", RoomInvitation, "bad_message")
        members = [names.tidied(member) for member in invitation.members]
        return Room(
            name, _inviter(db, ours).name, members, state, fingerprints={}, topic=invitation.topic
        )
    me = Profile.of(db).identity.fingerprint
    others = {member.fingerprint: shown for shown, member in _members(db, ours).items()}
    everyone = {
        member.fingerprint: others.get(member.fingerprint) or names.tidied(member.name)
        for member in ours.current.members
    }
    if everyone.get(me) in others.values():
        everyone[me] += f"~{me[:2].hex()}"
    fingerprints = {
        shown: fingerprint.hex()
        for fingerprint, shown in everyone.items()
        if fingerprint in others or (fingerprint == me and ours.state == Standing.ACTIVE)
    }
    cards = {member.fingerprint: member.card for member in RoomMember.present_in(db, ours.id)}
    cards[me] = Profile.of(db).identity.signed_card
    addresses = {
        everyone[each]: _address_on(cards[each])
        for each in everyone
        if everyone[each] in fingerprints and each in cards
    }
    return Room(
        name,
        everyone[ours.owner],
        list(fingerprints),
        state,
        fingerprints,
        addresses,
        ours.current.topic,
    )


def _address_on(signed_card: bytes) -> str:
    card = read_card(signed_card)
    return address_of(quote_of(card.fingerprint), card.relay, card.nostr_relays)


def _require_all_can_write(db: Database, ours: Membership, invitee: Person) -> None:
    """Refuse to bring together a mailbox on Nostr and a release that cannot write to one."""
    cards = {name: read_card(member.card) for name, member in _members(db, ours).items()}
    cards[invitee.name] = read_card(Endpoint.get(db, invitee.id).card)
    behind = [name for name, card in cards.items() if NOSTR not in card.caps]
    if behind and (Profile.of(db).nostr or any(card.nostr for card in cards.values())):
        raise own_card.needs_upgrade(behind)


def _members(db: Database, ours: Membership) -> dict[str, RoomMember]:
    """The other members, by the names that we show for them."""
    shown = {speaker.id: speaker.name for speaker in conversations.speakers_in(db, ours.id)}
    return {shown[member.id]: member for member in RoomMember.present_in(db, ours.id)}


def _member(db: Database, ours: Membership, typed: str) -> tuple[str, RoomMember]:
    members = _members(db, ours)
    by_key = {names.key_of(name): name for name in members}
    for key in names.keys_for(typed):
        if key in by_key:
            return by_key[key], members[by_key[key]]
    quote = quote_in(typed)
    found = [name for name, member in members.items() if member.quote == quote]
    if quote and len(found) == 1:
        resolve.require_one_meaning(
            typed, quote, lambda word: by_key.get(word) not in (None, *found)
        )
        return found[0], members[found[0]]
    known = listed(members) or "none"
    message = f"No other member is called {pasted.shown(typed)}. They are: {known}."
    raise RecadoError("unknown_member", message, "Use one of those names.")


def _inviter(db: Database, ours: Membership) -> Person:
    """The friend who owns a room that we are not yet in."""
    inviter = Person.with_fingerprint(db, ours.owner)
    assert inviter, "only friends invite, and their rows are never deleted"
    return inviter


def _withdrawal(db: Database, ours: Membership) -> RoomInvitation:
    return RoomInvitation(RoomRecord.get(db, ours.id).wire_id, "", withdrawn=True)
