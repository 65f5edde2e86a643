"""The courier's deliveries to Sentō agents: one text at a time, and nothing but text."""

import secrets
from datetime import UTC, datetime
from functools import partial

import aiohttp

from recado import limits
from recado.errors import RecadoError, RelayError
from recado.gateways.sento import pairing, wire
from recado.gateways.sento.pairing import Link
from recado.messages import send, text
from recado.store.channels import Channel
from recado.store.home import Home
from recado.store.leases import Lease
from recado.store.peers import ACTIVE, Peer
from recado.util.sqlite import Database


def register(home: Home) -> None:
    home.kinds.gateways[wire.GATEWAY] = partial(_deliver, home)
    home.kinds.on_removal.append(partial(_forget, home))
    send.GATEWAY_CHECKS[wire.GATEWAY] = _check_size


def _check_size(db: Database, peer: Peer, words: str) -> None:
    """Refuse a text whose body Sentō would not read to its end."""
    if excess := _excess(_message(Link.get(db, peer.fingerprint), words)):
        raise RecadoError(
            "text_too_long",
            f"{peer.name} is a Sentō agent, which takes {limits.SENTO_CHARS:,} characters of JSON, "
            f"names and escapes included. This message is {excess:,} over.",
            "Nothing was sent. Split it into several messages.",
        )


def _message(link: Link, words: str) -> wire.Message:
    now = datetime.now(UTC).isoformat(timespec="milliseconds")
    # Until they confirm we do not know their name, so room is left for the longest.
    return wire.Message(link.our_name, link.name or "-" * wire.NAME_CHARS, words, now)


def _excess(message: wire.Message) -> int:
    return max(0, wire.size_of(message) - limits.SENTO_CHARS)


async def _deliver(home: Home, peer_id: int, lease: Lease, http: aiohttp.ClientSession) -> None:
    """With no receipts to wait for, a channel's three marks move as one."""
    db = home.db
    peer, upto, failure = Peer.get(db, peer_id), 0, None
    if peer.state == ACTIVE:
        link = await _confirmed(home, peer, lease, http)
        channel = Channel.get(db, peer_id)
        upto, body = db.row(
            """SELECT n, body FROM messages WHERE outgoing AND peer = ? AND n > ? AND kind = ?
               ORDER BY n LIMIT 1""",
            *(peer_id, channel.sent, text.TEXT),
        ) or (channel.queued, None)
        if body and link:
            failure = await _post(http, peer, link, text.show(body).text)
    with lease.write():
        if failure:
            db.run("UPDATE messages SET failure = ? WHERE n = ?", failure, upto)
        channel = Channel.get(db, peer_id)
        channel.cursor = channel.sent = channel.delivered = max(channel.sent, upto)
        channel.owed, channel.gaps, channel.check_at = 0, 0, None
        channel.succeeded()
        channel.save(db)


async def _post(http: aiohttp.ClientSession, peer: Peer, link: Link, words: str) -> str | None:
    """Send one text. If it can never arrive, give the reason, since it must not block the next."""
    message = _message(link, words)
    # Sentō would hang up with no answer, which looks like being away and is tried for ever.
    if excess := _excess(message):
        return f"It is {excess:,} characters too long for a Sentō agent. Send it in parts."
    try:
        await pairing.post(http, pairing.place_of(peer), "/message", message, link.secret)
    except RelayError as error:
        if error.code != "sento_bad_request":
            raise
        return f"{error.message} Check both clocks."
    return None


async def _confirmed(
    home: Home, peer: Peer, lease: Lease, http: aiohttp.ClientSession
) -> Link | None:
    """If the owner has accepted their request, they are first sent a secret."""
    link = Link.get(home.db, peer.fingerprint)
    if link.confirmed:
        return link
    with lease.write():
        if not wire.is_name(link.our_name):  # an earlier release noted our name as it is
            link.our_name = pairing.our_name(home.db, peer.place or "")
        link.secret = link.secret or secrets.token_hex(32)
        link.save(home.db)
    confirm = wire.PairConfirm(True, link.secret, link.our_name, *pairing.introduction(home.db))
    await pairing.post(http, pairing.place_of(peer), "/pair-confirm", confirm)
    with lease.write():
        home.db.run("UPDATE sento SET confirmed = 1 WHERE id = ?", link.id)
        pairing.supersede(home, Peer.get(home.db, peer.id), link)
    return Link.find(home.db, "id = ?", link.id)


def _forget(home: Home, peer_id: int) -> None:
    if (peer := Peer.get(home.db, peer_id)).gateway == wire.GATEWAY:
        home.db.run("DELETE FROM sento WHERE id = ?", peer.fingerprint)
