"""Friend requests that come in. One that brings an invite link skips the owner."""

import secrets
import time

from recado import limits
from recado.contacts import grants, lifecycle, links, local_relays, names, own_card
from recado.errors import Malformed, RecadoError
from recado.protocol import pasted, wire
from recado.protocol.batch import Batch, Introduction, Item
from recado.protocol.card import Card, read_card, verify_card
from recado.protocol.frames import digest
from recado.protocol.quote import quote_in, quote_of
from recado.results import FriendRequest
from recado.store import arrivals, nostr, peers, retirements
from recado.store import requests as stored
from recado.store.home import Home
from recado.store.peers import Endpoint, Friendship
from recado.store.profile import Profile
from recado.store.requests import RequestRow
from recado.transport.nostr import candidates
from recado.util.sqlite import Database


def present(request: RequestRow) -> FriendRequest:
    if request.gateway:
        code = request.token.decode()
        return FriendRequest(request.id, request.name, code, "", "", request.place, encrypted=False)
    card = read_card(request.card)
    return FriendRequest(
        id=request.id,
        name=request.name,
        quote=quote_of(request.fingerprint),
        fingerprint=request.fingerprint.hex(),
        note=request.note,
        relay=card.relay,
        nostr=card.nostr_relays,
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


def admit(
    home: Home,
    request: RequestRow,
    *,
    verified: bool,
    name: str | None = None,
    was_shown: bool = False,
) -> int:
    """Begin the friendship that the owner has consented to, and give the friend's id.

    `was_shown` says that the owner saw this very request, and so the name in it.
    """
    db = home.db
    endpoint = endpoint_of(db, request)
    if endpoint.state == Friendship.REMOVED and not endpoint.gateway:
        endpoint.relay = read_card(request.card).relay  # the one that the owner was shown
    if verified:
        lifecycle.mark_verified(db, endpoint.id)
    if name:
        names.rename(db, endpoint.id, name, is_approved=was_shown)
    names.adopt_suggestion(db, endpoint.id, request.name, is_approved=was_shown)
    lifecycle.begin(home, endpoint, request.token)
    if request.carried:
        item = wire.decode(request.carried, Item, "bad_message")
        new = arrivals.store(db, endpoint.id, [item])
        home.registry.kinds[item.kind].on_arrival(home, endpoint.id, new)
    return endpoint.id


def on_request(home: Home, batch: Batch, introduction: Introduction) -> int | None:
    """Put a request to the owner or, if they have consented already, give the friend's id."""
    db = home.db
    card = verify_card(introduction.card, batch.sender)
    retirements.require_in_use(db)
    lifecycle.require_sound_serial(card)
    known = Endpoint.of_friend(db, batch.sender)
    if known and grants.has_ended(db, known, batch.grant):
        raise Malformed("ended_friendship")
    if nostr.has_seen(db, _withdrawal_of(batch)):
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
    # A link is not spent on someone whom the owner's settings would not let us answer.
    has_link = (
        secret is not None and _may_answer(db, card) and links.spend(db, secret, batch.sender)
    )
    is_friend = known and known.state == Friendship.ACTIVE and known.their_token == batch.grant
    if is_friend and not has_link and (batch.items or batch.after):
        return endpoint_of(db, request).id  # more mail, written before our acceptance came
    if has_link or (known and known.state != Friendship.REMOVED):
        return admit(home, request, verified=has_link)
    stored.delete_expired(db)
    if earlier := RequestRow.sent_by(db, batch.sender):
        request.rejected = earlier.rejected and earlier.token == request.token
        # An id stands for what the owner was shown: another relay or name is another question.
        if (read_card(earlier.card).mailbox, earlier.name) == (card.mailbox, request.name):
            request.id = earlier.id
        else:
            stored.delete(db, batch.sender)
    request.save(db)
    if len(RequestRow.waiting(db)) > limits.WAITING_REQUESTS:
        raise Malformed("too_many_requests")  # undoes the above; its sender will ask again
    return None


def on_withdrawal(db: Database, batch: Batch) -> None:
    """Drop the request that a stranger's goodbye takes back."""
    request = RequestRow.sent_by(db, batch.sender)
    is_waiting = request is not None and request.token == batch.grant and not request.rejected
    if Profile.of(db).nostr:  # where it may come before that request, or before a repeat of it
        nostr.mark_seen(db, [_withdrawal_of(batch)])
    elif not is_waiting:
        raise Malformed("ended_friendship")
    if is_waiting:
        stored.delete(db, batch.sender)


def require_reachable(db: Database, card: Card) -> None:
    """Refuse a friend whom the owner's settings, or their release, would cut off."""
    own_card.require_able_to_answer(db, card)
    if card.relay:
        Profile.of(db).require_tls(card.relay)
    elif card.nostr:
        candidates.require_allowed()
        Profile.of(db).contactable(card.nostr.relays)


def _may_answer(db: Database, card: Card) -> bool:
    try:
        if card.nostr:
            require_reachable(db, card)
        local_relays.allowed(db, card.relays)
    except RecadoError:
        return False
    return True


def _withdrawal_of(batch: Batch) -> bytes:
    return digest(b"withdrawn" + batch.sender + batch.grant)
