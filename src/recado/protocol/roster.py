"""A room's roster, signed by its owner, and the tokens that its members derive from it."""

from typing import Annotated

from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from msgspec import Meta

from recado import limits
from recado.errors import Malformed
from recado.protocol import wire
from recado.protocol.batch import Name
from recado.protocol.card import Card, verify_signature
from recado.protocol.identity import Identity

# That an epoch may be ahead of our clock, in seconds. A fixed ceiling could be reached and never
# passed. This one rises, and is far enough off that no clock which TLS works with is refused.
EPOCH_LEAD = 365 * limits.DAY

_LABEL = b"recado/1 roster\0"
_SIGNATURE_BYTES = 64

Topic = Annotated[str, Meta(max_length=limits.TOPIC_CHARS)]


class Member(wire.Secret):
    """One member's entry in a roster."""

    fingerprint: wire.Bytes32
    name: Name
    key: wire.Bytes32  # X25519, new each time they join
    lobby: wire.Bytes32  # a delivery token for members whom they do not know of yet


class Roster(wire.Secret, omit_defaults=True):
    """Who is in a room. Each change makes a new roster, with a higher epoch."""

    room: wire.Bytes16
    epoch: wire.Count
    owner: wire.Bytes32  # who signs the next one
    members: Annotated[list[Member], Meta(max_length=limits.MEMBERS)]
    topic: Topic = ""

    @property
    def fingerprints(self) -> set[bytes]:
        return {member.fingerprint for member in self.members}


def is_plausible(epoch: int, now: float) -> bool:
    """Say whether an epoch, which is a time in milliseconds, leaves room for those after it."""
    return epoch <= (now + EPOCH_LEAD) * 1000


def sign(me: Identity, roster: Roster) -> bytes:
    """Encode a roster as it travels: our signature, then the body."""
    body = wire.encode(roster)
    return me.sign(_LABEL, body) + body


def read(signed: bytes) -> Roster:
    """Parse a signed roster without checking its signature."""
    return wire.decode(signed[_SIGNATURE_BYTES:], Roster, "bad_roster")


def verify(signed: bytes, room: bytes, after: int, owner: Card, now: float) -> Roster:
    """Check and return a roster that is to follow the one of epoch `after`.

    `owner` is the card of the owner in that earlier roster.
    """
    roster = read(signed)
    # An old roster is still validly signed, and would bring back members who were removed.
    if roster.room != room or roster.epoch <= after:
        raise Malformed("stale_roster")
    # The earlier owner signs, not the one named inside, or anyone could name themselves.
    verify_signature(owner.ed25519, _LABEL + signed[_SIGNATURE_BYTES:], signed[:_SIGNATURE_BYTES])
    if not is_plausible(roster.epoch, now):
        raise Malformed("bad_roster")
    members = roster.fingerprints
    if len(members) < len(roster.members) or roster.owner not in members:
        raise Malformed("bad_roster")
    return roster


def public_key(seat_key: bytes) -> bytes:
    """Return the X25519 public key that a roster lists for this private key."""
    return X25519PrivateKey.from_private_bytes(seat_key).public_key().public_bytes_raw()


def tokens(seat_key: bytes, us: Member, them: Member) -> tuple[bytes, bytes]:
    """Derive the delivery tokens between two members: the one we give, then the one we get.

    They come from the pair's X25519 secret, so they need no message and no third member knows them.
    """
    try:
        ours = X25519PrivateKey.from_private_bytes(seat_key)
        shared = ours.exchange(X25519PublicKey.from_public_bytes(them.key))
    except ValueError:
        raise Malformed("bad_roster") from None

    def given(giver: Member, taker: Member) -> bytes:
        # The order of the fingerprints gives each direction a token of its own.
        info = b"recado/1 seat\0" + giver.fingerprint + taker.fingerprint
        return HKDF(SHA256(), 32, None, info).derive(shared)

    return given(us, them), given(them, us)
