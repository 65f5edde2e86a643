"""Asking someone to be friends, by their quote, their address or their invite link."""

import time
from collections.abc import Callable
from typing import NamedTuple

from msgspec.structs import replace

from recado import limits
from recado.contacts import lifecycle, links, local_relays, names, own_card, requests
from recado.contacts.card_lookup import find_card
from recado.errors import RecadoError
from recado.protocol.address import Invitation, Target, parse_target
from recado.protocol.card import read_card
from recado.protocol.link_marks import LinkState
from recado.store import channels, retirements
from recado.store.home import Home
from recado.store.peers import Endpoint, Friendship, Person
from recado.store.profile import Profile, ca_of
from recado.store.requests import RequestRow
from recado.transport.nostr import candidates
from recado.transport.relay import Relays
from recado.util.sqlite import Database
from recado.util.text import check_text

_LONG_SILENCE = 8  # unanswered resends, which take over half an hour


class Found(NamedTuple):
    """Whom a target stands for."""

    card: bytes
    link: LinkState  # OPEN if it is no link


async def add(
    home: Home,
    typed: str,
    name: str | None,
    note: str,
    *,
    may_accept: bool,
    may_use_nostr: bool = False,
    by_link_alone: bool = False,
    pinned: bytes | None = None,
    on_asked: Callable[[int], object] | None = None,
) -> int:
    """Ask, or accept if they have asked us, and give their id.

    Without `may_accept`, a request that awaits the owner, or that they rejected, is an error,
    and so is a relay that `local_relays` does not allow.
    Without `may_use_nostr`, so is a mailbox on Nostr that `needs_consent`.
    A used-up link makes an ordinary request, but is an error on Nostr or with `by_link_alone`.
    `pinned` is the fingerprint that they must have. `on_asked` runs in the commit that asks them.
    """
    db, profile = home.db, Profile.of(home.db)
    target, us = parse_target(typed), profile.identity.fingerprint
    retirements.require_in_use(db)
    _check_note(note)
    if needs_consent(profile, target) and not may_use_nostr:
        raise _needs_owner()
    named_on_nostr, target = target.nostr or (), _placed(profile, target)
    named = (target.relay,) if target.relay else named_on_nostr
    if not may_accept:  # before their relay is contacted
        for url in named:
            local_relays.require_allowed(db, url)
        for earlier in RequestRow.remembered(db):
            if requests.present(earlier).quote == target.quote:
                raise _owners_decision(earlier)
    async with Relays(ca_of(db)) as relays:
        found = await look_up(relays, target, us, pinned)
        if read_card(found.card).nostr and not (may_use_nostr or profile.nostr):
            raise _needs_owner()
        with home.write():
            if may_accept:
                local_relays.agree(db, named)
            was = Endpoint.of_friend(db, read_card(found.card).fingerprint)
            endpoint = _befriend(home, target, found, name, note, may_accept)
            has_asked = endpoint.invite and (was is None or was.our_token != endpoint.our_token)
            if has_asked and found.link is not LinkState.OPEN and (by_link_alone or target.nostr):
                raise links.closed(found.link)
            if on_asked:
                on_asked(endpoint.id)
        if target.nostr and target.invitation and endpoint.invite and found.link is LinkState.OPEN:
            await links.claim(relays, target.nostr, target.invitation, us)
    return endpoint.id


def needs_consent(profile: Profile, target: Target) -> bool:
    """Whether looking them up would contact a Nostr relay that the owner has not chosen to use."""
    if target.nostr is None:
        return False
    candidates.require_allowed()
    chosen = profile.nostr_relays_to_ask(None) if profile.nostr else ()
    return not set(target.nostr or candidates.candidates()) <= set(chosen)


