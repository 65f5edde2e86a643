"""Friend requests that come in, and the invite links that let one skip the owner."""

import secrets

from recado import limits
from recado.contacts import lifecycle
from recado.errors import Malformed, RecadoError
from recado.protocol import pasted, wire
from recado.protocol.address import Invitation, link_of
from recado.protocol.batch import Batch, Introduction, Item
from recado.protocol.card import read_card, verify_card
from recado.protocol.frames import digest
from recado.protocol.quote import quote_in, quote_of
from recado.results import FriendRequest, Invite, moment
from recado.store.home import Home
from recado.store.peers import REMOVED, Peer
from recado.store.profile import Profile
from recado.store.record import Record
from recado.store.registry import store
from recado.util.sqlite import Database


class Request(Record):
    table = "requests"

    id: str
    fingerprint: bytes
    card: bytes
    token: bytes
    name: str
    note: str
    heard_at: float
    rejected: bool = False  # kept, because its sender repeats a request until it is accepted
    gateway: str | None = None  # then `card` is empty, and `token` is their code on that wire
    place: str | None = None
    carried: bytes | None = None

    def peer(self, db: Database) -> Peer:
        if not self.gateway:
            return Peer.pin(db, self.card)
        peer = Peer.make(db, self.fingerprint, self.token.decode())
        peer.gateway, peer.place = self.gateway, self.place
        return peer

    def present(self) -> FriendRequest:
        if self.gateway:
            return FriendRequest(self.id, self.name, self.token.decode(), "", "", self.place, False)
        quote, relay = quote_of(self.fingerprint), read_card(self.card).relay
        return FriendRequest(self.id, self.name, quote, self.fingerprint.hex(), self.note, relay)


def remembered(home: Home) -> list[Request]:
    cutoff = home.now() - limits.REQUEST_LIFETIME
    return Request.where(home.db, "heard_at > ? ORDER BY rowid", cutoff)


def pending(home: Home) -> list[Request]:
    return [request for request in remembered(home) if not request.rejected]


def named(home: Home, typed: str) -> Request:
    """By id or by quote, never by the name that a stranger chose."""
    waiting = pending(home)
    id, quote = pasted.hex_id(typed), quote_in(typed)
    found = [r for r in waiting if r.id == id or quote_of(r.fingerprint) == quote]
    if len(found) != 1:
        raise RecadoError(
            "unknown_request",
            f"{pasted.shown(typed)} is not the id of a waiting friend request.",
            f"Waiting now: {', '.join(r.id for r in waiting)}." if waiting else "None is waiting.",
        )
    return found[0]


def admit(home: Home, request: Request, *, verified: bool, name: str | None = None) -> Peer:
    """The owner has consented, so the relay in the request's card may now be contacted."""
    peer = request.peer(home.db)
    if peer.state == REMOVED and not peer.gateway:
        peer.relay = read_card(request.card).relay
    peer.verified |= verified
    if name:
        peer.call(name)
    peer.hear_name(home.db, request.name)
    lifecycle.begin(home, peer, request.token)
    if request.carried:
        item = wire.decode(request.carried, Item, "bad_message")
        home.kinds.on_arrival[item.kind](peer.id, store(home.db, peer.id, (item,)))
    return peer


def hear(home: Home, peer: Peer | None, batch: Batch, intro: Introduction) -> None:
    card = verify_card(intro.card, batch.sender)
    if peer and peer.state == REMOVED and batch.grant == peer.their_token:
        raise Malformed("ended_friendship")
    id, now = secrets.token_hex(4), home.now()
    request = Request(id, batch.sender, intro.card, batch.grant, intro.name, intro.note, now)
    if intro.carried and intro.carried.kind in home.kinds.in_requests:
        request.carried = wire.encode(intro.carried)
    invited = _redeem(home, intro.invite)
    if invited or (peer and peer.state != REMOVED):  # we had said yes already
        admit(home, request, verified=invited)
        return
    home.db.run("DELETE FROM requests WHERE heard_at <= ?", now - limits.REQUEST_LIFETIME)
    if earlier := Request.find(home.db, "fingerprint = ?", batch.sender):
        request.rejected = earlier.rejected and earlier.token == request.token
        # An id stands for what the owner was shown, and another relay is another question.
        if read_card(earlier.card).relay == card.relay:
            request.id = earlier.id
        else:
            home.db.run("DELETE FROM requests WHERE id = ?", earlier.id)
    request.save(home.db)
    if len(pending(home)) > limits.WAITING_REQUESTS:
        raise Malformed("too_many_requests")  # undoes the above; its sender will ask again


def withdraw(home: Home, batch: Batch) -> None:
    sql = "DELETE FROM requests WHERE fingerprint = ? AND token = ? AND NOT rejected RETURNING id"
    if not home.db.run(sql, batch.sender, batch.grant):
        raise Malformed("ended_friendship")


def invite(home: Home, lifetime: float) -> Invite:
    profile = Profile.of(home.db)
    relay = profile.require_relay()
    expires_at = int(home.now() + lifetime)
    invitation = Invitation(profile.identity.fingerprint, secrets.token_bytes(16), expires_at)
    home.db.run("DELETE FROM invites WHERE expires_at < ?", home.now())
    home.db.run("INSERT INTO invites VALUES (?, ?)", digest(invitation.secret), expires_at)
    return Invite(link_of(invitation, relay), moment(expires_at))


def _redeem(home: Home, secret: bytes | None) -> bool:
    sql = "DELETE FROM invites WHERE secret_hash = ? AND expires_at >= ? RETURNING 1"
    return secret is not None and bool(home.db.run(sql, digest(secret), home.now()))
