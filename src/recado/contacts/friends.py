"""What an owner does about friends."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from recado import limits
from recado.contacts import lifecycle, names, requests
from recado.contacts.card_lookup import find_card
from recado.errors import RecadoError
from recado.messages.text import check_text
from recado.protocol.address import Target, address_of, parse_target, require_tls
from recado.protocol.card import read_card
from recado.protocol.quote import check_fingerprint
from recado.results import Friend, FriendRequest, Invite
from recado.store.channels import Channel
from recado.store.home import Home
from recado.store.peers import ACTIVE, REMOVED, Peer
from recado.store.profile import Profile
from recado.store.record import load_problem


class Friends:
    """A friend is named by local name, quote or address, in any letter case."""

    def __init__(self, home: Home) -> None:
        self._home = home
        self._db = home.db

    async def add(self, target: str, *, name: str | None = None, note: str = "") -> Friend:
        """Ask someone by quote, address or invite link. If they have asked us, this accepts."""
        return await add(self._home, target, name, note, may_accept=True)

    async def invite(self, *, lifetime: float = limits.INVITE_LIFETIME) -> Invite:
        """A link that makes its first user a verified friend, with no further question."""
        if not 1 <= lifetime <= limits.REQUEST_LIFETIME:
            raise RecadoError(
                "bad_lifetime",
                f"An invite lasts from a second to {limits.REQUEST_LIFETIME // limits.DAY} days.",
                "Choose a time in between.",
            )
        with self._home.write():
            return requests.invite(self._home, lifetime)

    async def requests(self) -> list[FriendRequest]:
        return [request.present() for request in requests.pending(self._home)]

    async def request(self, request_id: str) -> FriendRequest:
        return requests.named(self._home, request_id).present()

    async def accept(
        self, request_id: str, *, fingerprint: str | None = None, name: str | None = None
    ) -> Friend:
        """With a `fingerprint` that the owner got from the friend, they become verified too."""
        with self._home.write():
            request = requests.named(self._home, request_id)
            if fingerprint is not None:
                check_fingerprint(fingerprint, request.fingerprint)
            if not request.gateway and (relay := read_card(request.card).relay):
                require_tls(relay, allow_http=Profile.of(self._db).allow_http)
            name = _free_name(self._home, name, request.fingerprint)
            peer = requests.admit(self._home, request, verified=bool(fingerprint), name=name)
        return peer.present(self._db)

    async def reject(self, request_id: str) -> Friend:
        """The stranger is not told, since that would mean contacting their relay."""
        with self._home.write():
            request = requests.named(self._home, request_id)
            request.rejected = True
            request.save(self._db)
        shown = request.present()
        address = address_of(shown.quote, shown.relay)
        return Friend(
            shown.name, shown.quote, address, shown.fingerprint, REMOVED, encrypted=shown.encrypted
        )

    async def verify(self, friend: str, fingerprint: str) -> Friend:
        with self._editing(friend) as peer:
            check_fingerprint(fingerprint, peer.fingerprint)
            peer.verified = True
        return peer.present(self._db)

    async def rename(self, friend: str, name: str) -> Friend:
        with self._editing(friend) as peer:
            peer.call(_free_name(self._home, name, peer.fingerprint) or peer.name)
        return peer.present(self._db)

    async def remove(self, friend: str) -> Friend:
        """End the friendship, and tell them. History stays."""
        with self._editing(friend) as peer:
            self._end(peer)
        return peer.present(self._db)

    async def block(self, friend: str) -> Friend:
        """Remove a friend, or turn down a request by its id, and drop all that they send later."""
        with self._home.write():
            peer = self._friend_or_stranger(friend)
            self._end(peer)
            peer.blocked = True
            peer.save(self._db)
            self._db.run("DELETE FROM requests WHERE fingerprint = ?", peer.fingerprint)
        return peer.present(self._db)

    async def unblock(self, friend: str) -> Friend:
        with self._editing(friend) as peer:
            peer.blocked = False
        return peer.present(self._db)

    async def get(self, friend: str) -> Friend:
        return Peer.named(self._db, friend).present(self._db)

    async def all(self) -> list[Friend]:
        peers = Peer.where(self._db, "hall IS NULL ORDER BY state = 'removed', name_key")
        return [peer.present(self._db) for peer in peers]

    @contextmanager
    def _editing(self, friend: str) -> Iterator[Peer]:
        with self._home.write():
            peer = Peer.named(self._db, friend)
            yield peer
            peer.save(self._db)

    def _end(self, peer: Peer) -> None:
        if peer.state != REMOVED:
            reason = "You ended the friendship before a receipt came."
            lifecycle.end(self._home, peer, reason, tell_them=True)

    def _friend_or_stranger(self, typed: str) -> Peer:
        if friend := Peer.called(self._db, typed):
            return friend
        try:
            request = requests.named(self._home, typed)
        except RecadoError:
            return Peer.named(self._db, typed)
        return request.peer(self._db)


async def add(
    home: Home,
    typed: str,
    name: str | None,
    note: str,
    *,
    may_accept: bool,
    pinned: bytes | None = None,
    then: Callable[[Peer], object] = bool,
) -> Friend:
    """Without `may_accept`, a request that awaits the owner, or that they rejected, is an error.

    `pinned` is the fingerprint that they must have. `then` runs in the commit that asks them.
    """
    target = parse_target(typed)
    _check_note(note)
    relay = _relay_of(home, target)
    for earlier in [] if may_accept else requests.remembered(home):
        if earlier.present().quote == target.quote:  # before their relay is contacted
            raise _owners_decision(earlier)
    card = await find_card(target, relay, pinned)
    fingerprint = read_card(card).fingerprint
    with home.write():
        request = next((r for r in requests.remembered(home) if r.fingerprint == fingerprint), None)
        if request and not may_accept:
            raise _owners_decision(request)
        name = _free_name(home, name, fingerprint)
        is_new = Peer.with_fingerprint(home.db, fingerprint) is None
        peer = Peer.pin(home.db, card)
        if peer.blocked:
            raise RecadoError(
                "blocked",
                f"{peer.name} is blocked.",
                f"The owner can lift that with `recado unblock {peer.name}`.",
            )
        if name:
            peer.call(name)
        # Anyone can write a link for keys that they know, so an agent's verifies no known peer.
        if target.invitation and (may_accept or is_new):
            peer.verified = True
        if request and not request.rejected:
            peer.relay = relay
            peer.hear_name(home.db, request.name)
            lifecycle.begin(home, peer, request.token)
        elif peer.state != ACTIVE or _is_shut_out(home, peer):
            peer.relay, peer.note = relay, note
            peer.invite = target.invitation.secret if target.invitation else None
            lifecycle.ask(home, peer)
        peer.save(home.db)
        then(peer)
    return peer.present(home.db)


def _relay_of(home: Home, target: Target) -> str:
    profile = Profile.of(home.db)
    ours = profile.require_relay()
    if target.quote == profile.present().quote:
        raise RecadoError(
            "own_quote", "That is your own quote.", "Give it to your friend, or add theirs."
        )
    if target.invitation and target.invitation.expires_at < home.now():
        raise RecadoError("link_expired", "That invite link has expired.", "Ask for a new one.")
    require_tls(target.relay or ours, allow_http=profile.allow_http)
    return target.relay or ours


def _check_note(note: str) -> None:
    if len(note) > limits.NOTE_CHARS:
        raise RecadoError(
            "note_too_long",
            f"A note holds {limits.NOTE_CHARS} characters, and this one has {len(note):,}.",
            "Say who you are and why you write. The rest can be a message.",
        )
    check_text(note)


def _free_name(home: Home, typed: str | None, fingerprint: bytes) -> str | None:
    if typed is None:
        return None
    name, peer = names.chosen(typed), Peer.with_fingerprint(home.db, fingerprint)
    names.require_free(home.db, name, peer.id if peer else None)
    return name


def _is_shut_out(home: Home, peer: Peer) -> bool:
    problem = load_problem(Channel.get(home.db, peer.id).problem)
    return problem is not None and problem.code == "unknown_token"


def _owners_decision(request: requests.Request) -> RecadoError:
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
