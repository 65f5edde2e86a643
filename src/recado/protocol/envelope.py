"""Sealing and opening: a batch in Olm, signed, inside HPKE.

Opening has two steps, because the caller must drop repeats between them.
"""

import hashlib
import struct
from collections.abc import Iterable
from typing import NamedTuple

from recado import limits
from recado.errors import Malformed
from recado.protocol import olm, wire, xwing
from recado.protocol.batch import Batch
from recado.protocol.card import ENVELOPE_VERSION, HEADER_BYTES, Card
from recado.protocol.identity import Identity
from recado.protocol.quote import fingerprint_of

_LABEL = b"recado/1 envelope\0"
_INNER = struct.Struct(">32s32s64sI")  # the sender's two keys, signature, length of the Olm part
_SMALLEST = 1024  # a receipt and a short message look alike


class Signed(NamedTuple):
    """An envelope whose outer layer is off and whose signature holds."""

    sender: bytes  # the fingerprint of the keys that signed it
    x25519: bytes
    header: bytes
    digest: bytes  # the same for every repeat
    ciphertext: bytes


def seal(me: Identity, to: Card, ratchet: olm.Ratchet, batch: Batch) -> bytes:
    """Advances `ratchet`, which must be on the disk before the envelope leaves."""
    ciphertext = ratchet.encrypt(wire.encode(batch))
    context = _context(to.fingerprint, to.header)
    signature = me.account.sign(context + hashlib.sha256(ciphertext).digest())
    inner = _INNER.pack(me.card.x25519, me.card.ed25519, signature, len(ciphertext)) + ciphertext
    return to.header + xwing.encrypt(to.xwing, inner.ljust(_padded(len(inner)), b"\0"), context)


def unwrap(me: Identity, envelope: bytes) -> Signed:
    if not HEADER_BYTES < len(envelope) <= limits.ENVELOPE_BYTES:
        raise Malformed("bad_size")
    header = envelope[:HEADER_BYTES]
    if not header.startswith(ENVELOPE_VERSION):
        raise Malformed("unknown_version")
    key = me.keys_by_header.get(header)
    if key is None:
        raise Malformed("unknown_key")
    context = _context(me.fingerprint, header)
    inner = key.decrypt(envelope[HEADER_BYTES:], context)
    if len(inner) < _INNER.size:
        raise Malformed("bad_size")
    x25519, ed25519, signature, length = _INNER.unpack_from(inner)
    ciphertext = inner[_INNER.size : _INNER.size + length]
    if len(ciphertext) != length:
        raise Malformed("bad_size")
    digest = hashlib.sha256(ciphertext).digest()
    olm.verify(ed25519, context + digest, signature)
    return Signed(fingerprint_of(x25519, ed25519), x25519, header, digest, ciphertext)


def decrypt(
    me: Identity, signed: Signed, ratchets: Iterable[olm.Ratchet]
) -> tuple[olm.Ratchet, Batch]:
    """Gives the ratchet that worked, now advanced."""
    ratchet, plaintext = me.account.decrypt(signed.x25519, ratchets, signed.ciphertext)
    batch = wire.decode(plaintext, Batch, "bad_batch")
    if (batch.sender, batch.recipient) != (signed.sender, me.fingerprint):
        raise Malformed("wrong_identity")
    return ratchet, batch


def _context(recipient: bytes, header: bytes) -> bytes:
    return _LABEL + recipient + header


def _padded(length: int) -> int:
    """Round up so that only the four leading bits of the length show; at most an eighth more."""
    step = max(_SMALLEST, 1 << max(length.bit_length() - 4, 0))
    return -(-length // step) * step
