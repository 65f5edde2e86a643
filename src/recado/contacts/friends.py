"""The operations on friends and friend requests."""

from functools import partial
from typing import Protocol

from msgspec.structs import replace

from recado import limits
from recado.contacts import (
    adding,
    lifecycle,
    links,
    local_relays,
    names,
    requests,
    resolve,
    shared_projects,
)
from recado.errors import RecadoError
from recado.protocol.address import address_of
from recado.protocol.card import read_card
from recado.protocol.quote import check_fingerprint
from recado.results import Friend, FriendRequest, Invite, OpenInvite, moment
from recado.store import channels, conversations, inbox, retirements
from recado.store import requests as stored_requests
from recado.store.direct_addresses import DirectAddress
from recado.store.home import Home
from recado.store.peers import Endpoint, Friendship, GatewayContact, Person
from recado.store.requests import RequestRow
from recado.util.sqlite import Database


class Bounds(Protocol):
    """What these operations ask of a role."""

    is_owner: bool

    def check_send(self, conversation: int) -> None: ...  # a request's note is a message too

    def check_words(self, conversation: int, words: str) -> None: ...

    def may_hear(self, peer: int) -> bool: ...

    def barred(self) -> list[int]: ...


class Friends:
    """`node.friends`. A friend is named by local name, quote or address, in any letter case."""

    def __init__(self, home: Home, role: Bounds) -> None:
        self._home = home
        self._db = home.db
        self._role = role

    async def add(self, target: str, *, name: str | None = None, note: str = "") -> Friend:
        """Ask someone by quote, address or invite link. If they have asked, the owner accepts."""
        peer = await adding.add(
            self._home,
            target,
            name,
            note,
            may_accept=self._role.is_owner,
            may_use_nostr=self._role.is_owner,
            on_asked=partial(check_request, self._role, note),
        )
        return self._present(peer)

    async def invite(self, *, lifetime: float = limits.INVITE_LIFETIME) -> Invite:
        """Make a link whose first user becomes a verified friend, with no further question."""
        if not 1 <= lifetime <= limits.REQUEST_LIFETIME:
            raise RecadoError(
                "bad_lifetime",
                f"An invite lasts from a second to {limits.REQUEST_LIFETIME // limits.DAY} days.",
                "Choose a time in between.",
            )
        with self._home.write():
            return links.make(self._db, lifetime)

    async def invites(self) -> list[OpenInvite]:
        """List the links that still work, as far as this home has heard."""
        return links.open_ones(self._db)

    async def revoke_invite(self, invite_id: str) -> list[OpenInvite]:
        """Make a link stop working, and list those that still do."""
        with self._home.write():
            links.revoke(self._db, invite_id)
        return links.open_ones(self._db)

    async def requests(self) -> list[FriendRequest]:
        """List the friend requests that wait for the owner, oldest first."""
        return [requests.present(request) for request in RequestRow.waiting(self._db)]

    async def request(self, request_id: str) -> FriendRequest:
        """Give one waiting request."""
        return requests.present(requests.named(self._db, request_id))

    async def accept(
        self, request_id: str, *, fingerprint: str | None = None, name: str | None = None
    ) -> Friend:
        """Accept a request. With a `fingerprint` got from the friend, they are verified too."""
        db = self._db
        with self._home.write():
            request = requests.named(db, request_id)
            if fingerprint is not None:
                check_fingerprint(fingerprint, request.fingerprint)
            if not request.gateway:
                local_relays.agree(db, read_card(request.card).relays)
                requests.require_reachable(db, read_card(request.card))
            if name is not None:
                name = names.free_choice(db, name, Person.with_fingerprint(db, request.fingerprint))
            peer = requests.admit(
                self._home, request, verified=bool(fingerprint), name=name, was_shown=True
            )
        return self._present(peer)

    async def reject(self, request_id: str) -> Friend:
        """Turn a request down. Its sender is not told, which would mean contacting their relay."""
        with self._home.write():
            request = requests.named(self._db, request_id)
            request.rejected = True
            request.save(self._db)
        shown = requests.present(request)
        return Friend(
            name=shown.name,
            quote=shown.quote,
            address=address_of(shown.quote, shown.relay, shown.nostr),
            fingerprint=shown.fingerprint,
            state=Friendship.REMOVED.value,
            encrypted=shown.encrypted,
        )

    async def verify(self, friend: str, fingerprint: str) -> Friend:
        """Record that the owner has compared fingerprints with a friend."""
        with self._home.write():
            person = resolve.person(self._db, friend)
            retirements.require_not_retired(self._db, person.fingerprint)
            check_fingerprint(fingerprint, person.fingerprint)
            lifecycle.mark_verified(self._db, person.id)
            names.approve(self._db, person.id)
        return self._present(person.id)

    async def rename(self, friend: str, name: str) -> Friend:
        """Change what we call a friend. They are not told."""
        with self._home.write():
            person = resolve.person(self._db, friend)
            name = names.free_choice(self._db, name, person)
            names.rename(self._db, person.id, name, is_approved=self._role.is_owner)
        return self._present(person.id)

    async def remove(self, friend: str) -> Friend:
        """End a friendship, and tell them. The history stays."""
        with self._home.write():
            person = resolve.person(self._db, friend)
            self._end(person)
        return self._present(person.id)

    async def block(self, friend: str) -> Friend:
        """Remove a friend, or turn down a request by its id, and drop all that they send later."""
        with self._home.write():
            person = self._friend_or_stranger(friend)
            person.blocked = True
            person.save(self._db)
            self._end(person)
            for callback in self._home.registry.on_block:
                callback(self._home, person.id)
            stored_requests.delete(self._db, person.fingerprint)
        return self._present(person.id)

    async def unblock(self, friend: str) -> Friend:
        """Let someone who was blocked ask again."""
        with self._home.write():
            person = resolve.person(self._db, friend)
            retirements.require_not_retired(self._db, person.fingerprint)
            person.blocked = False
            person.save(self._db)
        return self._present(person.id)

    async def get(self, friend: str) -> Friend:
        """Give one friend, present or past."""
        return self._present(resolve.person(self._db, friend).id)

    async def all(self) -> list[Friend]:
        """List all friends by name, with past ones last."""
        return [self._present(person.id) for person in Person.everyone(self._db)]

    def _present(self, peer: int) -> Friend:
        shown = present(self._db, peer)
        if shown.projects and not self._role.may_hear(peer):  # their names are the friend's words
            shown = replace(shown, projects=())
        return replace(shown, held=0) if shown.held and peer in self._role.barred() else shown

    def _end(self, person: Person) -> None:
        if person.state != Friendship.REMOVED:
            reason = "You ended the friendship before a receipt came."
            lifecycle.end(self._home, Endpoint.get(self._db, person.id), reason, tell_them=True)

    def _friend_or_stranger(self, typed: str) -> Person:
        if friend := resolve.exactly(self._db, typed):
            return friend
        try:
            request = requests.named(self._db, typed)
        except RecadoError:
            return resolve.person(self._db, typed)
        return Person.get(self._db, requests.endpoint_of(self._db, request).id)


