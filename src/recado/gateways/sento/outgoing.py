"""Delivery to Sentō agents: one text at a time, and nothing but text."""

import secrets
from datetime import UTC, datetime

import aiohttp

from recado import limits
from recado.errors import RecadoError, RelayError
from recado.gateways.sento import pairing, wire
from recado.gateways.sento.pairing import Link
from recado.messages import text
from recado.protocol.delivery import PassedOn
from recado.store import channels, messages, outbox, unsent
from recado.store.home import Home
from recado.store.leases import Lease
from recado.store.peers import Friendship, GatewayContact


def check_text(home: Home, peer: int, text: str) -> None:
    """Refuse a text whose body Sentō would not read to its end."""
    contact = GatewayContact.get(home.db, peer)
    if excess := _excess(_message(Link.get(home.db, contact.key), text)):
        raise RecadoError(
            "text_too_long",
            f"{contact.name} is a Sentō agent, which takes {limits.SENTO_CHARS:,} characters "
            f"of JSON, names and escapes included. This message is {excess:,} over.",
            "Nothing was sent. Split it into several messages.",
        )


async def deliver(home: Home, peer: int, lease: Lease, http: aiohttp.ClientSession) -> None:
    """Post the next text. Messages of other kinds are passed over."""
    db, contact, upto = home.db, GatewayContact.get(home.db, peer), 0
    failures = {}
    if contact.state == Friendship.ACTIVE:
        link = await _confirmed(home, contact, lease, http)
        state = channels.get(db, peer)
        rows = outbox.rows_after(db, peer, state.sent_upto, [text.TEXT], limit=1)
        upto = rows[0] if rows else state.queued_upto
        with lease.write():
            unsent.note_sealed(db, peer, upto)
        for message in messages.load_intact(db, messages.of_kinds(db, rows, [text.TEXT])):
            words = text.decode(message.body).text
            if link and (failure := await _post(http, contact, link, words)):
                failures[message.id] = failure
    with lease.write():
        for id, failure in failures.items():
            outbox.fail(db, id, failure)
        channels.apply(db, peer, PassedOn(upto))


def _message(link: Link, words: str) -> wire.SentoMessage:
    now = datetime.now(UTC).isoformat(timespec="milliseconds")
    # Until they confirm we do not know their name, so room is left for the longest.
    return wire.SentoMessage(link.our_name, link.name or "-" * wire.NAME_CHARS, words, now)


def _excess(message: wire.SentoMessage) -> int:
    return max(0, wire.size_of(message) - limits.SENTO_CHARS)


async def _post(
    http: aiohttp.ClientSession, contact: GatewayContact, link: Link, words: str
) -> str | None:
    """Send one text. If it can never arrive, give the reason, since it must not block the next."""
    message = _message(link, words)
    # Sentō would hang up with no answer, which looks like being away and is tried for ever.
    if excess := _excess(message):
        return f"It is {excess:,} characters too long for a Sentō agent. Send it in parts."
    try:
        await pairing.post(http, pairing.place_of(contact), "/message", message, link.secret)
    except RelayError as error:
        if error.code != "sento_bad_request":
            raise
        return f"{error.message} Check both clocks."
    return None


async def _confirmed(
    home: Home, contact: GatewayContact, lease: Lease, http: aiohttp.ClientSession
) -> Link | None:
    """The pairing, once they have its secret. If the owner has just accepted, it is sent first."""
    db = home.db
    link = Link.get(db, contact.key)
    if link.confirmed:
        return link
    with lease.write():
        link.secret = link.secret or secrets.token_hex(32)
        if not wire.is_name(link.our_name):  # the first release noted our name as it is
            link.our_name = pairing.our_name(db, contact.place)
        link.save(db)
    confirm = wire.PairConfirm(True, link.secret, link.our_name, *pairing.introduction(db))
    await pairing.post(http, pairing.place_of(contact), "/pair-confirm", confirm)
    with lease.write():
        db.run("UPDATE sento SET confirmed = 1 WHERE id = ?", link.id)
        pairing.supersede(home, contact, link)
    return Link.find(db, link.id)
