"""Retiring an identity for good, as after a theft: our own, and hearing that a friend has.

The notice is a goodbye that says `retired`. It rests on the identity's signature alone, and on no
token, card, ratchet or mailbox of its own, since a thief can change all of those.
"""

from enum import StrEnum
from typing import NamedTuple

from recado import limits
from recado.contacts import lifecycle
from recado.protocol import delivery
from recado.protocol.card import RETIRE, read_card
from recado.store import channels, conversations, invites, requests, retirements, sync_requests
from recado.store.home import Home
from recado.store.peers import Endpoint, Friendship, Person
from recado.util.sqlite import Database

_FAILURES = 3  # in a row, after which a notice is no longer waited for


class Outcome(StrEnum):
    TOLD = "told"  # the notice is in their mailbox, or at their listener
    GOODBYE_ONLY = "goodbye_only"  # so it is, but their release takes it for a plain goodbye
    WAITING = "waiting"  # it is tried for as long as any process of this home runs
    NOT_TOLD = "not_told"  # they are behind a gateway, which carries no such notice


class Notice(NamedTuple):
    """How far the news of our retirement has got, for a friend or for a member of a room."""

    name: str
    room: str | None  # for a member
    outcome: Outcome


async def retire(home: Home, timeout: float = limits.RETIREMENT_WAIT) -> list[str]:
    """Have every friend and every member of our rooms refuse this identity from now on.

    Gives the friends whose notices have left within `timeout`. Doing it again sends all again.
    """
    db = home.db
    with home.write():
        # Members first, so that the end of a friendship has no new roster to send them.
        current = sorted(Endpoint.current(db), key=lambda endpoint: endpoint.room_id is None)
        retirements.retire_ours(db, [endpoint.id for endpoint in current])
        for peer in (endpoint.id for endpoint in current):
            _end(home, peer, "You retired this identity before a receipt came.")
        for peer in retirements.notified(db):
            says_goodbye = not Endpoint.get(db, peer).gateway
            channels.apply(db, peer, delivery.Ended(says_goodbye))
        invites.delete_all(db)
        requests.delete_all(db)
        sync_requests.request(db)  # so that the worker leaves our mailbox
    await home.changes.until(lambda: _are_all_tried(db), timeout, channels.TOPICS)
    has_left = Outcome.TOLD, Outcome.GOODBYE_ONLY
    return [each.name for each in notices(db) if each.room is None and each.outcome in has_left]


def notices(db: Database) -> list[Notice]:
    """All who are to hear of our retirement: friends by name, then the members of each room."""
    found = []
    for peer in retirements.notified(db):
        speaker = conversations.speaker(db, peer)
        found.append(Notice(speaker.name, speaker.room, _outcome(db, Endpoint.get(db, peer))))
    return sorted(found, key=lambda notice: (notice.room or "", notice.name.casefold()))


def on_retirement(home: Home, fingerprint: bytes) -> None:
    """End all that we have with an identity that has retired, inside the caller's transaction."""
    db, reason = home.db, "They retired their identity."
    retirements.add_theirs(db, fingerprint)
    requests.delete(db, fingerprint)
    for member in Endpoint.in_rooms(db, fingerprint):
        _end(home, member.id, reason)
        for callback in home.registry.on_goodbye:
            callback(home, member.id, None)
    if person := Person.with_fingerprint(db, fingerprint):
        person.blocked = True  # which a process of the first release obeys too
        person.verified = False
        person.save(db)
        _end(home, person.id, reason)
        channels.apply(db, person.id, delivery.Abandoned())
        for on_block in home.registry.on_block:
            on_block(home, person.id)


def _end(home: Home, peer: int, reason: str) -> None:
    if (endpoint := Endpoint.get(home.db, peer)).state != Friendship.REMOVED:
        lifecycle.end(home, endpoint, reason, tell_them=False)


def _are_all_tried(db: Database) -> bool:
    states = (channels.get(db, peer) for peer in retirements.notified(db))
    return all(not state.acks_due or state.failures >= _FAILURES for state in states)


def _outcome(db: Database, endpoint: Endpoint) -> Outcome:
    if endpoint.gateway:
        return Outcome.NOT_TOLD
    if channels.get(db, endpoint.id).acks_due:
        return Outcome.WAITING
    return Outcome.TOLD if RETIRE in read_card(endpoint.card).caps else Outcome.GOODBYE_ONLY
