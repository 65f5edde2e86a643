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
    """Seal a batch into an envelope for the owner of the card `to`.

    This advances `ratchet`. Store it before the envelope leaves, or a crash could make us use a
    message key twice.
    """
    ciphertext = ratchet.encrypt(wire.encode(batch))
    context = _context(to.fingerprint, to.header)
    # Olm's MAC has only 8 bytes and leaves some header bits open to change, so the whole Olm
    # message is signed. With the context in it, the recipient cannot pass it on as mail to another.
    signature = me.account.sign(context + hashlib.sha256(ciphertext).digest())
    inner = _INNER.pack(me.card.x25519, me.card.ed25519, signature, len(ciphertext)) + ciphertext
    # The sender's keys and the padding go inside HPKE, where a relay cannot read them.
    padded = inner.ljust(_padded(len(inner)), b"\0")
    return to.header + xwing.encrypt(to.xwing, padded, context)


def unwrap(me: Identity, envelope: bytes) -> Signed:
    """Remove the HPKE layer and check the signature. This changes no state."""
    if not HEADER_BYTES < len(envelope) <= limits.ENVELOPE_BYTES:
        raise Malformed("bad_size")
    header = envelope[:HEADER_BYTES]
    if not header.startswith(ENVELOPE_VERSION):
        raise Malformed("unknown_version")
    # The header picks our current key or the previous one, for mail sealed before a rotation.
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
    # Verified before Olm sees it, so a forgery can neither move a ratchet nor make us start over.
    olm.verify(ed25519, context + digest, signature)
    sender = fingerprint_of(x25519, ed25519)
    return Signed(sender=sender, x25519=x25519, header=header, digest=digest, ciphertext=ciphertext)


def decrypt(
    me: Identity, signed: Signed, ratchets: Iterable[olm.Ratchet]
) -> tuple[olm.Ratchet, Batch]:
    """Remove the Olm layer. Returns the ratchet that worked, now advanced, and the batch."""
    ratchet, plaintext = me.account.decrypt(signed.x25519, ratchets, signed.ciphertext)
    batch = wire.decode(plaintext, Batch, "bad_batch")
    # Olm knows only the X25519 key. Naming both parties inside it keeps someone from signing
    # another's Olm message as their own.
    if (batch.sender, batch.recipient) != (signed.sender, me.fingerprint):
        raise Malformed("wrong_identity")
    return ratchet, batch


def _context(recipient: bytes, header: bytes) -> bytes:
    """Return the bytes that tie both the HPKE layer and the signature to one recipient's key."""
    return _LABEL + recipient + header


def _padded(length: int) -> int:
    """Round a length up so that only its four leading bits show, to a multiple of 1 KiB or more."""
    step = max(_SMALLEST, 1 << max(length.bit_length() - 4, 0))
    return (length + step - 1) // step * step
