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
    """An Olm session with one peer. Each message advances it, so store it after each use."""

    def __init__(self, session: vodozemac.Session) -> None:
        self._session = session

    @classmethod
    def load(cls, pickle: str) -> Self:
        """Restore a ratchet from what `dump` gave."""
        return cls(vodozemac.Session.from_pickle(pickle, _PICKLE_KEY))

    def dump(self) -> str:
        """Serialise the ratchet, secret keys included."""
        return self._session.pickle(_PICKLE_KEY)

    @property
    def id(self) -> str:
        return self._session.session_id

    def encrypt(self, plaintext: bytes) -> bytes:
        """Encrypt and advance. Returns one byte for the message's type, then the Olm message."""
        kind, message = self._session.encrypt(plaintext).to_parts()
        return bytes([kind]) + message


class Account:
    """An Olm account: the two identity keys, and the current and previous fallback keys."""

    def __init__(self, pickle: str | None = None) -> None:
        self._account = (
            vodozemac.Account.from_pickle(pickle, _PICKLE_KEY) if pickle else vodozemac.Account()
        )
        self.x25519 = self._account.curve25519_key.to_bytes()
        self.ed25519 = _from_base64(self._account.ed25519_key.to_base64())

    def dump(self) -> str:
        """Serialise the account, secret keys included."""
        return self._account.pickle(_PICKLE_KEY)

    def sign(self, message: bytes) -> bytes:
        """Sign with the identity's Ed25519 key."""
        return _from_base64(self._account.sign(message).to_base64())

    def rotate_fallback(self) -> bytes:
        """Make a new fallback key and return its public half. The previous one still works."""
        self._account.generate_fallback_key()  # type: ignore[attr-defined]
        (key,) = self._account.fallback_key.values()  # type: ignore[attr-defined]
        self._account.mark_keys_as_published()
        return bytes(key.to_bytes())

    def start_ratchet(self, their_x25519: bytes, their_fallback: bytes) -> Ratchet:
        """Start a ratchet with a peer. Their fallback key stands in for a one-time key."""
        try:
            theirs = _curve(their_x25519), _curve(their_fallback)
            return Ratchet(self._account.create_outbound_session(*theirs))
        except ValueError:
            raise Malformed("bad_card") from None

    def decrypt(
        self, their_x25519: bytes, ratchets: Iterable[Ratchet], ciphertext: bytes
    ) -> tuple[Ratchet, bytes]:
        """Decrypt with one of the sender's ratchets, or a new one. Returns it and the plaintext.

        A replayed pre-key message would start its ratchet again, so drop repeats before this.
        """
        with suppress(ValueError, IndexError):
            message = vodozemac.AnyOlmMessage.from_parts(ciphertext[0], ciphertext[1:])
            pre_key = message.to_pre_key()
            # A normal message does not name its ratchet, so each is tried. A pre-key message does,
            # and its sender goes on sending that type until it is answered.
            for ratchet in ratchets:
                if pre_key is None:
                    with suppress(vodozemac.OlmDecryptionException):
                        return ratchet, ratchet._session.decrypt(message)
                elif ratchet._session.session_matches(pre_key):
                    return ratchet, ratchet._session.decrypt(message)
            if pre_key is not None:
                session, text = self._account.create_inbound_session(_curve(their_x25519), pre_key)
                return Ratchet(session), text
        raise Malformed("undecryptable")


def verify(ed25519: bytes, message: bytes, signature: bytes) -> None:
    """Check an Ed25519 signature, refusing small-order points, or raise `bad_signature`."""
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
