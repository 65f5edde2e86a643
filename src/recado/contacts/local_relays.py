"""Which relays a friend may have us connect to.

A card or a link could name a service on this machine or its network, which its maker cannot reach.
So such a relay is contacted only if our own is no more public, or if the owner has agreed to it.
"""

from collections.abc import Iterable

from recado.errors import RecadoError
from recado.protocol.urls import Scope, scope_of
from recado.store import agreed_relays
from recado.store.peers import Endpoint
from recado.store.profile import Profile
from recado.util.sqlite import Database

# For a relay of each scope, the scopes of our own relay that make it nothing new.
_NEIGHBOURS = {
    Scope.PRIVATE: {Scope.PRIVATE, Scope.LOOPBACK},
    Scope.LOOPBACK: {Scope.LOOPBACK},
    Scope.LINK_LOCAL: set(),  # where clouds keep their machines' credentials
}


def is_allowed(db: Database, url: str) -> bool:
    if (scope := scope_of(url)) is Scope.PUBLIC:
        return True
    ours = Profile.of(db).identity.card.relays
    is_near = url in ours or not _NEIGHBOURS[scope].isdisjoint(map(scope_of, ours))
    return is_near or agreed_relays.has(db, url)


def allowed(db: Database, urls: tuple[str, ...]) -> tuple[str, ...]:
    """Those of a mailbox's relays that we may contact. Raises if that is none of them."""
    found = tuple(url for url in urls if is_allowed(db, url))
    if urls and not found:
        raise RecadoError(
            "local_relay",
            f"Their relay, {urls[0]}, is on this machine or a private network. "
            "It was not contacted.",
            "If it really is theirs, the owner can agree to it with `recado add QUOTE@RELAY`.",
        )
    return found


def require_allowed(db: Database, url: str) -> None:
    allowed(db, (url,))


def agree(db: Database, urls: Iterable[str]) -> None:
    """Record that the owner has typed these relays, or was shown them and said yes."""
    agreed_relays.add(db, (url for url in urls if scope_of(url) is not Scope.PUBLIC))


def keep_those_in_use(db: Database) -> None:
    """Before our mailbox moves, see to it that friends beside the old one stay within reach."""
    in_use = {url for endpoint in Endpoint.current(db) for url in endpoint.relays}
    agree(db, [url for url in in_use if is_allowed(db, url)])
