"""Friend requests that come in, and the invite links that let one skip the owner."""

import secrets
import time

from recado import limits
from recado.contacts import lifecycle, names
from recado.errors import Malformed, RecadoError
from recado.protocol import pasted, wire
from recado.protocol.address import Invitation, link_of
from recado.protocol.batch import Batch, Introduction, Item
from recado.protocol.card import read_card, verify_card
from recado.protocol.frames import digest
from recado.protocol.quote import quote_in, quote_of
from recado.results import FriendRequest, Invite, moment
from recado.store import arrivals, peers
from recado.store import requests as stored
from recado.store.home import Home
from recado.store.peers import Endpoint, Friendship
from recado.store.profile import Profile
from recado.store.requests import RequestRow
from recado.util.sqlite import Database


def present(request: RequestRow) -> FriendRequest:
    if request.gateway:
        code = request.token.decode()
        return FriendRequest(request.id, request.name, code, "", "", request.place, encrypted=False)
    return FriendRequest(
        id=request.id,
        name=request.name,
        quote=quote_of(request.fingerprint),
        fingerprint=request.fingerprint.hex(),
        note=request.note,
        relay=read_card(request.card).relay,
    )


def named(db: Database, typed: str) -> RequestRow:
    """A waiting request by its id or its quote, never by the name that a stranger chose."""
    waiting = RequestRow.waiting(db)
    id, quote = pasted.hex_id(typed), quote_in(typed)
    found = [r for r in waiting if r.id == id or quote_of(r.fingerprint) == quote]
    if len(found) != 1:
        raise RecadoError(
            "unknown_request",
            f"{pasted.shown(typed)} is not the id of a waiting friend request.",
            f"Waiting now: {', '.join(r.id for r in waiting)}." if waiting else "None is waiting.",
        )
    return found[0]


def endpoint_of(db: Database, request: RequestRow) -> Endpoint:
    """The endpoint of a request's sender, made if they are new."""
    if not request.gateway:
        return lifecycle.pin_card(db, request.card)
    contact = request.fingerprint, request.token.decode(), request.gateway, request.place or ""
    return Endpoint.get(db, peers.add_gateway_contact(db, *contact))


def admit(home: Home, request: RequestRow, *, verified: bool, name: str | None = None) -> int:
    """Begin the friendship that the owner has consented to, and give the friend's id."""
    db = home.db
    endpoint = endpoint_of(db, request)
    if endpoint.state == Friendship.REMOVED and not endpoint.gateway:
        endpoint.relay = read_card(request.card).relay  # the one that the owner was shown
    if verified:
        lifecycle.mark_verified(db, endpoint.id)
    if name:
        names.rename(db, endpoint.id, name)
    names.adopt_suggestion(db, endpoint.id, request.name)
    lifecycle.begin(home, endpoint, request.token)
    if request.carried:
        item = wire.decode(request.carried, Item, "bad_message")
        new = arrivals.store(db, endpoint.id, [item])
        home.registry.kinds[item.kind].on_arrival(home, endpoint.id, new)
    return endpoint.id


def on_request(home: Home, batch: Batch, introduction: Introduction) -> None:
    """Put a request to the owner, unless they have consented already."""
    db = home.db
    card = verify_card(introduction.card, batch.sender)
    known = Endpoint.of_friend(db, batch.sender)
    if known and known.state == Friendship.REMOVED and batch.grant == known.their_token:
        raise Malformed("ended_friendship")
    request = RequestRow(
        id=secrets.token_hex(4),
        fingerprint=batch.sender,
        card=introduction.card,
        token=batch.grant,
        name=introduction.name,
        note=introduction.note,
        heard_at=time.time(),
    )
    carried_kind = introduction.carried and home.registry.kinds.get(introduction.carried.kind)
    if carried_kind and carried_kind.in_requests:
        request.carried = wire.encode(introduction.carried)
    secret = introduction.invite
    has_link = secret is not None and stored.spend_invite(db, digest(secret))
    if has_link or (known and known.state != Friendship.REMOVED):
        admit(home, request, verified=has_link)
        return
    stored.delete_expired(db)
    if earlier := RequestRow.sent_by(db, batch.sender):
        request.rejected = earlier.rejected and earlier.token == request.token
        # An id stands for what the owner was shown, and another relay is another question.
        if read_card(earlier.card).relay == card.relay:
            request.id = earlier.id
        else:
            stored.delete(db, batch.sender)
    request.save(db)
    if len(RequestRow.waiting(db)) > limits.WAITING_REQUESTS:
        raise Malformed("too_many_requests")  # undoes the above; its sender will ask again


def on_withdrawal(db: Database, batch: Batch) -> None:
    """Drop the request that a stranger's goodbye takes back."""
    request = RequestRow.sent_by(db, batch.sender)
    if request is None or request.token != batch.grant or request.rejected:
        raise Malformed("ended_friendship")
    stored.delete(db, batch.sender)


def make_invite(db: Database, lifetime: float) -> Invite:
    """Make a link. Only its secret's hash is kept, so that a stolen home yields no link."""
    profile = Profile.of(db)
    relay = profile.require_relay()
    expires_at = int(time.time() + lifetime)
    invitation = Invitation(profile.identity.fingerprint, secrets.token_bytes(16), expires_at)
    stored.add_invite(db, digest(invitation.secret), expires_at)
    return Invite(link_of(invitation, relay), moment(expires_at))
