"""From a quote, an address or a link to a card that we have checked ourselves."""

import time
from contextlib import suppress

from recado.errors import Malformed, RecadoError, listed
from recado.protocol.address import Target
from recado.protocol.card import can_be_overtaken, read_card, verify_card
from recado.protocol.quote import prefix_of, quote_of
from recado.transport.nostr import records
from recado.transport.relay import RelayLink, Relays


async def find_card(relays: Relays, target: Target, pinned: bytes | None) -> bytes:
    """Look someone up where the target says. A link, or `pinned`, fixes their keys."""
    link = target.invitation
    fingerprint = link.fingerprint if link else pinned
    if target.relay:
        return await card_at(await relays.link(target.relay), target.quote, fingerprint)
    publisher = link.publisher if link else None
    offered = await records.look_up(relays.nostr, target.nostr or (), target.quote, publisher)
    sound = (each for each in offered if can_be_overtaken(read_card(each).serial, time.time()))
    by_age = sorted(sound, key=lambda signed: read_card(signed).serial)
    newest = {read_card(signed).fingerprint: signed for signed in by_age}
    matches = [signed for theirs, signed in newest.items() if fingerprint in (theirs, None)]
    if len(matches) > 1:
        raise _ambiguous("those Nostr relays", target.quote)
    if not matches:
        raise RecadoError(
            "unknown_quote",
            f"Nobody with the quote {target.quote} was found on {listed(target.nostr or ())}.",
            "Check the words, or ask your friend to run `recado doctor` and send a new link.",
        )
    return matches[0]


async def card_at(link: RelayLink, quote: str, fingerprint: bytes | None) -> bytes:
    """The one card at a relay that has this quote. The relay is believed in nothing."""
    relay, prefix = link.url, prefix_of(quote)
    offered = await link.look_up(prefix)
    cards = {}
    for signed in offered:
        with suppress(Malformed):
            cards[verify_card(signed).fingerprint] = signed
    near = [f for f in cards if prefix_of(quote_of(f)) == prefix]
    if len(near) < len(offered):
        raise key_mismatch(relay)
    matches = [f for f in near if quote_of(f) == quote and fingerprint in (f, None)]
    if len(matches) == 1:
        return cards[matches[0]]
    if matches:
        raise _ambiguous(relay, quote)
    if near and not fingerprint:
        # The right word is not offered: it is the one check that this is who the owner meant.
        raise RecadoError(
            "wrong_check_word",
            f"The last word, '{quote.partition('.')[2]}', does not match the identity "
            "that the first four find.",
            "Ask your friend for their quote again.",
        )
    raise RecadoError(
        "unknown_quote",
        f"Nobody at {relay} has the quote {quote}.",
        "Check the words. A friend on another relay is added by their address, QUOTE@RELAY.",
    )


def key_mismatch(relay: str) -> RecadoError:
    return RecadoError(
        "key_mismatch",
        f"The relay at {relay} offered keys that are not your friend's current ones. "
        "They were refused.",
        "Nothing was sealed to them. If it lasts, your friend should move to another relay.",
    )


def _ambiguous(place: str, quote: str) -> RecadoError:
    return RecadoError(
        "ambiguous_quote",
        f"Several identities at {place} have the quote {quote}.",
        "One may be an impostor. Ask your friend for a link from `recado invite`.",
    )
