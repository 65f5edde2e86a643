"""Nostr's events, filters and keys (NIP-01). This is the only module that knows `nostr_sdk`.

It loads that on first use, so that nobody pays for it who stays off Nostr.
"""

import hashlib
import json
from typing import Annotated

import msgspec
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from msgspec import Meta

from recado.protocol import wire

DELETION = 5  # NIP-09
GIFT_WRAP = 1059  # NIP-59
LOGIN = 22242  # NIP-42
APP_DATA = 30078  # NIP-78: a relay keeps the newest for each author and `d` tag

_Hex32 = Annotated[str, Meta(pattern=r"\A[0-9a-f]{64}\Z")]
_Hex64 = Annotated[str, Meta(pattern=r"\A[0-9a-f]{128}\Z")]


class Event(msgspec.Struct, frozen=True, gc=False):
    id: _Hex32
    pubkey: _Hex32
    created_at: wire.Count
    kind: Annotated[int, Meta(ge=0, le=65535)]
    tags: list[list[str]]
    content: str
    sig: _Hex64

    def tag(self, name: str) -> str | None:
        """The value of the first tag with that name."""
        return next((tag[1] for tag in self.tags if len(tag) > 1 and tag[0] == name), None)

    def has_expired(self, now: float) -> bool:
        """Whether its NIP-40 time is past. Not every relay minds that."""
        expiration = self.tag("expiration") or ""
        return expiration.isdecimal() and len(expiration) < 20 and int(expiration) < now

    def is_authentic(self) -> bool:
        """Whether its id is the hash of what it says, and its author has signed that."""
        import nostr_sdk

        if self.id != _id_of(self.pubkey, self.created_at, self.kind, self.tags, self.content):
            return False
        # The signature covers the id alone, and the library is slow to take in a long content.
        bare = msgspec.json.encode(msgspec.structs.replace(self, tags=[], content=""))
        try:
            return bool(nostr_sdk.Event.from_json(bare.decode()).verify_signature())
        except nostr_sdk.NostrSdkError:
            return False


class Filter(msgspec.Struct, frozen=True, omit_defaults=True):
    """What a subscription asks for. What is None is not restricted."""

    kinds: frozenset[int]
    limit: int
    authors: frozenset[str] | None = None
    p: frozenset[str] | None = msgspec.field(default=None, name="#p")
    d: frozenset[str] | None = msgspec.field(default=None, name="#d")
    until: int | None = None

    def matches(self, event: Event) -> bool:
        """Whether an event is one that was asked for, whatever time it claims."""
        return (
            event.kind in self.kinds
            and (self.authors is None or event.pubkey in self.authors)
            and (self.p is None or event.tag("p") in self.p)
            and (self.d is None or event.tag("d") in self.d)
        )


class Key:
    """A secp256k1 key, derived from a secret for one purpose."""

    def __init__(self, purpose: str, secret: bytes) -> None:
        import nostr_sdk

        derived = HKDF(SHA256(), 32, None, b"recado/1 nostr " + purpose.encode()).derive(secret)
        self._keys = nostr_sdk.Keys(nostr_sdk.SecretKey.from_bytes(derived))
        self.public: str = self._keys.public_key().to_hex()

    def sign(self, kind: int, tags: list[list[str]], content: str, created_at: float) -> Event:
        """Make a signed event."""
        fields = self.public, int(created_at), kind, tags, content
        id = _id_of(*fields)
        return Event(id, *fields, self._keys.sign_schnorr(bytes.fromhex(id)))


def expiring(at: float) -> list[str]:
    """The NIP-40 tag that lets a relay drop an event."""
    return ["expiration", str(int(at))]


def _id_of(pubkey: str, created_at: int, kind: int, tags: list[list[str]], content: str) -> str:
    fields = [0, pubkey, created_at, kind, tags, content]
    serialised = json.dumps(fields, ensure_ascii=False, separators=(",", ":"))
    return hashlib.sha256(serialised.encode()).hexdigest()
