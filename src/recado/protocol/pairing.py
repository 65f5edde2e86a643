"""A pairing code, and the SPAKE2 exchange that turns it into keys. The host made the code."""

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
    slot: int  # public
    words: tuple[str, ...]

    def __str__(self) -> str:
        return "-".join([str(self.slot), *self.words])

    def __repr__(self) -> str:
        return f"<Code {self.slot}>"


class Offer(wire.Secret):
    card: bytes
    name: Name
    proof: wire.Bytes64  # that the card is the sender's own
    token: wire.Bytes32
    port: Port | None
    host: Host | None = None


def new_code(slots: int) -> Code:
    return Code(1 + secrets.randbelow(slots), tuple(secrets.choice(word_list()) for _ in range(3)))


def parse_code(typed: str) -> Code:
    """The one code in pasted text. A slip caught here does not use up the one attempt."""
    text = pasted.plain(typed)
    if len(found := pasted.codes(text, frozenset(word_list()))) > 1:
        raise _bad_code("That text holds more than one code, and they are different.")
    loose = re.findall(r"[0-9]+|[^\W\d_]+", text[: limits.URL_CHARS].casefold())
    parts = list(found.pop()) if found else loose
    slot, *words = (parts[1:] if parts[:1] == ["code"] else parts) or [""]
    if len(words) != 3 or not re.fullmatch(r"[0-9]{1,9}", slot):
        raise _bad_code("A code is a number and three words, like 42-apple-river-stone.")
    for word in words:
        if word not in word_list():
            nearest = difflib.get_close_matches(word, word_list(), n=1, cutoff=0.7)
            guess = "".join(f" Did you mean '{each}'?" for each in nearest)
            raise _bad_code(f"{quoted(word)} is not a word that codes use.{guess}")
    return Code(int(slot), tuple(words))


class Exchange:
    """One side's state. It takes one message of the other side's, and never a second."""

    def __init__(self, code: Code, *, is_host: bool) -> None:
        from spake2 import SPAKE2_A, SPAKE2_B  # slow to load

        side = SPAKE2_A if is_host else SPAKE2_B
        self._spake = side(str(code).encode(), idA=_LABEL + b"host", idB=_LABEL + b"guest")
        self._ours, self._theirs = (HOST, GUEST) if is_host else (GUEST, HOST)
        self.message: bytes = self._spake.start()

    def finish(self, theirs: bytes) -> None:
        """A message that is no use leaves a key that nothing opens with, as a wrong code does."""
        try:
            self._secret: bytes = self._spake.finish(theirs)
        except Exception:  # it raises all sorts, a bare AssertionError among them
            self._secret = secrets.token_bytes(32)

    def offer(
        self, me: Identity, name: str, token: bytes, port: int | None, host: str | None = None
    ) -> bytes:
        proof = me.sign(_LABEL, self._key(f"proof {self._ours}"))
        return self.seal(self._ours, Offer(me.signed_card, name, proof, token, port, host))

    def read_offer(self, sealed: bytes) -> Offer:
        """That it opens is the key confirmation."""
        offer = self.open(self._theirs, sealed, Offer)
        signed = _LABEL + self._key(f"proof {self._theirs}")
        verify_signature(verify_card(offer.card).ed25519, signed, offer.proof)
        return offer

    def direct_keys(self) -> tuple[bytes, bytes]:
        """For what they send us, and for what we send them."""
        return self._key(f"direct {self._theirs}"), self._key(f"direct {self._ours}")

    def seal(self, step: int, content: object) -> bytes:
        return self._cipher(step).encrypt(_NONCE, wire.encode(content), None)

    def open(self, step: int, sealed: bytes, shape: type[T]) -> T:
        try:
            return wire.decode(self._cipher(step).decrypt(_NONCE, sealed, None), shape, "bad_offer")
        except InvalidTag:
            raise Malformed("wrong_code") from None

    def _cipher(self, step: int) -> ChaCha20Poly1305:
        return ChaCha20Poly1305(self._key(f"step {step}"))

    def _key(self, purpose: str) -> bytes:
        return HKDF(SHA256(), 32, None, _LABEL + purpose.encode()).derive(self._secret)


def _bad_code(message: str) -> RecadoError:
    return RecadoError("bad_code", message, "Check it with your friend. It has not been used up.")
