"""A listing: the one public thing. It is signed, so a relay can hide it but not alter it."""

import hashlib
import unicodedata
from typing import Annotated

import msgspec
from msgspec import Meta

from recado import limits
from recado.errors import Malformed, RecadoError
from recado.protocol import receipt, wire
from recado.protocol.address import parse_relay
from recado.protocol.batch import Name
from recado.protocol.card import verify_signature
from recado.protocol.receipt import Party, Receipt

LISTED, WITHDRAWN = b"recado/1 listing\0", b"recado/1 withdrawal\0"

_SIGNATURE_BYTES = 64


class Listing(msgspec.Struct, frozen=True):
    """On the wire: a signature, then these fields as a map."""

    author: Party
    relay: str
    title: Annotated[str, Meta(min_length=1, max_length=limits.TITLE_CHARS)]
    skills: Annotated[list[Name], Meta(max_length=limits.SKILLS)]
    about: Annotated[str, Meta(max_length=limits.ABOUT_CHARS)]
    wanted: bool
    expires_at: wire.Milliseconds
    receipts: Annotated[list[Receipt], Meta(max_length=limits.LISTING_RECEIPTS)]


def id_of(signed: bytes) -> bytes:
    return hashlib.sha256(signed[_SIGNATURE_BYTES:]).digest()[:16]


def read(signed: bytes) -> Listing:
    return wire.decode(signed[_SIGNATURE_BYTES:], Listing, "bad_listing")


def verify(signed: bytes, now: float) -> Listing:
    if len(signed) > limits.LISTING_BYTES:
        raise Malformed("bad_listing")
    listing = read(signed)
    body, signature = signed[_SIGNATURE_BYTES:], signed[:_SIGNATURE_BYTES]
    verify_signature(listing.author.ed25519, LISTED + body, signature)
    try:
        is_sound = parse_relay(listing.relay) == listing.relay
    except RecadoError:
        is_sound = False
    is_sound &= now < listing.expires_at / 1000 <= now + limits.LISTING_LIFETIME + limits.DAY
    is_sound &= len({each.terms for each in listing.receipts}) == len(listing.receipts)
    for each in listing.receipts:
        receipt.verify(each)
        is_sound &= bool(each.shown) and each.worker == listing.author != each.hirer
    if not is_sound:
        raise Malformed("bad_listing")
    return listing


def skill_key(skill: str) -> str:
    """One word that is equal for all spellings of a skill, whatever their case and accents."""
    letters = unicodedata.normalize("NFKD", skill.casefold())
    bare = "".join(letter for letter in letters if letter.isalnum() or letter in "+#")
    return f"s{hashlib.sha256(bare.encode()).hexdigest()[:16]}"
