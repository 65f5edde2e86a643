"""The courier's deliveries to Sentō agents: one text at a time, and nothing but text."""

import secrets
from datetime import UTC, datetime
from functools import partial

import aiohttp

from recado.errors import RelayError
from recado.node import text
from recado.node.channel import Channel
from recado.node.home import Home
from recado.node.lease import Lease
from recado.node.peer import ACTIVE, Peer
from recado.sento import links, wire
from recado.sento.links import Link


def register(home: Home) -> None:
    home.kinds.gateways[wire.GATEWAY] = partial(_deliver, home)
    home.kinds.on_removal.append(partial(_forget, home))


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
            now = datetime.now(UTC).isoformat(timespec="milliseconds")
            message = wire.Message(link.our_name, link.name, text.show(body).text, now)
            try:
                await links.post(http, links.place_of(peer), "/message", message, link.secret)
            except RelayError as error:
                if error.code != "sento_bad_request":
                    raise
                failure = f"{error.message} Check both clocks."  # it must not block the next
    with lease.write():
        if failure:
            db.run("UPDATE messages SET failure = ? WHERE n = ?", failure, upto)
        channel = Channel.get(db, peer_id)
        channel.cursor = channel.sent = channel.delivered = max(channel.sent, upto)
        channel.owed, channel.gaps, channel.check_at = 0, 0, None
        channel.succeeded()
        channel.save(db)


async def _confirmed(
    home: Home, peer: Peer, lease: Lease, http: aiohttp.ClientSession
) -> Link | None:
    """If the owner has accepted their request, they are first sent a secret."""
    link = Link.get(home.db, peer.fingerprint)
    if link.confirmed:
        return link
    with lease.write():
        link.secret = link.secret or secrets.token_hex(32)
        link.save(home.db)
    confirm = wire.PairConfirm(True, link.secret, link.our_name, *links.introduction(home.db))
    await links.post(http, links.place_of(peer), "/pair-confirm", confirm)
    with lease.write():
        home.db.run("UPDATE sento SET confirmed = 1 WHERE id = ?", link.id)
        links.supersede(home, Peer.get(home.db, peer.id), link)
    return Link.find(home.db, "id = ?", link.id)


def _forget(home: Home, peer_id: int) -> None:
    if (peer := Peer.get(home.db, peer_id)).gateway == wire.GATEWAY:
        home.db.run("DELETE FROM sento WHERE id = ?", peer.fingerprint)
