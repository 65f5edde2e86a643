"""What an owner does about rooms."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager

from recado import limits
from recado.contacts import names
from recado.errors import RecadoError, listed, quoted
from recado.protocol import pasted, wire
from recado.protocol.quote import quote_in
from recado.results import Room
from recado.rooms import handlers, membership
from recado.rooms.membership import INVITE, JOIN, Invitation, Join, Membership
from recado.store import outbox
from recado.store.home import Home
from recado.store.peers import ACTIVE, INVITED, Peer
from recado.store.profile import Profile


class Rooms:
    """A room is named with or without its #, in any letter case."""

    def __init__(self, home: Home) -> None:
        self._home = home
        self._db = home.db
        handlers.register(home)

    async def create(self, name: str) -> Room:
        name = names.chosen(name, "#")
        with self._home.write():
            if Peer.find(self._db, "name_key = ?", names.room_key(name)):
                message = f"A room, present or past, is already called {name}."
                raise RecadoError("name_taken", message, "Choose another name.")
            hall = membership.make_hall(self._db, secrets.token_bytes(16), name)
            ours = Membership(hall.id, "active", Profile.of(self._db).identity.signed_card)
            us = membership.take_seat(self._home, ours, ACTIVE)
            us.name = membership.name_among([], us.name)
            membership.publish(self._home, ours, [us], us.fingerprint, [])
        return self._present(ours)

    async def invite(self, room: str, friend: str) -> Room:
        """They become a member once their owner joins, and this identity next connects."""
        with self._owning(room) as ours:
            guest, members = Peer.keyed_friend(self._db, friend), ours.current.members
            if all(member.fingerprint != guest.identity for member in members):
                if len(members) >= limits.MEMBERS:
                    message = f"A room holds {limits.MEMBERS} members."
                    raise RecadoError("room_full", message, "Remove one first.")
                hall = Peer.get(self._db, ours.id)
                invitation = Invitation(hall.fingerprint, hall.name[1:], [m.name for m in members])
                self._db.run("INSERT OR IGNORE INTO guests VALUES (?, ?)", ours.id, guest.id)
                outbox.post(self._home, guest.id, INVITE, invitation)
        return self._present(ours)

    async def join(self, room: str) -> Room:
        """Its members, present and future, can then write to us there, and learn our relay."""
        with self._home.write():
            ours = self._named(room)
            if ours.state in ("left", "removed"):
                message = f"You have no invitation to {quoted(room)}."
                raise RecadoError("not_invited", message, "Ask its owner for one.")
            if ours.state == "invited":
                ours.state, us = "joining", membership.take_seat(self._home, ours, INVITED)
                ours.save(self._db)
                join = Join(Peer.get(self._db, ours.id).fingerprint, us.name, us.key, us.lobby)
                outbox.post(self._home, self._inviter(ours).id, JOIN, join)
        return self._present(ours)

    async def leave(self, room: str) -> Room:
        """It also turns down an invitation. The history stays."""
        with self._home.write():
            ours = self._named(room)
            if ours.is_ours(self._db) and Peer.seats_in(self._db, ours.id):
                raise RecadoError(
                    "owns_room",
                    "You own this room, and it has other members.",
                    "Hand it over to one of them first, or remove them.",
                )
            if ours.state == "joining":
                never_mind = Invitation(Peer.get(self._db, ours.id).fingerprint, "", withdrawn=True)
                outbox.post(self._home, self._inviter(ours).id, INVITE, never_mind)
            if ours.state != "removed":
                membership.quit(self._home, ours, "left")
        return self._present(ours)

    async def remove(self, room: str, member: str) -> Room:
        """It also withdraws an invitation."""
        with self._owning(room) as ours:
            seated = {names.key_of(name) for name in self._seats(ours)}
            for key in names.keys_for(member):
                if self._withdraw(ours, key):
                    return self._present(ours)
                if key in seated:  # and so not a guest whose name is a barer reading
                    break
            membership.drop_the_gone(self._home, ours, also=self._seat(ours, member).identity)
        return self._present(ours)

    async def hand_over(self, room: str, member: str) -> Room:
        with self._owning(room) as ours:
            heir = self._seat(ours, member).identity
            self._withdraw(ours, None)
            membership.publish(self._home, ours, ours.current.members, heir, [])
        return self._present(ours)

    async def get(self, room: str) -> Room:
        return self._present(self._named(room))

    async def all(self) -> list[Room]:
        return list(map(self._present, Membership.where(self._db, "1 ORDER BY id")))

    def _named(self, room: str) -> Membership:
        return Membership.get(self._db, Peer.room(self._db, room).id)

    @contextmanager
    def _owning(self, room: str) -> Iterator[Membership]:
        with self._home.write():
            if not (ours := self._named(room)).is_ours(self._db):
                shown = self._present(ours)
                message = f"Only the owner of #{shown.name} can do that."
                has_left = ours.state == "active" and shown.owner not in shown.members
                hint = "Its owner has left, so make a new room." if has_left else None
                raise RecadoError("not_the_owner", message, hint or f"Ask {shown.owner}.")
            yield ours

    def _withdraw(self, ours: Membership, name_key: str | None) -> bool:
        guests = self._db.run(
            """DELETE FROM guests WHERE room = ?
               AND peer IN (SELECT id FROM peers WHERE name_key = coalesce(?, name_key))
               RETURNING peer""",
            *(ours.id, name_key),
        )
        withdrawal = Invitation(Peer.get(self._db, ours.id).fingerprint, "", withdrawn=True)
        for (guest,) in guests:
            outbox.post(self._home, guest, INVITE, withdrawal)
        return bool(guests)

    def _seats(self, ours: Membership) -> dict[str, Peer]:
        shown = dict(self._db.run("SELECT id, name FROM speakers WHERE talk = ?", ours.id))
        return {shown[seat.id]: seat for seat in Peer.seats_in(self._db, ours.id)}

    def _seat(self, ours: Membership, typed: str) -> Peer:
        seats = self._seats(ours)
        by_name = {names.key_of(name): seat for name, seat in seats.items()}
        for key in names.keys_for(typed):
            if key in by_name:
                return by_name[key]
        quote = quote_in(typed)
        if len(found := [seat for seat in seats.values() if seat.quote == quote]) == 1:
            return found[0]
        known = listed(seats) or "none"
        message = f"No other member is called {pasted.shown(typed)}. They are: {known}."
        raise RecadoError("unknown_member", message, "Use one of those names.")

    def _inviter(self, ours: Membership) -> Peer:
        return Peer.where(self._db, "fingerprint = ?", ours.owner)[0]

    def _present(self, ours: Membership) -> Room:
        name, me = Peer.get(self._db, ours.id).name[1:], Profile.of(self._db).identity.fingerprint
        if ours.roster is None:
            invitation = wire.decode(ours.invitation or b"", Invitation, "bad_message")
            members = [names.nearest(member, bool) for member in invitation.members]
            return Room(name, self._inviter(ours).name, members, ours.state, {})
        seated = {seat.identity: shown for shown, seat in self._seats(ours).items()}
        everyone = {
            member.fingerprint: seated.get(member.fingerprint) or names.nearest(member.name, bool)
            for member in ours.current.members
        }
        if everyone.get(me) in seated.values():
            everyone[me] += f"~{me[:2].hex()}"
        present = {
            shown: fingerprint.hex()
            for fingerprint, shown in everyone.items()
            if fingerprint in seated or (fingerprint == me and ours.state == "active")
        }
        return Room(name, everyone[ours.owner], list(present), ours.state, present)
