"""Our own identity as it is stored: its name, its keys and its standing at its relay."""

import getpass
import os
from functools import lru_cache

from recado.contacts import names
from recado.errors import Malformed, RecadoError
from recado.protocol.address import address_of, parse_relay, require_tls
from recado.protocol.card import verify_card
from recado.protocol.identity import Identity
from recado.protocol.quote import quote_of
from recado.results import Me
from recado.store.record import Record
from recado.util.sqlite import Database

DEFAULT_RELAY = "http://127.0.0.1:8737"  # where `recado relay` listens unless told otherwise

_load_identity = lru_cache(maxsize=8)(Identity)  # loading keys costs as much as sealing


class Profile(Record):
    table = "profile"

    id: int
    name: str
    keys: bytes
    rotated_at: float
    allow_http: bool
    bearer: bytes | None = None
    left_relay: str | None = None  # until we have looked for friends who left it too

    @classmethod
    def of(cls, db: Database) -> "Profile":
        return cls.get(db, 1)

    @classmethod
    def is_intact(cls, db: Database) -> bool:
        """Whether there is a profile, with private keys that fit its card."""
        try:
            me = cls.of(db).identity
            return verify_card(me.signed_card).header in me.keys_by_header
        except (Malformed, IndexError, TypeError, ValueError):
            return False

    @property
    def identity(self) -> Identity:
        return _load_identity(self.keys)

    def require_relay(self) -> str:
        if relay := self.identity.card.relay:
            return relay
        raise RecadoError(
            "no_relay",
            "This identity has no relay, so nobody could answer it.",
            "Use `recado pair`, or give it one with `recado init --relay URL`.",
        )

    def rotate(self, db: Database, now: float, above: int = 0) -> None:
        self.keys, self.rotated_at = self.identity.rotated(now, above).dumped, now
        self.save(db)
        db.run("DELETE FROM seen WHERE header NOT IN (?, ?)", *self.identity.keys_by_header)

    def present(self) -> Me:
        card = self.identity.card
        quote = quote_of(card.fingerprint)
        keys = card.fingerprint.hex(), card.x25519.hex(), card.ed25519.hex()
        return Me(self.name, quote, address_of(quote, card.relay), *keys, card.relay)


def new_profile(
    now: float, name: str | None, relay: str | None, *, no_relay: bool, allow_http: bool
) -> Profile:
    """What is not given comes from RECADO_NAME and RECADO_RELAY, or else from defaults."""
    if name is None:
        name = os.environ.get("RECADO_NAME", "").strip() or getpass.getuser()
    if relay is None:
        relay = os.environ.get("RECADO_RELAY", "").strip() or DEFAULT_RELAY
    url = None if no_relay else checked_relay(relay, allow_http=allow_http)
    return Profile(1, names.own(name), Identity.generate(url, now).dumped, now, allow_http)


def checked_relay(typed: str, *, allow_http: bool) -> str:
    relay = parse_relay(typed)
    require_tls(relay, allow_http=allow_http)
    return relay
