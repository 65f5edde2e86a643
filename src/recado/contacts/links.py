"""Invite links: making, listing and revoking ours, and telling whether another's is used up."""

import secrets
import time
from collections.abc import Sequence
from contextlib import suppress

from recado import limits
from recado.contacts import own_card
from recado.errors import Malformed, RecadoError, RelayError, listed
from recado.protocol import link_marks, nostr_events, pasted
from recado.protocol.address import Invitation, link_of, nostr_link_of
from recado.protocol.card import read_card
from recado.protocol.frames import digest
from recado.protocol.link_marks import LinkState
from recado.results import Invite, OpenInvite, moment
from recado.store import invites, retirements, sync_requests
from recado.store.peers import Endpoint, Friendship, Person
from recado.store.profile import Profile
from recado.transport.nostr.link import NostrLink
from recado.transport.relay import Relays
from recado.util.sqlite import Database

_CLAIM = "claim"  # the record in which a link's first user says so, while its maker is away


def make(db: Database, lifetime: float) -> Invite:
    """Make a link. Only its secret's hash is kept, so that a stolen home yields no link."""
    retirements.require_in_use(db)
    profile = Profile.of(db)
    profile.require_mailbox()
    expires_at = int(time.time() + lifetime)
    invitation = Invitation(profile.identity.fingerprint, secrets.token_bytes(16), expires_at)
    invites.add(db, digest(invitation.secret), expires_at)
    if inbox := profile.nostr:
        invitation.publisher, invitation.name = inbox.publisher, profile.name
        link = nostr_link_of(invitation, inbox.relays)
        sync_requests.request(db)  # so that the worker listens under its key
    else:
        link = link_of(invitation, profile.relay or "")
    return Invite(link, moment(expires_at), _id_of(digest(invitation.secret)))


def open_ones(db: Database) -> list[OpenInvite]:
    return [OpenInvite(_id_of(each), moment(at)) for each, at in invites.open_ones(db).items()]


def spend(db: Database, secret: bytes, user: bytes) -> bool:
    """Use up a link of ours. False if it is unknown, closed or expired.

    It is also False for a past friend and a link from before they were: it was no consent to that.
    """
    known = Endpoint.of_friend(db, user)
    ended_at = known.since if known and known.state == Friendship.REMOVED else 0
    if ended_at and invites.made_at(db, digest(secret)) <= ended_at:
        return False
    was_open = invites.close(db, digest(secret), user)
    if was_open:
        own_card.refresh(db)
    return was_open


def revoke(db: Database, typed: str) -> None:
    id = pasted.hex_id(typed)
    for secret_hash in invites.open_ones(db):
        if _id_of(secret_hash) == id:
            invites.close(db, secret_hash, None)
            own_card.refresh(db)
            return
    for secret_hash, user in invites.closed_ones(db).items():
        if _id_of(secret_hash) == id and user is None:
            return
        if _id_of(secret_hash) == id and user and (person := Person.with_fingerprint(db, user)):
            hint = f"To end that friendship, run `recado remove {person.name}`."
            raise RecadoError("link_spent", f"That link was used, by {person.name}.", hint)
    ids = listed(each.id for each in open_ones(db))
    raise RecadoError(
        "unknown_invite",
        f"{pasted.shown(typed)} is not the id of an invite link that still works.",
        f"Those that do: {ids}." if ids else "None does.",
    )


def state_of(marks: bytes, invitation: Invitation, us: bytes | None) -> LinkState:
    return link_marks.state_of(marks, digest(invitation.secret), us)


def is_void(db: Database, endpoint: Endpoint) -> bool:
    """Whether their card says that the link we asked with is someone else's by now, or revoked."""
    if endpoint.invite is None:
        return False
    marks, us = read_card(endpoint.card).closed_links, Profile.of(db).identity.fingerprint
    state = link_marks.state_of(marks, digest(endpoint.invite), us)
    return state in (LinkState.SPENT, LinkState.REVOKED)


def closed(state: LinkState) -> RecadoError:
    """The error for a link that can make no new friend."""
    hint = "Ask your friend for a new one, from `recado invite`."
    if state is LinkState.REVOKED:
        return RecadoError("link_revoked", "That invite link was revoked.", hint)
    message = "That invite link was used already, and a link works once."
    return RecadoError("link_spent", message, f"{hint} If they gave it to you alone, tell them.")


async def claims(relays: Relays, urls: Sequence[str], invitation: Invitation) -> bytes:
    """The marks that users of a link have left on Nostr. Only its holders can make one."""
    key = nostr_events.link_key(digest(invitation.secret))

    async def ask(link: NostrLink) -> list[bytes]:
        with suppress(Malformed):
            found = await link.query(nostr_events.records(key.public, _CLAIM))
            return [nostr_events.content_of(event) for event in found]
        return []

    with suppress(RelayError):  # they are a courtesy: it is the link's maker who decides
        return b"".join(await relays.nostr.gather(urls, ask, patience=1))
    return b""


async def claim(relays: Relays, urls: Sequence[str], invitation: Invitation, us: bytes) -> None:
    secret_hash = digest(invitation.secret)
    key, mark = nostr_events.link_key(secret_hash), link_marks.mark(secret_hash, us)
    event = nostr_events.record(key, _CLAIM, mark, time.time(), limits.REQUEST_LIFETIME)
    with suppress(RelayError):
        await relays.nostr.first(urls, lambda link: link.publish(event), len(event.content))


def _id_of(secret_hash: bytes) -> str:
    return digest(secret_hash)[:4].hex()
