"""The routes that `recado listen --sento` adds."""

import hashlib
import math
import secrets
import time
from collections import defaultdict, deque
from typing import TypeVar

import msgspec
from aiohttp import web

from recado import limits
from recado.contacts import lifecycle, requests
from recado.contacts.requests import Request
from recado.gateways.sento import pairing, wire
from recado.gateways.sento.pairing import Link
from recado.messages import text
from recado.protocol.batch import Item
from recado.protocol.direct import is_same
from recado.protocol.wire import encode
from recado.store.home import Home
from recado.store.peers import ACTIVE, INVITED, Peer
from recado.store.registry import store
from recado.transport.direct import Place
from recado.util.http_server import CLOCK_REFUSAL, body_of, forbidden, is_fresh, origin_of

T = TypeVar("T")

_BODY_BYTES = 13 * limits.SENTO_CHARS  # every character as a pair of JSON escapes


class Gateway:
    def __init__(self, home: Home) -> None:
        self._home = home
        self._db = home.db
        self._recent: defaultdict[int, deque[float]] = defaultdict(
            lambda: deque(maxlen=limits.SENTO_PER_MINUTE)
        )

    def routes(self) -> list[web.RouteDef]:
        return [
            web.post("/message", self._message),
            web.post("/pair-request", self._pair_request),
            web.post("/pair-confirm", self._pair_confirm),
        ]

    async def _message(self, request: web.Request) -> web.Response:
        body = await body_of(request, _BODY_BYTES)
        link, peer = self._signer(body, request.headers.get(wire.SIGNATURE, ""))
        if (message := wire.read_message(body)) is None:
            raise web.HTTPBadRequest(text="It needs from, to, message and timestamp.")
        if message.sender != link.name:  # such as a message of our own, sent back
            raise forbidden()
        stamps = message.timestamp, request.headers.get(wire.TIMESTAMP, message.timestamp)
        if not all(map(is_fresh, stamps)):
            raise web.HTTPBadRequest(text=CLOCK_REFUSAL)
        if not 0 < len(message.message) <= limits.SENTO_CHARS:
            raise web.HTTPBadRequest(text=f"A message has 1 to {limits.SENTO_CHARS:,} characters.")
        id, now = hashlib.sha256(peer.fingerprint + body).digest()[:16], self._home.now()
        if not self._db.run("SELECT 1 FROM messages WHERE id = ? AND peer = ?", id, peer.id):
            self._spend(peer.id)
            item = Item(id, text.TEXT, int(now * 1000), encode(text.Text(message.message)))
            with self._home.write():
                self._db.run("UPDATE channels SET last_contact = ? WHERE id = ?", now, peer.id)
                self._home.kinds.on_arrival[text.TEXT](peer.id, store(self._db, peer.id, (item,)))
        return web.Response(text="ok")

    async def _pair_request(self, request: web.Request) -> web.Response:
        asked = await _parse(request, wire.PairRequest)
        db, place = self._db, str(Place(origin_of(request), asked.from_port))
        with self._home.write():
            waiting = [each for each in requests.remembered(self._home) if each.gateway]
            is_blocked = Peer.find(db, "blocked AND place = ?", place)
            if not is_blocked and all(each.place != place for each in waiting):
                if sum(not each.rejected for each in waiting) >= limits.SENTO_REQUESTS:
                    raise web.HTTPTooManyRequests(text="Too many requests are waiting.")
                id, name = secrets.token_bytes(32), asked.from_name[: limits.NAME_CHARS]
                Link(id, asked.from_name, pairing.our_name(db, place)).save(db)
                details = id, b"", asked.from_code.encode(), name, "", self._home.now()
                Request(secrets.token_hex(4), *details, gateway=wire.GATEWAY, place=place).save(db)
        return web.Response(text="pending")

    async def _pair_confirm(self, request: web.Request) -> web.Response:
        confirm = await _parse(request, wire.PairConfirm)
        with self._home.write():
            peer = self._asked(origin_of(request), confirm.port)
            if not confirm.accepted:
                lifecycle.end(self._home, peer, "They declined to pair.", tell_them=False)
            elif confirm.secret and confirm.name:
                link = Link.get(self._db, peer.fingerprint)
                link.name, link.secret, link.confirmed = confirm.name, confirm.secret, True
                link.save(self._db)
                peer.hear_name(self._db, confirm.name)
                peer.quote = confirm.code or peer.quote
                lifecycle.begin(self._home, peer, b"")
                pairing.supersede(self._home, peer, link)
            else:
                raise web.HTTPBadRequest(text="It needs a secret and a name.")
        return web.Response(text="ok")

    def _signer(self, body: bytes, signature: str) -> tuple[Link, Peer]:
        for link in Link.where(self._db, "secret IS NOT NULL"):
            if is_same(wire.sign(link.secret or "", body), signature.strip().lower()):
                peer = Peer.with_fingerprint(self._db, link.id)
                if peer and peer.state == ACTIVE:
                    return link, peer
        raise forbidden()

    def _asked(self, host: str, port: int | None) -> Peer:
        since = self._home.now() - limits.SENTO_ANSWER
        open_now = Peer.where(self._db, "place != '' AND state = ? AND since > ?", INVITED, since)
        there = [peer for peer in open_now if pairing.place_of(peer).host == host]
        if len(there) > 1:
            there = [peer for peer in there if pairing.place_of(peer).port == port]
        if not there:
            raise web.HTTPForbidden(text="No request to that host is open.")
        return there[0]

    def _spend(self, peer: int) -> None:
        recent, now = self._recent[peer], time.monotonic()
        if len(recent) == recent.maxlen and (wait := recent[0] + limits.MINUTE - now) > 0:
            later = {"Retry-After": str(math.ceil(wait))}
            raise web.HTTPTooManyRequests(text="Too many messages.", headers=later)
        recent.append(now)


async def _parse(request: web.Request, shape: type[T]) -> T:
    try:
        return msgspec.json.decode(await body_of(request, 4 * limits.KIB), type=shape, strict=False)
    except (ValueError, RecursionError):
        raise web.HTTPBadRequest(text="A field is missing or malformed.") from None
