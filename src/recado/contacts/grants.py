"""Which of a friend's delivery tokens is current, though a relay can deliver any of them late.

A friend who asks again gives a new one, the `grant` of their request. Nothing tells that from a
request that a relay has withheld since an earlier friendship. So the token that we had is kept
until a batch under our own token shows which of the two is in use.

Each function runs inside its caller's transaction.
"""

from recado.protocol import delivery
from recado.store import channels, ended_grants
from recado.store.peers import Endpoint, Friendship
from recado.util.sqlite import Database


def has_ended(db: Database, endpoint: Endpoint, grant: bytes) -> bool:
    if grant == endpoint.their_token:
        return endpoint.state == Friendship.REMOVED
    return ended_grants.has(db, endpoint.id, grant)


def take(db: Database, endpoint: Endpoint, grant: bytes) -> None:
    """Deposit under this token from now on. The caller saves the endpoint."""
    if endpoint.state != Friendship.ACTIVE:
        ended_grants.remove(db, endpoint.id, grant)  # they may have missed our goodbye
        endpoint.earlier_token = None
    elif grant == endpoint.earlier_token:
        endpoint.earlier_token = None
    elif grant != endpoint.their_token and not endpoint.room_id:
        endpoint.earlier_token = endpoint.earlier_token or endpoint.their_token
    endpoint.their_token = grant


def confirm(db: Database, endpoint: Endpoint) -> None:
    """Note that their present token came beside ours, which ends the one before it."""
    earlier, present = endpoint.earlier_token, endpoint.their_token
    if earlier and present and not ended_grants.has(db, endpoint.id, present):
        end(db, endpoint, earlier)


def end(db: Database, endpoint: Endpoint, grant: bytes) -> None:
    """Refuse one of their tokens from now on. If we were using it, go back to the earlier one."""
    ended_grants.add(db, endpoint.id, grant)
    if grant == endpoint.their_token:
        go_back(db, endpoint)
    elif grant == endpoint.earlier_token:
        endpoint.earlier_token = None
        endpoint.save(db)


def end_all(db: Database, endpoint: Endpoint) -> None:
    """Refuse the tokens of a friendship that ends. The caller saves the endpoint."""
    if not endpoint.room_id:
        for grant in filter(None, [endpoint.earlier_token, endpoint.their_token]):
            ended_grants.add(db, endpoint.id, grant)
    endpoint.earlier_token = None


def go_back(db: Database, endpoint: Endpoint) -> None:
    """Use their earlier token again, if the present one has never been confirmed."""
    if endpoint.earlier_token and endpoint.state == Friendship.ACTIVE:
        endpoint.their_token, endpoint.earlier_token = endpoint.earlier_token, None
        endpoint.save(db)
        channels.apply(db, endpoint.id, delivery.FriendshipChanged())
