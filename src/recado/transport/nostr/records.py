"""Cards and other small records on Nostr relays."""

import time
from collections.abc import Iterable
from contextlib import suppress

from recado.errors import Malformed
from recado.protocol import nostr_events
from recado.protocol.card import verify_card
from recado.protocol.nostr import Event, Key
from recado.protocol.quote import quote_of
from recado.transport.nostr.link import NostrLink
from recado.transport.nostr.pool import NostrPool


async def look_up(
    pool: NostrPool, urls: Iterable[str], quote: str, publisher: bytes | None
) -> list[bytes]:
    """The well-signed cards with that quote. Without `publisher`, a flood may crowd them out."""

    async def ask(link: NostrLink) -> list[bytes]:
        return cards_in(await link.query(nostr_events.card_records(quote, publisher)), quote)

    return await pool.gather(urls, ask)


def cards_in(events: list[Event], quote: str) -> list[bytes]:
    found = []
    for event in events:
        with suppress(Malformed):
            signed = nostr_events.card_in(event, quote)
            if quote_of(verify_card(signed).fingerprint) == quote:
                found.append(signed)
    return found


async def published_by(link: NostrLink, publisher: Key, quote: str) -> list[Event]:
    """What one relay has of our own card."""
    return await link.query(nostr_events.card_records(quote, bytes.fromhex(publisher.public)))


async def publish_card(
    link: NostrLink, publisher: Key, quote: str, signed_card: bytes, published: list[Event]
) -> None:
    """Put our card in the place of what is `published`, unless it is that already."""
    if signed_card not in cards_in(published, quote):
        # Of two events of one second, a relay may keep either.
        now = max([time.time(), *(event.created_at + 1 for event in published)])
        await link.publish(nostr_events.card_record(publisher, quote, signed_card, now))
