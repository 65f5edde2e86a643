"""One identity's private keys, and the card that publishes them."""

from typing import Self

import msgspec
from msgspec.structs import replace

from recado.protocol import olm, wire, xwing
from recado.protocol.card import (
    CAPS,
    CARD_LABEL,
    REGISTER_LABEL,
    Card,
    NostrInbox,
    can_be_overtaken,
    header_for,
    read_card,
)


class _Stored(wire.Secret):
    """An identity as its home stores it."""

    account: str
    xwing: list[bytes]  # the current seed, then the previous one
    card: bytes


class Identity:
    """Our private keys and signed card, loaded from the bytes in `dumped`.

    It is immutable, so that a transaction which fails leaves no half-rotated keys in memory.
    """

    def __init__(self, dumped: bytes) -> None:
        self.dumped = dumped
        self._stored = msgspec.msgpack.decode(dumped, type=_Stored)
        self.account = olm.Account(self._stored.account)
        self.signed_card = self._stored.card
        self.card = read_card(self.signed_card)
        self.fingerprint = self.card.fingerprint
        keys = map(xwing.PrivateKey, self._stored.xwing)
        self.keys_by_header = {header_for(key.public): key for key in keys}

    @classmethod
    def generate(cls, relay: str | None, now: float) -> Self:
        """Make a new identity whose card names `relay`."""
        account, key = olm.Account(), xwing.PrivateKey()
        card = Card(
            x25519=account.x25519,
            ed25519=account.ed25519,
            fallback=account.rotate_fallback(),
            xwing=key.public,
            relay=relay,
            serial=int(now),
            caps=CAPS,
        )
        return cls._signing(card, account, [key.seed])

    def rotated(self, now: float, above: int = 0) -> Self:
        """Return this identity with new fallback and X-Wing keys, and a serial over `above`.

        The previous pair stays, for envelopes on their way.
        """
        return self._with_new_keys(self._next_serial(now, above))

    def rotated_offline(self) -> Self:
        """The same while our mailbox is out of reach. The serial rises as in `amended`."""
        return self._with_new_keys(self.card.serial + 1)

    def _with_new_keys(self, serial: int) -> Self:
        account, key = olm.Account(self._stored.account), xwing.PrivateKey()
        card = replace(
            self.card, fallback=account.rotate_fallback(), xwing=key.public, serial=serial
        )
        return self._signing(card, account, [key.seed, *self._stored.xwing[:1]])

    def moved(self, relay: str | None, now: float, nostr: NostrInbox | None = None) -> Self:
        """Return this identity with the same keys, and a newer card that names another mailbox."""
        card = replace(self.card, relay=relay, nostr=nostr, serial=self._next_serial(now))
        return self._signing(card, self.account, self._stored.xwing)

    def amended(self, card: Card) -> Self:
        """Return this identity with a card that differs only in what follows the serial.

        The serial rises by one, not to the clock: an old copy of a home has to stay behind the
        card at its mailbox, to find out that it is one.
        """
        card = replace(card, serial=self.card.serial + 1)
        return self._signing(card, self.account, self._stored.xwing)

    def prove(self, challenge: bytes) -> bytes:
        """Sign a relay's challenge, to register our card there."""
        return self.account.sign(REGISTER_LABEL + challenge + self.signed_card)

    def sign(self, label: bytes, content: bytes) -> bytes:
        """Sign `content` under a label, which keeps the signature from serving another purpose."""
        return self.account.sign(label + content)

    def _next_serial(self, now: float, above: int = 0) -> int:
        # The clock keeps serials rising when an old copy of the home is restored.
        passed = (each + 1 for each in (self.card.serial, above) if can_be_overtaken(each, now))
        return max([int(now), *passed])

    @classmethod
    def _signing(cls, card: Card, account: olm.Account, seeds: list[bytes]) -> Self:
        """Sign the card, and build the identity that holds it."""
        body = wire.encode(card)
        signed = account.sign(CARD_LABEL + body) + body
        return cls(wire.encode(_Stored(account.dump(), seeds, signed)))
