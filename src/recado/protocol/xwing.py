"""HPKE with X-Wing (ML-KEM-768 and X25519): the post-quantum outer layer of an envelope."""

import secrets
from functools import lru_cache

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives import hpke
from cryptography.hazmat.primitives.asymmetric.mlkem import MLKEM768PrivateKey, MLKEM768PublicKey
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey

from recado.errors import Malformed

_SUITE = hpke.Suite(hpke.KEM.MLKEM768_X25519, hpke.KDF.HKDF_SHA256, hpke.AEAD.AES_256_GCM)
_X25519_BYTES = 32
_MLKEM_SEED_BYTES = 64


class PrivateKey:
    """An X-Wing key pair, made from `seed` or at random.

    Both `seed` and `public` are the ML-KEM half, then the X25519 half.
    """

    def __init__(self, seed: bytes | None = None) -> None:
        self.seed = seed or secrets.token_bytes(_MLKEM_SEED_BYTES + _X25519_BYTES)
        mlkem = MLKEM768PrivateKey.from_seed_bytes(self.seed[:-_X25519_BYTES])
        x25519 = X25519PrivateKey.from_private_bytes(self.seed[-_X25519_BYTES:])
        self.public = mlkem.public_key().public_bytes_raw() + x25519.public_key().public_bytes_raw()
        self._key = hpke.MLKEM768X25519PrivateKey(mlkem, x25519)

    def decrypt(self, ciphertext: bytes, info: bytes) -> bytes:
        """Open what `encrypt` sealed to this key with the same `info`, or raise `bad_seal`."""
        try:
            return _SUITE.decrypt(ciphertext, self._key, info=info)
        except (InvalidTag, ValueError):
            raise Malformed("bad_seal") from None


def encrypt(public: bytes, plaintext: bytes, info: bytes) -> bytes:
    """Seal `plaintext` to a card's X-Wing key. It opens only with the same `info`.

    The key is a hybrid, so recorded traffic stays secret for as long as either half holds.
    """
    try:
        return _SUITE.encrypt(plaintext, _public_key(public), info=info)
    except ValueError:
        # The key came from a card, whose signature does not show that it is a usable one.
        raise Malformed("bad_card") from None


@lru_cache(256)
def _public_key(public: bytes) -> hpke.MLKEM768X25519PublicKey:
    return hpke.MLKEM768X25519PublicKey(
        MLKEM768PublicKey.from_public_bytes(public[:-_X25519_BYTES]),
        X25519PublicKey.from_public_bytes(public[-_X25519_BYTES:]),
    )