async def look_up(
    relays: Relays, target: Target, us: bytes | None, pinned: bytes | None = None
) -> Found:
    """Fetch the card of a target that says where it is, and see whether its link is used up."""
    link, claims = target.invitation, None
    if link and link.expires_at < time.time():
        raise RecadoError("link_expired", "That invite link has expired.", "Ask for a new one.")
    if link and target.nostr:
        claims = relays.nostr.start(links.claims(relays, target.nostr, link))
    card = await find_card(relays, target, pinned)
    state = links.state_of(read_card(card).closed_links, link, us) if link else LinkState.OPEN
    if link and claims and state is LinkState.OPEN:
        state = links.state_of(await claims, link, us)
    return Found(card, state)


def _befriend(
    home: Home, target: Target, found: Found, name: str | None, note: str, may_accept: bool
) -> Endpoint:
    db, card, link = home.db, read_card(found.card), target.invitation
    request = next(
        (r for r in RequestRow.remembered(db) if r.fingerprint == card.fingerprint), None
    )
    if request and not may_accept:
        raise _owners_decision(request)
    retirements.require_not_retired(db, card.fingerprint)
    known = Person.with_fingerprint(db, card.fingerprint)
    name = None if name is None else names.free_choice(db, name, known)
    if name and not may_accept:
        names.require_not_owners(db, name)
    if known and known.blocked:
        raise RecadoError(
            "blocked",
            f"{known.name} is blocked.",
            f"The owner can lift that with `recado unblock {known.name}`.",
        )
    own_card.require_able_to_answer(db, card)
    endpoint = lifecycle.pin_card(db, found.card)
    relay = target.relay or read_card(endpoint.card).relay
    if name:
        names.rename(db, endpoint.id, name, is_approved=may_accept)
    elif link and link.name:
        names.adopt_suggestion(db, endpoint.id, link.name)
    # Anyone can write a link for keys that they know, so an agent's verifies no known peer.
    if link and (may_accept or not known):
        lifecycle.mark_verified(db, endpoint.id)
    is_waiting = endpoint.state == Friendship.INVITED and found.link is LinkState.OURS
    is_friend = endpoint.state == Friendship.ACTIVE and (
        found.link is LinkState.OURS or not _is_shut_out(db, endpoint, link, may_accept)
    )
    if request and not request.rejected:
        endpoint.relay = relay
        names.adopt_suggestion(db, endpoint.id, request.name)
        lifecycle.begin(home, endpoint, request.token)
    elif not (is_waiting or is_friend):
        endpoint.relay, endpoint.note = relay, note
        endpoint.invite = link.secret if link else None
        lifecycle.ask(home, endpoint)
    return endpoint


def _placed(profile: Profile, target: Target) -> Target:
    """The target with the relays to look them up at, once it is clear that there is any point."""
    profile.require_mailbox()
    if target.quote == profile.present().quote:
        raise RecadoError(
            "own_quote", "That is your own quote.", "Give it to your friend, or add theirs."
        )
    if relay := target.relay or (profile.relay if target.nostr is None else None):
        profile.require_tls(relay)
        return replace(target, relay=relay)
    return replace(target, nostr=profile.nostr_relays_to_ask(target.nostr))


def _needs_owner() -> RecadoError:
    return RecadoError(
        "owner_only",
        "Their mailbox is on Nostr's public relays, which only the owner may choose to use.",
        "The owner can add them with `recado add`.",
    )


def _check_note(note: str) -> None:
    if len(note) > limits.NOTE_CHARS:
        raise RecadoError(
            "note_too_long",
            f"A note holds {limits.NOTE_CHARS} characters, and this one has {len(note):,}.",
            "Say who you are and why you write. The rest can be a message.",
        )
    check_text(note)


def _is_shut_out(db: Database, endpoint: Endpoint, link: Invitation | None, is_owner: bool) -> bool:
    """Whether they may have ended it. On Nostr the only sign is silence, so the owner judges."""
    if endpoint.nostr:
        return is_owner and channels.get(db, endpoint.id).resends >= (1 if link else _LONG_SILENCE)
    problem = channels.problem(db, endpoint.id)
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
