"""Our own identity as it is stored: its name, its keys and its standing at its relay."""

from collections.abc import Callable
from functools import lru_cache, partial

from recado.errors import Malformed, RecadoError
from recado.protocol.address import address_of
from recado.protocol.card import NostrInbox, verify_card
from recado.protocol.identity import Identity
from recado.protocol.quote import quote_of
from recado.protocol.urls import is_private, require_tls
from recado.results import Me
from recado.store import channels, conversations, key_values, second_copy
from recado.store.record import Record
from recado.transport.nostr import candidates
from recado.util.sqlite import Database

_load_identity = lru_cache(maxsize=8)(Identity)  # loading keys costs as much as sealing


class Profile(Record):
    table = "profile"
    is_cached = True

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

    @property
    def relay(self) -> str | None:
        return self.identity.card.relay

    @property
    def nostr(self) -> NostrInbox | None:
        return self.identity.card.nostr

    def require_mailbox(self) -> None:
        if self.identity.card.mailbox is None:
            raise RecadoError(
                "no_relay",
                "This identity has no relay, so nobody could answer it.",
                "Use `recado pair`, or give it a mailbox with `recado setup`.",
            )

    def rotate(self, db: Database, now: float, above: int = 0) -> None:
        """Save new keys to seal to, with a serial `above` that. The previous pair stays."""
        self._save_keys(db, self.identity.rotated(now, above), now)

    def rotate_offline(self, db: Database, now: float) -> None:
        self._save_keys(db, self.identity.rotated_offline(), now)

    def _save_keys(self, db: Database, rotated: Identity, now: float) -> None:
        self.keys, self.rotated_at = rotated.dumped, now
        self.save(db)
        # An envelope for a deleted key cannot be opened again, so it need not be remembered.
        db.run("DELETE FROM seen WHERE header NOT IN (?, ?)", *self.identity.keys_by_header)

    def require_tls(self, relay: str) -> None:
        """Refuse a relay on plain http, unless the owner allows those."""
        require_tls(relay, allow_http=self.allow_http)

    def contactable(self, relays: tuple[str, ...]) -> tuple[str, ...]:
        """Those of some Nostr relays that `require_tls` allows. Raises if it allows none."""
        allowed = tuple(url for url in relays if self.allow_http or is_private(url))
        if not allowed:
            self.require_tls(relays[0])
        return allowed

    def nostr_relays_to_ask(self, named: tuple[str, ...] | None) -> tuple[str, ...]:
        """Where to look for someone: on the relays named, on any for @nostr, or else near us."""
        ours = self.identity.card.nostr_relays
        others = candidates.beside(ours) if named is None else named or candidates.candidates()
        return self.contactable(named or tuple(dict.fromkeys([*ours, *others])))

    def present(self) -> Me:
        card = self.identity.card
        quote = quote_of(card.fingerprint)
        return Me(
            name=self.name,
            quote=quote,
            address=address_of(quote, card.relay, card.nostr_relays),
            fingerprint=card.fingerprint.hex(),
            x25519=card.x25519.hex(),
            ed25519=card.ed25519.hex(),
            relay=card.relay,
            nostr=card.nostr_relays,
        )


def rotated_at(db: Database) -> float:
    return float(db.value("SELECT rotated_at FROM profile"))


def our_name(db: Database) -> str:
    return str(db.cached("SELECT name FROM profile")[0][0])


def ca_of(db: Database) -> Callable[[], str | None]:
    """Give what `Relays` asks for the certificates of `--ca-file`."""
    return partial(key_values.get, db, key_values.CA)


def strip_for_backup(db: Database, now: float) -> None:
    """Take out of a copy of a home what must never come back, or be found by a thief.

    A ratchet that went back in time would use its keys twice, and an invite would work twice.
    The keys that envelopes are sealed to go too, so that a backup opens no past traffic.
    """
    profile = Profile.of(db)
    profile.bearer = None
    for _ in ("current", "previous"):
        profile.rotate(db, now)
    for table in ("invites", "leases", "waits", "project_readers", "handed"):
        db.run(f"DELETE FROM {table}")
    conversations.forget_hold_notices(db)
    channels.restart_all(db)
    second_copy.forget(db)
    key_values.put(db, key_values.RESTORED_AT, now)