def check_request(role: Bounds, note: str, peer: int) -> None:
    """Raise unless that role may send that peer a friend request with this note."""
    role.check_send(peer)
    role.check_words(peer, note)


def present(db: Database, peer: int) -> Friend:
    """A friend as a result: the person, their endpoint, and the state of the conversation."""
    person, endpoint = Person.get(db, peer), Endpoint.get(db, peer)
    conversation, last_contact = conversations.get(db, peer), channels.get(db, peer).last_contact
    has_ended = conversation.state == Friendship.REMOVED
    is_paused = conversation.paused_at and conversation.state == Friendship.ACTIVE
    direct = DirectAddress.find(db, peer)
    if has_ended or not (direct and direct.key_id):
        direct = None
    if endpoint.gateway:
        address = GatewayContact.get(db, peer).place
    else:
        on_nostr = endpoint.nostr.relays if endpoint.nostr else ()
        address = address_of(person.quote, endpoint.relay, on_nostr)
    return Friend(
        name=person.name,
        quote=person.quote,
        address=address,
        fingerprint=endpoint.fingerprint.hex() if endpoint.card else "",
        state="paused" if is_paused else str(conversation.state),
        verified=bool(person.verified),
        blocked=bool(person.blocked),
        trust=person.trust,
        route=None if has_ended else _route(endpoint, direct),
        last_contact=moment(last_contact) if last_contact else None,
        held=inbox.count_held(db, peer),
        their_hold=conversation.their_hold,
        direct_address=direct.place if direct else None,
        encrypted=not endpoint.gateway,
        link_spent=links.is_void(db, endpoint),
        projects=shared_projects.theirs(db, peer),
        retired=retirements.theirs_at(db, endpoint.fingerprint) is not None,
    )


def _route(endpoint: Endpoint, direct: DirectAddress | None) -> str | None:
    if endpoint.gateway:
        return endpoint.gateway
    if direct and (not endpoint.mailbox or (direct.place and not direct.failed_at)):
        return "direct"
    if endpoint.nostr:
        return "nostr"
    return "relay" if endpoint.relay else None
