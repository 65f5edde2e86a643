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
from recado.contacts import lifecycle
from recado.gateways.sento import pairing, wire
from recado.gateways.sento.pairing import Link
from recado.messages import text
from recado.policy import quota
from recado.protocol.batch import Item
from recado.protocol.delivery import BatchArrived
from recado.protocol.direct import is_same
from recado.protocol.wire import encode
from recado.store import arrivals, channels, messages
from recado.store.home import Home
from recado.store.peers import Endpoint, Friendship, GatewayContact
from recado.store.requests import RequestRow
from recado.transport.direct import Place
from recado.util.http_server import CLOCK_REFUSAL, body_of, forbidden, is_fresh, origin_of

T = TypeVar("T")

_BODY_BYTES = 13 * limits.SENTO_CHARS  # every character as a pair of JSON escapes


class SentoRoutes:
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
        link, contact = self._signer(body, request.headers.get(wire.SIGNATURE, ""))
        if (message := wire.read_message(body)) is None:
            raise web.HTTPBadRequest(text="It needs from, to, message and timestamp.")
        if message.sender != link.name:  # such as a message of our own, sent back
            raise forbidden()
        stamps = message.timestamp, request.headers.get(wire.TIMESTAMP, message.timestamp)
        if not all(map(is_fresh, stamps)):
            raise web.HTTPBadRequest(text=CLOCK_REFUSAL)
        if not 0 < len(message.message) <= limits.SENTO_CHARS:
            raise web.HTTPBadRequest(text=f"A message has 1 to {limits.SENTO_CHARS:,} characters.")
        # By its content, so that a message which they post twice is stored once.
        id, now = hashlib.sha256(contact.key + body).digest()[:16], time.time()
        if not messages.find(self._db, contact.id, id, is_outgoing=False):
            self._spend(contact.id)
            item = Item(id, text.TEXT, int(now * 1000), encode(text.Text(message.message)))
            with self._home.write():
                if not quota.takes(self._home, contact.id, [item]):
                    raise web.HTTPInsufficientStorage(text="Too much of yours is unread.")
                channels.apply(self._db, contact.id, BatchArrived(now))
                new = arrivals.store(self._db, contact.id, [item])
                self._home.registry.kinds[text.TEXT].on_arrival(self._home, contact.id, new)
        return web.Response(text="ok")

    async def _pair_request(self, request: web.Request) -> web.Response:
        asked = await _parse(request, wire.PairRequest)
        db, place = self._db, str(Place(origin_of(request), asked.from_port))
        with self._home.write():
            earlier = [each for each in RequestRow.remembered(db) if each.gateway]
            if not pairing.blocked_at(db, place) and all(each.place != place for each in earlier):
                if sum(not each.rejected for each in earlier) >= limits.SENTO_REQUESTS:
                    raise web.HTTPTooManyRequests(text="Too many requests are waiting.")
                row = RequestRow(
                    id=secrets.token_hex(4),
                    fingerprint=secrets.token_bytes(32),
                    card=b"",
                    token=asked.from_code.encode(),
                    name=asked.from_name[: limits.NAME_CHARS],
                    note="",
                    heard_at=time.time(),
                    gateway=wire.GATEWAY,
                    place=place,
                )
                row.save(db)
                Link(row.fingerprint, asked.from_name, pairing.our_name(db, place)).save(db)
        return web.Response(text="pending")

    async def _pair_confirm(self, request: web.Request) -> web.Response:
        confirm = await _parse(request, wire.PairConfirm)
        with self._home.write():
            contact = self._asked(origin_of(request), confirm.port)
            if not confirm.accepted:
                endpoint = Endpoint.get(self._db, contact.id)
                lifecycle.end(self._home, endpoint, "They declined to pair.", tell_them=False)
            elif confirm.secret and confirm.name:
                link = Link.get(self._db, contact.key)
                link.name, link.secret, link.confirmed = confirm.name, confirm.secret, True
                pairing.begin(self._home, contact, link)
                contact.code = confirm.code or contact.code
                contact.save(self._db)
            else:
                raise web.HTTPBadRequest(text="It needs a secret and a name.")
        return web.Response(text="ok")

    def _signer(self, body: bytes, signature: str) -> tuple[Link, GatewayContact]:
        """The friend whose secret signed this body."""
        for link in Link.with_secrets(self._db):
            if is_same(wire.sign(link.secret or "", body), signature.strip().lower()):
                contact = GatewayContact.with_key(self._db, link.id)
                if contact and contact.state == Friendship.ACTIVE:
                    return link, contact
        raise forbidden()

    def _asked(self, host: str, port: int | None) -> GatewayContact:
        """The agent on that host whom we asked lately. Only its address proves a confirmation."""
        since = time.time() - limits.SENTO_ANSWER
        there = [
            contact
            for contact in GatewayContact.behind(self._db, wire.GATEWAY)
            if contact.state == Friendship.INVITED
            and contact.since > since
            and pairing.place_of(contact).host == host
        ]
        if len(there) > 1:
            there = [contact for contact in there if pairing.place_of(contact).port == port]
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
