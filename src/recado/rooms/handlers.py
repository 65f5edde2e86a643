"""What friends and members tell us about rooms."""

from contextlib import suppress
from functools import partial

from recado import limits
from recado.contacts import names
from recado.errors import Malformed
from recado.protocol import roster, wire
from recado.protocol.roster import Member
from recado.rooms import membership
from recado.rooms.membership import INVITE, JOIN, ROSTER, Invitation, Join, Membership, Update
from recado.store import outbox
from recado.store.home import Home
from recado.store.peers import Peer
from recado.store.registry import Arrivals, well_formed


def register(home: Home) -> None:
    kinds = home.kinds
    for kind, hear in {INVITE: _invitation, JOIN: _join, ROSTER: _roster}.items():
        kinds.on_arrival[kind] = partial(hear, home)
    kinds.in_rooms.add(ROSTER)
    kinds.on_goodbye.append(partial(_goodbye, home))
    kinds.on_removal.append(partial(_friend_removed, home))


def _invitation(home: Home, peer: int, arrivals: Arrivals) -> None:
    db, friend = home.db, Peer.get(home.db, peer)
    for _, item, invitation in well_formed(db, arrivals, Invitation):
        ours = Membership.of_room(db, invitation.room)
        is_owners = ours is not None and ours.owner == friend.identity
        if ours and is_owners and ours.state == "active" and not invitation.withdrawn:
            membership.quit(home, ours, "removed")  # it has overtaken the goodbye
        if ours and ours.is_ours(db):
            if invitation.withdrawn:  # they left before they heard that they were in
                membership.drop_the_gone(home, ours, also=friend.identity)
        elif ours and is_owners and ours.state in ("invited", "joining"):
            if invitation.withdrawn:
                membership.quit(home, ours, "removed")
        elif not invitation.withdrawn and (ours is None or ours.state in ("left", "removed")):
            waiting = Membership.where(db, "state = 'invited'")
            if sum(each.owner == friend.identity for each in waiting) < limits.ROOM_INVITATIONS:
                id = ours.id if ours else _new_hall(home, invitation).id
                Membership(id, "invited", friend.card, item.body).save(db)


def _new_hall(home: Home, invitation: Invitation) -> Peer:
    def is_free(name: str) -> bool:
        return Peer.find(home.db, "name_key = ?", names.room_key(name)) is None

    name = names.nearest(invitation.name, is_free, limits.NAME_CHARS)
    return membership.make_hall(home.db, invitation.room, name)


def _join(home: Home, peer: int, arrivals: Arrivals) -> None:
    db, friend = home.db, Peer.get(home.db, peer)
    for _, _, join in well_formed(db, arrivals, Join):
        ours = Membership.of_room(db, join.room)
        invited = "DELETE FROM guests WHERE room = ? AND peer = ? RETURNING 1"
        if ours and db.run(invited, ours.id, peer) and ours.is_ours(db):
            others = [m for m in ours.current.members if m.fingerprint != friend.identity]
            if len(others) < limits.MEMBERS:
                name = membership.name_among(others, join.name)
                members = [*others, Member(friend.identity, name, join.key, join.lobby)]
                membership.publish(home, ours, members, ours.owner, [friend.card])
                outbox.post(home, peer, ROSTER, membership.whole(db, ours, ours.proof()[-1:]))
                continue
        outbox.post(home, peer, INVITE, Invitation(join.room, "", withdrawn=True))


def _roster(home: Home, peer: int, arrivals: Arrivals) -> None:
    """From a member; or from the friend who invited us, when it lets us in."""
    db, sender = home.db, Peer.get(home.db, peer)
    for _, _, update in well_formed(db, arrivals, Update):
        with suppress(Malformed):
            if sender.hall:
                ours = Membership.find(db, "id = ? AND state = 'active'", sender.hall)
            else:
                ours = Membership.of_room(db, roster.read(update.rosters[0]).room)
                ours = (
                    ours
                    if ours and (ours.state, ours.owner) == ("joining", sender.identity)
                    else None
                )
            if ours:
                membership.receive(home, ours, update)


def _goodbye(home: Home, peer: int, farewell: bytes | None) -> None:
    hall = Peer.get(home.db, peer).hall
    if ours := Membership.find(home.db, "id = ? AND state = 'active'", hall):
        with suppress(Malformed):
            membership.receive(home, ours, wire.decode(farewell or b"", Update, "bad_message"))
        if ours.is_ours(home.db):
            membership.drop_the_gone(home, ours)


def _friend_removed(home: Home, peer: int) -> None:
    db, friend = home.db, Peer.get(home.db, peer)
    if friend.hall:
        return
    db.run("DELETE FROM guests WHERE peer = ?", peer)
    for ours in Membership.where(db, "state NOT IN ('left', 'removed')"):
        if ours.is_ours(db):
            membership.drop_the_gone(home, ours, also=friend.identity)
        elif ours.state != "active" and ours.owner == friend.identity:
            membership.quit(home, ours, "left")
