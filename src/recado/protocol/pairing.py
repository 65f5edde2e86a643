"""A pairing code, and the SPAKE2 exchange that turns it into keys.

The host is the side that made the code, and the guest the side that types it.
"""

import difflib
import re
import secrets
from typing import NamedTuple, TypeVar

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from recado import limits
from recado.errors import Malformed, RecadoError, quoted
from recado.protocol import pasted, wire
from recado.protocol.batch import Name
from recado.protocol.card import verify_card, verify_signature
from recado.protocol.direct import Host, Port
from recado.protocol.identity import Identity
from recado.protocol.quote import word_list

T = TypeVar("T")

OPENING, GUEST, HOST, VERDICT, DONE = range(5)
SPAKE_BYTES = 33

_LABEL = b"recado/1 pairing\0"
_NONCE = bytes(12)  # each step has a key of its own


class Code(NamedTuple):
    """A pairing code: a slot that says where the steps are left, and three secret words."""

    slot: int  # public
    words: tuple[str, ...]

    def __str__(self) -> str:
        return "-".join([str(self.slot), *self.words])

    def __repr__(self) -> str:
        return f"<Code {self.slot}>"


class Offer(wire.Secret):
    """What each side tells the other under the shared key: who it is, and how to reach it."""

    card: bytes
    name: Name
    proof: wire.Bytes64  # that the card is the sender's own
    token: wire.Bytes32
    port: Port | None
    host: Host | None = None


def new_code(slots: int) -> Code:
    """Make a random code, with a slot from 1 to `slots`."""
    return Code(1 + secrets.randbelow(slots), tuple(secrets.choice(word_list()) for _ in range(3)))


def parse_code(typed: str) -> Code:
    """Read the one code in pasted text. A slip caught here does not use up the one attempt."""
    text = pasted.plain(typed)
    found = pasted.codes(text, frozenset(word_list()))
    if len(found) > 1:
        raise _bad_code("That text holds more than one code, and they are different.")
    loose = re.findall(r"[0-9]+|[^\W\d_]+", text[: limits.URL_CHARS].casefold())
    parts = list(found.pop()) if found else loose
    if parts[:1] == ["code"]:
        del parts[0]
    slot, *words = parts or [""]
    if len(words) != 3 or not re.fullmatch(r"[0-9]{1,9}", slot):
        raise _bad_code("A code is a number and three words, like 42-apple-river-stone.")
    for word in words:
        if word not in word_list():
            nearest = difflib.get_close_matches(word, word_list(), n=1, cutoff=0.7)
            guess = f" Did you mean '{nearest[0]}'?" if nearest else ""
            raise _bad_code(f"{quoted(word)} is not a word that codes use.{guess}")
    return Code(int(slot), tuple(words))


class KeyExchange:
    """One side of a SPAKE2 exchange, and the keys that come of it.

    It takes one message from the other side and never a second, so an attacker gets one guess.
    """

    def __init__(self, code: Code, *, is_host: bool) -> None:
        from spake2 import SPAKE2_A, SPAKE2_B  # slow to load

        side = SPAKE2_A if is_host else SPAKE2_B
        self._spake = side(str(code).encode(), idA=_LABEL + b"host", idB=_LABEL + b"guest")
        self._ours, self._theirs = (HOST, GUEST) if is_host else (GUEST, HOST)
        self.message: bytes = self._spake.start()

    def finish(self, theirs: bytes) -> None:
        """Derive the shared secret from the other side's SPAKE2 message.

        An invalid message leaves a random secret, so that it fails later just as a wrong code does.
        """
        try:
            self._secret: bytes = self._spake.finish(theirs)
        except Exception:  # it raises all sorts, a bare AssertionError among them
            self._secret = secrets.token_bytes(32)

    def offer(
        self, me: Identity, name: str, token: bytes, port: int | None, host: str | None = None
    ) -> bytes:
        """Make our sealed offer. `token` is the delivery token that we give the other side."""
        # Anyone can copy a card. Signing a value that belongs to this exchange and this side shows
        # that we hold its key.
        proof = me.sign(_LABEL, self._key(f"proof {self._ours}"))
        offer = Offer(
            card=me.signed_card, name=name, proof=proof, token=token, port=port, host=host
        )
        return self.seal(self._ours, offer)

    def read_offer(self, sealed: bytes) -> Offer:
        """Open and verify the other side's offer. That it opens confirms the shared key."""
        offer = self.open(self._theirs, sealed, Offer)
        signed = _LABEL + self._key(f"proof {self._theirs}")
        verify_signature(verify_card(offer.card).ed25519, signed, offer.proof)
        return offer

    def direct_keys(self) -> tuple[bytes, bytes]:
        """Return the direct route's keys: for their requests to us, then for ours to them."""
        return self._key(f"direct {self._theirs}"), self._key(f"direct {self._ours}")

    def seal(self, step: int, content: object) -> bytes:
        """Encrypt one step. Seal each step only once, since its key and nonce are fixed."""
        return self._cipher(step).encrypt(_NONCE, wire.encode(content), None)

    def open(self, step: int, sealed: bytes, shape: type[T]) -> T:
        """Decrypt and parse one step, or raise `wrong_code` if the two sides' keys differ."""
        try:
            return wire.decode(self._cipher(step).decrypt(_NONCE, sealed, None), shape, "bad_offer")
        except InvalidTag:
            raise Malformed("wrong_code") from None

    def _cipher(self, step: int) -> ChaCha20Poly1305:
        return ChaCha20Poly1305(self._key(f"step {step}"))

    def _key(self, purpose: str) -> bytes:
        """Derive an independent key for one purpose from the shared secret."""
        return HKDF(SHA256(), 32, None, _LABEL + purpose.encode()).derive(self._secret)


def _bad_code(message: str) -> RecadoError:
    return RecadoError("bad_code", message, "Check it with your friend. It has not been used up.")
