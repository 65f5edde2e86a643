"""What we do when friends and members tell us about rooms."""

from contextlib import suppress

from recado import limits
from recado.contacts import names
from recado.errors import Malformed
from recado.protocol import roster, wire
from recado.protocol.roster import Member
from recado.rooms import gossip, invitation_mail, membership, passing_on
from recado.rooms.membership import OUTSIDE, Membership, Standing
from recado.rooms.wire import EPOCH, INVITE, JOIN, ROSTER, Epoch, Join, RoomInvitation, RosterUpdate
from recado.store import outbox
from recado.store.arrivals import Arrivals, well_formed
from recado.store.home import Home
from recado.store.peers import Endpoint, RoomRecord
from recado.store.registry import Kind, Registry
from recado.util.sqlite import Database


def register(registry: Registry) -> None:
    registry.add_kinds(
        Kind(INVITE, _on_invitation),
        Kind(JOIN, _on_join),
        Kind(ROSTER, _on_roster, in_rooms=True),
        Kind(EPOCH, _on_epoch, in_rooms=True),
    )
    registry.on_hello.append(_on_hello)
    registry.on_goodbye.append(_on_goodbye)
    registry.on_removal.append(_on_removal)
    registry.on_erasing.append(passing_on.on_erasing)


def _on_invitation(home: Home, peer: int, arrivals: Arrivals) -> None:
    db, friend = home.db, Endpoint.get(home.db, peer)
    for _, item, invitation in well_formed(db, arrivals, RoomInvitation):
        ours = Membership.with_wire_id(db, invitation.room)
        if invitation.withdrawn:
            if ours:
                _on_withdrawal(home, ours, friend)
            continue
        if ours and ours.state == Standing.ACTIVE and ours.owner == friend.fingerprint:
            membership.leave(home, ours, Standing.REMOVED)  # it has overtaken their goodbye
        if (ours is None or ours.state in OUTSIDE) and _has_room_for_invitation(db, friend):
            id = ours.id if ours else _add_room(db, invitation).id
            Membership(id, Standing.INVITED, friend.card, item.body).save(db)
            invitation_mail.add(db, id, RoomRecord.get(db, id).name, peer, invitation)


def _on_withdrawal(home: Home, ours: Membership, friend: Endpoint) -> None:
    if ours.is_ours(home.db):  # they left before they heard that they were in
        membership.drop_departed(home, ours, also=friend.fingerprint)
    elif ours.owner == friend.fingerprint and ours.state in (Standing.INVITED, Standing.JOINING):
        membership.leave(home, ours, Standing.REMOVED)


def _has_room_for_invitation(db: Database, friend: Endpoint) -> bool:
    theirs = [each for each in Membership.never_joined(db) if each.owner == friend.fingerprint]
    waiting = sum(each.state == Standing.INVITED for each in theirs)
    return waiting < limits.ROOM_INVITATIONS and len(theirs) < limits.ROOMS_NEVER_JOINED


def _add_room(db: Database, invitation: RoomInvitation) -> RoomRecord:
    def is_free(name: str) -> bool:
        return RoomRecord.with_name_key(db, names.room_key(name)) is None

    name = names.given(db, invitation.name, is_free, limits.NAME_CHARS)
    return membership.add_room(db, invitation.room, name)


def _on_join(home: Home, peer: int, arrivals: Arrivals) -> None:
    for _, _, join in well_formed(home.db, arrivals, Join):
        if not _let_in(home, Endpoint.get(home.db, peer), join):
            outbox.post(home.db, peer, INVITE, RoomInvitation(join.room, "", withdrawn=True))


def _let_in(home: Home, friend: Endpoint, join: Join) -> bool:
    """Add a friend to the roster, if we invited them, still own the room, and it is not full."""
    db, ours = home.db, Membership.with_wire_id(home.db, join.room)
    earlier = passing_on.kept(db, ours.id, friend.id) if ours else []
    if not (ours and membership.remove_invitees(db, ours.id, friend.id) and ours.is_ours(db)):
        return False
    others = [m for m in ours.current.members if m.fingerprint != friend.fingerprint]
    if len(others) >= limits.MEMBERS:
        return False
    name = membership.name_among(others, join.name)
    members = [*others, Member(friend.fingerprint, name, join.key, join.join_token)]
    membership.publish(home, ours, members, ours.owner, [friend.card])
    outbox.post(db, friend.id, ROSTER, membership.with_all_cards(db, ours, ours.proof()[-1:]))
    passing_on.send(home, ours.id, friend, earlier)
    return True


def _on_roster(home: Home, peer: int, arrivals: Arrivals) -> None:
    sender = Endpoint.get(home.db, peer)
    for _, _, update in well_formed(home.db, arrivals, RosterUpdate):
        with suppress(Malformed):
            if ours := _concerned(home.db, sender, update):
                _take(home, ours, update, peer)


def _take(home: Home, ours: Membership, update: RosterUpdate, source: int) -> None:
    """Take an update, and tell other members if it was news."""
    before = ours.roster
    membership.receive(home, ours, update)
    is_news = ours.roster != before and ours.state == Standing.ACTIVE
    if before and is_news and not ours.is_ours(home.db):  # a new owner has told everyone
        gossip.spread(home.db, ours, roster.read(before), source)


def _on_epoch(home: Home, peer: int, arrivals: Arrivals) -> None:
    db, ours = home.db, _room_of(home.db, peer)
    theirs = [epoch for _, _, epoch in well_formed(db, arrivals, Epoch)]
    if ours is None:
        return
    # The last of each sort says all, so a batch full of them costs us two messages at most.
    for last in {each.known is None: each for each in theirs}.values():
        if last.known is None:
            gossip.on_told(db, ours, peer, last.epoch)
        else:
            gossip.on_asked(db, ours, peer, last.epoch, set(last.known))


def _on_hello(home: Home, peer: int) -> None:
    if ours := _room_of(home.db, peer):
        gossip.greet(home.db, ours, peer)


def _concerned(db: Database, sender: Endpoint, update: RosterUpdate) -> Membership | None:
    """The room that a roster may come for: a member's, or one that its owner is letting us into."""
    if sender.room_id:
        return _room_of(db, sender.id)
    ours = Membership.with_wire_id(db, roster.read(update.rosters[0]).room)
    is_awaited = ours and ours.state == Standing.JOINING and ours.owner == sender.fingerprint
    return ours if is_awaited else None


def _on_goodbye(home: Home, peer: int, farewell: bytes | None) -> None:
    ours = _room_of(home.db, peer)
    if ours is None:
        return
    with suppress(Malformed):
        _take(home, ours, wire.decode(farewell or b"", RosterUpdate, "bad_message"), peer)
    if ours.is_ours(home.db):
        membership.drop_departed(home, ours)


def _on_removal(home: Home, peer: int) -> None:
    """Take a past friend out of our rooms, and drop the invitations between us."""
    db, friend = home.db, Endpoint.get(home.db, peer)
    if friend.room_id:
        return
    membership.remove_invitees(db, None, peer)
    for ours in Membership.all(db):
        if ours.is_ours(db):
            membership.drop_departed(home, ours, also=friend.fingerprint)
        elif (
            ours.state in (Standing.INVITED, Standing.JOINING) and ours.owner == friend.fingerprint
        ):
            membership.leave(home, ours, Standing.LEFT)


def _room_of(db: Database, peer: int) -> Membership | None:
    """The room that this endpoint is a seat of, if we are in it."""
    ours = Membership.find(db, Endpoint.get(db, peer).room_id)
    return ours if ours and ours.state == Standing.ACTIVE else None
