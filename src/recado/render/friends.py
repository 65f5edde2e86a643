"""A friend's standing in words."""

from recado.gateways import UNENCRYPTED
from recado.policy import holds
from recado.policy.holds import LEVELS
from recado.results import Friend

__all__ = ["LEVELS", "LINK_SPENT", "UNENCRYPTED", "state", "their_hold", "verification"]

LINK_SPENT = (
    "That link was used already, or revoked, so this is a request for their owner to accept."
)


def state(friend: Friend) -> str:
    return "retired" if friend.retired else "blocked" if friend.blocked else friend.state


def verification(friend: Friend) -> str:
    if not friend.encrypted:
        return UNENCRYPTED
    return "verified" if friend.verified else "not verified"


def their_hold(friend: Friend) -> str | None:
    """Why their side holds our mail, if it does."""
    return holds.explain(friend.name, friend.their_hold)
