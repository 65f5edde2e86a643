"""What the owner is told about policies, deleting, taking back and retiring."""

from typing import TYPE_CHECKING

from recado.policy.settings import OUTGOING
from recado.results import Policy

if TYPE_CHECKING:
    from recado.contacts.retiring import Notice

__all__ = ["OUTCOMES", "OUTGOING", "OUT_OF_REACH", "RETIRING", "about_policy", "about_retirement"]

OUT_OF_REACH = (
    "It cannot be undone. It does not reach backups, exports, saved files, the friend's copy, "
    "or what a model has read."
)
RETIRING = (
    "Every friend refuses this identity for good, whoever holds it. Its history stays readable. "
    "You then need a new identity, and each friend has to add that."
)
OUTCOMES = {
    "never_left": "It never left, and is erased.",
    "withdrawn": "It was erased while it was still in their inbox, they say, and is erased here.",
    "pending": "It is erased here. They are asked to withdraw it, and have yet to answer.",
    "unsupported": "It is erased here, but some who may have it cannot be asked to withdraw it.",
    "already_read": "It was already read. If it held a secret, replace that.",
}
_NOTICES = {
    "told": "Told",
    "goodbye_only": "On a release that sees only a goodbye, so ask them to block you",
    "waiting": "Not reached yet, and tried whenever recado runs on this home",
    "not_told": "Behind a gateway, so tell them yourself",
}


def about_policy(policy: Policy) -> list[tuple[str, str]]:
    days = policy.keep_days
    kept = f"{days:,} days, then deleted if it is read or delivered" if days else "for good"
    return [
        ("turns", f"{policy.turns:,}, then your agent pauses"),
        ("outgoing", f"{policy.outgoing}: {OUTGOING.get(policy.outgoing, '')}"),
        ("keep", kept),
    ]


def about_retirement(notices: list["Notice"]) -> list[str]:
    lines = ["This identity is retired. Make a new one with `recado setup --profile NAME`."]
    for outcome, words in _NOTICES.items():
        found = [each for each in notices if each.outcome == outcome]
        if names := [f"{each.name} in {each.room}" if each.room else each.name for each in found]:
            lines.append(f"{words}: {', '.join(names)}.")
    return lines
