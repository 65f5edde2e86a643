"""Telling a friend which projects they may address, and knowing which of theirs we may."""

from contextlib import suppress
from typing import Annotated

from msgspec import Meta

from recado import limits
from recado.errors import Malformed
from recado.protocol import card, wire
from recado.protocol.batch import Name
from recado.store import arrivals, messages, outbox, project_shares, projects
from recado.store.arrivals import Arrivals
from recado.store.home import Home
from recado.store.peers import Endpoint, Friendship
from recado.store.project_shares import PROJECTS
from recado.store.registry import Kind, Registry
from recado.util.sqlite import Database


class ProjectList(wire.Secret):
    names: Annotated[tuple[Name, ...], Meta(max_length=limits.SHARED_PROJECTS)]


def register(registry: Registry) -> None:
    registry.add_kinds(Kind(PROJECTS, _on_list))
    registry.on_hello.append(_tell_if_untold)
    registry.on_removal.append(_on_removal)


def tell(db: Database, peer: int) -> None:
    """Send a friend all that we share with them, if their release can read that."""
    endpoint = Endpoint.get(db, peer)
    is_keyed_friend = endpoint.state == Friendship.ACTIVE and not endpoint.gateway
    if is_keyed_friend and card.PROJECTS in card.read_card(endpoint.card).caps:
        outbox.post(db, peer, PROJECTS, ProjectList(tuple(project_shares.shared_with(db, peer))))
        project_shares.set_told(db, peer, is_told=True)


def theirs(db: Database, peer: int) -> tuple[str, ...]:
    """The names of the projects that a friend shares with us, made safe to show."""
    for message in messages.load_intact(db, project_shares.their_lists(db, peer, limit=1)):
        with suppress(Malformed):  # the first release stored them unchecked
            names = wire.decode(message.body, ProjectList, "bad_message").names
            return tuple(dict.fromkeys(filter(None, map(projects.spelt, names))))
    return ()


def _on_list(home: Home, peer: int, new: Arrivals) -> None:
    """Keep only the names of the newest, since no deletion takes it."""
    db = home.db
    for n, item, theirs in arrivals.well_formed(db, new, ProjectList)[-1:]:
        messages.rewrite(db, n, item, wire.encode(theirs))
        arrivals.refuse(db, set(project_shares.their_lists(db, peer)) - {n})


def _tell_if_untold(home: Home, peer: int) -> None:
    if project_shares.has_untold(home.db, peer):
        tell(home.db, peer)


def _on_removal(home: Home, peer: int) -> None:
    """Our shares stay, so that a past client's mail stays confined."""
    project_shares.set_told(home.db, peer, is_told=False)
    arrivals.refuse(home.db, project_shares.their_lists(home.db, peer))
