"""The keys and events that make a mailbox of Nostr relays."""

import base64
import secrets
from collections.abc import Iterable
from functools import lru_cache

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305
from cryptography.hazmat.primitives.kdf.scrypt import Scrypt

from recado import limits
from recado.errors import Malformed
from recado.protocol.card import NostrInbox
from recado.protocol.nostr import APP_DATA, DELETION, GIFT_WRAP, LOGIN, Event, Filter, Key, expiring

_CARD_LIFETIME = 365 * limits.DAY  # each rotation publishes it anew
_NONCE_BYTES = 12


def inbox_key(secret: bytes) -> Key:
    return Key("inbox", secret)


def publisher_key(secret: bytes) -> Key:
    return Key("publisher", secret)


def inbox_on(relays: Iterable[str], secret: bytes) -> NostrInbox:
    """The card's entry for the mailbox of that secret."""
    keys = inbox_key(secret), publisher_key(secret)
    return NostrInbox(tuple(relays), *(bytes.fromhex(key.public) for key in keys))


def drop_key(token: bytes) -> Key:
    """The key that signs a friend's deposits. Both know it, so the recipient can delete them."""
    return Key("drop", token)


def link_key(secret_hash: bytes) -> Key:
    """The drop key of whoever holds an invite link."""
    return Key("link", secret_hash)


def request_key(fingerprint: bytes) -> Key:
    """The drop key of anyone who has the recipient's card."""
    return Key("request", fingerprint)


def pairing_key(slot: int) -> Key:
    """The key that both sides of a pairing write its steps with. It is as public as the slot."""
    return Key("pairing", slot.to_bytes(8))


def deposit(key: Key, inbox: str, fragment: bytes, created_at: float) -> Event:
    tags = [["p", inbox], expiring(created_at + limits.RETENTION)]
    return key.sign(GIFT_WRAP, tags, _encoded(fragment), created_at)


def deposits(inbox: str, authors: Iterable[str], limit: int) -> Filter:
    return Filter(frozenset([GIFT_WRAP]), limit, frozenset(authors), p=frozenset([inbox]))


def deletion(key: Key, ids: Iterable[str], now: float) -> Event:
    tags = [*(["e", id] for id in ids), ["k", str(GIFT_WRAP)], expiring(now + limits.DAY)]
    return key.sign(DELETION, tags, "", now)


def login(key: Key, relay: str, challenge: str, now: float) -> Event:
    return key.sign(LOGIN, [["relay", relay], ["challenge", challenge]], "", now)


def record(key: Key, name: str, value: bytes, now: float, lifetime: float) -> Event:
    """An addressable event, which replaces that key's older one of the same name."""
    return key.sign(APP_DATA, [["d", name], expiring(now + lifetime)], _encoded(value), now)


def records(author: str | None, name: str | None = None) -> Filter:
    """Asks for one author's records or everyone's, of one name or of any.

    Never for several names: some relays then answer with the first alone.
    """
    authors, names = (frozenset([each]) if each else None for each in (author, name))
    return Filter(frozenset([APP_DATA]), 10 if author else limits.NOSTR_PAGE, authors, d=names)


def content_of(event: Event) -> bytes:
    try:
        return base64.b64decode(event.content, validate=True)
    except ValueError:
        raise Malformed("bad_event") from None


def card_record(publisher: Key, quote: str, signed_card: bytes, now: float) -> Event:
    """A card as it is published: found, and read, only by those who know its quote."""
    name, cipher = _secrets_of(quote)
    nonce = secrets.token_bytes(_NONCE_BYTES)
    sealed = nonce + cipher.encrypt(nonce, signed_card, None)
    return record(publisher, name, sealed, now, _CARD_LIFETIME)


def card_records(quote: str, publisher: bytes | None) -> Filter:
    return records(publisher.hex() if publisher else None, _secrets_of(quote)[0])


def card_in(event: Event, quote: str) -> bytes:
    """Decrypt a published card. Anyone who knows the quote can make one, so verify it."""
    sealed = content_of(event)
    try:
        return _secrets_of(quote)[1].decrypt(sealed[:_NONCE_BYTES], sealed[_NONCE_BYTES:], None)
    except (InvalidTag, ValueError):
        raise Malformed("bad_event") from None


@lru_cache(256)
def _secrets_of(quote: str) -> tuple[str, ChaCha20Poly1305]:
    """The name and cipher of a card's record. A quote has 55 bits, so a guess is made costly."""
    derived = Scrypt(b"recado/1 nostr card", 64, n=2**12, r=8, p=1).derive(quote.encode())
    return derived[:32].hex(), ChaCha20Poly1305(derived[32:])


def _encoded(value: bytes) -> str:
    return base64.b64encode(value).decode()
