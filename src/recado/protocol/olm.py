"""The double ratchet and its account. This is the only module that knows vodozemac."""

import base64
from collections.abc import Iterable
from contextlib import suppress
from typing import Self

import vodozemac

from recado.errors import Malformed

# Pickles must be encrypted, but any key would lie beside them. File modes protect the home.
_PICKLE_KEY = bytes(32)


class Ratchet:
    def __init__(self, session: vodozemac.Session) -> None:
        self._session = session

    @classmethod
    def load(cls, pickle: str) -> Self:
        return cls(vodozemac.Session.from_pickle(pickle, _PICKLE_KEY))

    def dump(self) -> str:
        return self._session.pickle(_PICKLE_KEY)

    @property
    def id(self) -> str:
        return self._session.session_id

    def encrypt(self, plaintext: bytes) -> bytes:
        """One byte for the message's type, then the Olm message."""
        kind, message = self._session.encrypt(plaintext).to_parts()
        return bytes([kind]) + message


class Account:
    """The two identity keys, and the current and previous fallback keys."""

    def __init__(self, pickle: str | None = None) -> None:
        self._account = (
            vodozemac.Account.from_pickle(pickle, _PICKLE_KEY) if pickle else vodozemac.Account()
        )
        self.x25519 = self._account.curve25519_key.to_bytes()
        self.ed25519 = _from_base64(self._account.ed25519_key.to_base64())

    def dump(self) -> str:
        return self._account.pickle(_PICKLE_KEY)

    def sign(self, message: bytes) -> bytes:
        return _from_base64(self._account.sign(message).to_base64())

    def rotate_fallback(self) -> bytes:
        self._account.generate_fallback_key()  # type: ignore[attr-defined]
        (key,) = self._account.fallback_key.values()  # type: ignore[attr-defined]
        self._account.mark_keys_as_published()
        return bytes(key.to_bytes())

    def start_ratchet(self, their_x25519: bytes, their_fallback: bytes) -> Ratchet:
        try:
            theirs = _curve(their_x25519), _curve(their_fallback)
            return Ratchet(self._account.create_outbound_session(*theirs))
        except ValueError:
            raise Malformed("bad_card") from None

    def decrypt(
        self, their_x25519: bytes, ratchets: Iterable[Ratchet], ciphertext: bytes
    ) -> tuple[Ratchet, bytes]:
        """Try each ratchet, or begin the one that this message starts.

        A first message would begin its ratchet again and again: drop repeats before this.
        """
        with suppress(ValueError, IndexError):
            message = vodozemac.AnyOlmMessage.from_parts(ciphertext[0], ciphertext[1:])
            opening = message.to_pre_key()
            for ratchet in ratchets:
                if opening is None:
                    with suppress(vodozemac.OlmDecryptionException):
                        return ratchet, ratchet._session.decrypt(message)
                elif ratchet._session.session_matches(opening):
                    return ratchet, ratchet._session.decrypt(message)
            if opening is not None:
                session, text = self._account.create_inbound_session(_curve(their_x25519), opening)
                return Ratchet(session), text
        raise Malformed("undecryptable")


def verify(ed25519: bytes, message: bytes, signature: bytes) -> None:
    try:
        key = vodozemac.Ed25519PublicKey.from_base64(_to_base64(ed25519))
        key.verify_signature(message, vodozemac.Ed25519Signature.from_base64(_to_base64(signature)))
    except ValueError:
        raise Malformed("bad_signature") from None


def _curve(key: bytes) -> vodozemac.Curve25519PublicKey:
    return vodozemac.Curve25519PublicKey.from_bytes(key)


def _to_base64(raw: bytes) -> str:
    return base64.b64encode(raw).decode().rstrip("=")


def _from_base64(unpadded: str) -> bytes:
    return base64.b64decode(unpadded + "==")
