"""The marks by which a card says that an invite link is used up, and by whom.

Only someone who holds a link can tell which mark is that link's.
"""

import hashlib
from enum import Enum, auto

_LABEL = b"recado/1 closed link\0"
_LINK_BYTES, _MARK_BYTES = 8, 16


class LinkState(Enum):
    OPEN = auto()  # as far as these marks go
    OURS = auto()
    SPENT = auto()  # by someone else
    REVOKED = auto()


def mark(secret_hash: bytes, user: bytes | None) -> bytes:
    """Make the mark of a link that this fingerprint has used, or with None, that is revoked."""
    link = hashlib.sha256(_LABEL + secret_hash + b"link").digest()[:_LINK_BYTES]
    return (link + hashlib.sha256(_LABEL + secret_hash + (user or b"")).digest())[:_MARK_BYTES]


def state_of(marks: bytes, secret_hash: bytes, us: bytes | None) -> LinkState:
    """Say what a run of marks says of a link."""
    revoked = mark(secret_hash, None)
    for start in range(0, len(marks), _MARK_BYTES):
        found = marks[start : start + _MARK_BYTES]
        if found == revoked:
            return LinkState.REVOKED
        if found.startswith(revoked[:_LINK_BYTES]):
            return LinkState.OURS if found == mark(secret_hash, us) else LinkState.SPENT
    return LinkState.OPEN
