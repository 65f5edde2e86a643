"""Asking someone to be friends, by their quote, their address or their invite link."""

import time
from collections.abc import Callable

from recado import limits
from recado.contacts import lifecycle, names, requests
from recado.contacts.card_lookup import find_card
from recado.errors import RecadoError
from recado.protocol.address import Target, parse_target
from recado.protocol.card import read_card
from recado.store import channels
from recado.store.home import Home
from recado.store.peers import Friendship, Person
from recado.store.profile import Profile
from recado.store.requests import RequestRow
from recado.util.sqlite import Database
from recado.util.text import check_text


async def add(
    home: Home,
    typed: str,
    name: str | None,
    note: str,
    *,
    may_accept: bool,
    pinned: bytes | None = None,
    on_asked: Callable[[int], object] | None = None,
) -> int:
    """Ask, or accept if they have asked us, and give their id.

    Without `may_accept`, a request that awaits the owner, or that they rejected, is an error.
    `pinned` is the fingerprint that they must have. `on_asked` runs in the commit that asks them.
    """
    db, target = home.db, parse_target(typed)
    _check_note(note)
    relay = _relay_of(db, target)
    if not may_accept:  # before their relay is contacted
        for earlier in RequestRow.remembered(db):
            if requests.present(earlier).quote == target.quote:
                raise _owners_decision(earlier)
    card = await find_card(target, relay, pinned)
    fingerprint = read_card(card).fingerprint
    with home.write():
        request = next((r for r in RequestRow.remembered(db) if r.fingerprint == fingerprint), None)
        if request and not may_accept:
            raise _owners_decision(request)
        known = Person.with_fingerprint(db, fingerprint)
        name = None if name is None else names.free_choice(db, name, known)
        if known and known.blocked:
            raise RecadoError(
                "blocked",
                f"{known.name} is blocked.",
                f"The owner can lift that with `recado unblock {known.name}`.",
            )
        endpoint = lifecycle.pin_card(db, card)
        if name:
            names.rename(db, endpoint.id, name)
        # Anyone can write a link for keys that they know, so an agent's verifies no known peer.
        if target.invitation and (may_accept or not known):
            lifecycle.mark_verified(db, endpoint.id)
        if request and not request.rejected:
            endpoint.relay = relay
            names.adopt_suggestion(db, endpoint.id, request.name)
            lifecycle.begin(home, endpoint, request.token)
        elif endpoint.state != Friendship.ACTIVE or _is_shut_out(db, endpoint.id):
            endpoint.relay, endpoint.note = relay, note
            endpoint.invite = target.invitation.secret if target.invitation else None
            lifecycle.ask(home, endpoint)
        if on_asked:
            on_asked(endpoint.id)
    return endpoint.id


def _relay_of(db: Database, target: Target) -> str:
    """The relay to look them up at, once it is clear that there is any point."""
    profile = Profile.of(db)
    ours = profile.require_relay()
    if target.quote == profile.present().quote:
        raise RecadoError(
            "own_quote", "That is your own quote.", "Give it to your friend, or add theirs."
        )
    if target.invitation and target.invitation.expires_at < time.time():
        raise RecadoError("link_expired", "That invite link has expired.", "Ask for a new one.")
    profile.require_tls(target.relay or ours)
    return target.relay or ours


def _check_note(note: str) -> None:
    if len(note) > limits.NOTE_CHARS:
        raise RecadoError(
            "note_too_long",
            f"A note holds {limits.NOTE_CHARS} characters, and this one has {len(note):,}.",
            "Say who you are and why you write. The rest can be a message.",
        )
    check_text(note)


def _is_shut_out(db: Database, peer: int) -> bool:
    problem = channels.problem(db, peer)
    return problem is not None and problem.code == "unknown_token"


def _owners_decision(request: RequestRow) -> RecadoError:
    if request.rejected:
        return RecadoError(
            "request_rejected",
            "The owner rejected a friend request from this identity.",
            "Only the owner can change that, with `recado add`.",
        )
    return RecadoError(
        "request_pending",
        f"They have asked already, and request {request.id} is waiting for the owner.",
        f"Call accept_friend with the request_id {request.id}.",
    )
