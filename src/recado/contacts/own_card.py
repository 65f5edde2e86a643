"""Keeping our own card true, and our friends told of it, inside the caller's transaction."""

import time
from collections.abc import Sequence
from contextlib import suppress

from msgspec.structs import replace

from recado import limits
from recado.contacts import lifecycle, local_relays
from recado.errors import Malformed, RecadoError, listed
from recado.protocol import link_marks, nostr_events, wire
from recado.protocol.card import CAPS, NOSTR, Card, can_be_overtaken, read_card, verify_card
from recado.protocol.frames import digest
from recado.protocol.quote import quote_of
from recado.store import channels, invites, key_values, nostr, second_copy, sync_requests
from recado.store.peers import Endpoint
from recado.store.profile import Profile
from recado.util.sqlite import Database


def move(db: Database, relay: str | None, nostr_relays: Sequence[str] = ()) -> bool:
    """Put our mailbox at a recado relay, on Nostr, or nowhere. Says whether that is a change."""
    inbox = nostr_events.inbox_on(nostr_relays, nostr.secret(db)) if nostr_relays else None
    profile = Profile.of(db)
    if (relay, inbox) == (profile.relay, None if profile.relay else nostr.inbox(db)):
        return False
    local_relays.keep_those_in_use(db)
    profile.left_relay = profile.left_relay or profile.relay
    profile.keys, profile.bearer = profile.identity.moved(relay, time.time(), inbox).dumped, None
    profile.save(db)
    nostr.set_inbox(db, inbox)
    sync_requests.request(db)
    _announce(db)
    return True


def is_outdated(db: Database) -> bool:
    """Whether `refresh` has anything to do."""
    card = Profile.of(db).identity.card
    return _true_card(db) != card or key_values.get(db, key_values.ANNOUNCED) != _news(db)


def refresh(db: Database) -> None:
    """Make the card say what is so, and tell friends what no relay would.

    That also mends a card that a process of the first release has made, which drops what it does
    not know.
    """
    profile = Profile.of(db)
    if profile.relay and nostr.inbox(db):
        nostr.set_inbox(db, None)
    if (card := _true_card(db)) != profile.identity.card:
        profile.keys = profile.identity.amended(card).dumped
        profile.save(db)
        sync_requests.request(db)
    if key_values.get(db, key_values.ANNOUNCED) != _news(db):
        _announce(db)


def recover_from_old_copy(db: Database, published: bytes, *, has_ousted_us: bool) -> bool:
    """Make a newer card than the one at our mailbox, if another copy of our identity made that.

    This home lacks that card's keys, and has stale ratchets. The owner is alarmed too, unless the
    card can be that of the home which this one was restored from. It cannot if its maker
    `has_ousted_us`: took the mailbox from this very home.
    """
    with suppress(Malformed):
        ours = Profile.of(db)
        me = ours.identity
        serial = verify_card(published, me.fingerprint).serial
        if serial >= me.card.serial and published != me.signed_card:
            restored_at = key_values.get(db, key_values.RESTORED_AT)
            if has_ousted_us or restored_at is None or serial > restored_at + limits.RESTORE_SKEW:
                second_copy.note(db)
            if not can_be_overtaken(serial, time.time()):
                return False
            ours.rotate(db, time.time(), above=serial)
            channels.restart_all(db)
            _announce(db)
            return True
    return False


def unable_to_follow(db: Database) -> list[Endpoint]:
    """Those who could no longer write to us if we moved to Nostr."""
    keyed = (endpoint for endpoint in Endpoint.current(db) if not endpoint.gateway)
    return [endpoint for endpoint in keyed if NOSTR not in read_card(endpoint.card).caps]


def require_able_to_answer(db: Database, theirs: Card) -> None:
    """Refuse a new friend whose release could never write to our mailbox."""
    if Profile.of(db).nostr and NOSTR not in theirs.caps:
        raise needs_upgrade([quote_of(theirs.fingerprint)])


def needs_upgrade(friends: list[str]) -> RecadoError:
    return RecadoError(
        "upgrade_needed",
        f"A mailbox on Nostr needs recado 0.2, which is newer than that of: {listed(friends)}.",
        "Ask them to upgrade and run `recado doctor`, or use a recado relay.",
    )


def _true_card(db: Database) -> Card:
    card = Profile.of(db).identity.card
    marks = b"".join(link_marks.mark(*closed) for closed in invites.closed_ones(db).items())
    inbox = None if card.relay else nostr.inbox(db)
    return replace(card, caps=CAPS, nostr=inbox, closed_links=marks)


def _news(db: Database) -> bytes:
    """What friends need to be told: a recado relay tells them of new keys itself."""
    card = Profile.of(db).identity.card
    return digest(wire.encode([card.caps, card.nostr, card.header if card.nostr else None]))


def _announce(db: Database) -> None:
    key_values.put(db, key_values.ANNOUNCED, _news(db))
    lifecycle.greet_all(db)
