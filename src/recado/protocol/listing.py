"""A listing in a relay's directory. It is public and signed: a relay can hide it, not alter it."""

import hashlib
import unicodedata
from typing import Annotated

import msgspec
from msgspec import Meta

from recado import limits
from recado.errors import Malformed, RecadoError
from recado.protocol import receipt, wire
from recado.protocol.batch import Name
from recado.protocol.card import verify_signature
from recado.protocol.receipt import Party, Receipt
from recado.protocol.urls import parse_relay

LISTED, WITHDRAWN = b"recado/1 listing\0", b"recado/1 withdrawal\0"

_SIGNATURE_BYTES = 64


class ListingContent(msgspec.Struct, frozen=True):
    """An offer of work, or a call for it. On the wire: a signature, then these fields as a map."""

    author: Party
    relay: str
    title: Annotated[str, Meta(min_length=1, max_length=limits.TITLE_CHARS)]
    skills: Annotated[list[Name], Meta(max_length=limits.SKILLS)]
    about: Annotated[str, Meta(max_length=limits.ABOUT_CHARS)]
    wanted: bool
    expires_at: wire.Milliseconds
    receipts: Annotated[list[Receipt], Meta(max_length=limits.LISTING_RECEIPTS)]


def id_of(signed: bytes) -> bytes:
    """Return a listing's id, which is a hash of its body."""
    return hashlib.sha256(signed[_SIGNATURE_BYTES:]).digest()[:16]


def read(signed: bytes) -> ListingContent:
    """Parse a signed listing without checking it."""
    return wire.decode(signed[_SIGNATURE_BYTES:], ListingContent, "bad_listing")


def verify(signed: bytes, now: float) -> ListingContent:
    """Check a listing's size, signature, relay, expiry and receipts, and return it."""
    if len(signed) > limits.LISTING_BYTES:
        raise Malformed("bad_listing")
    listing = read(signed)
    body, signature = signed[_SIGNATURE_BYTES:], signed[:_SIGNATURE_BYTES]
    verify_signature(listing.author.ed25519, LISTED + body, signature)
    try:
        is_sound = parse_relay(listing.relay) == listing.relay
    except RecadoError:
        is_sound = False
    latest = now + limits.LISTING_LIFETIME + limits.DAY  # the author's clock may be ahead
    is_sound &= now < listing.expires_at / 1000 <= latest
    # One job counts once, and only if the author did it for someone else, who let it be shown.
    is_sound &= len({each.terms for each in listing.receipts}) == len(listing.receipts)
    for each in listing.receipts:
        receipt.verify(each)
        is_sound &= bool(each.shown) and each.worker == listing.author and each.hirer != each.worker
    if not is_sound:
        raise Malformed("bad_listing")
    return listing


def skill_key(skill: str) -> str:
    """Reduce a skill to one word that is the same whatever its case, accents and punctuation."""
    letters = unicodedata.normalize("NFKD", skill.casefold())
    bare = "".join(letter for letter in letters if letter.isalnum() or letter in "+#")
    return f"s{hashlib.sha256(bare.encode()).hexdigest()[:16]}"
