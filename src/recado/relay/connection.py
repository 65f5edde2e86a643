"""One client's WebSocket: its operations in order, and the push of new mail."""

import asyncio
import hmac
import ipaddress
import itertools
import logging
import secrets
import time
from collections.abc import Hashable, Iterable
from contextlib import suppress

from aiohttp import WSMsgType, web

from recado import limits
from recado.errors import Malformed, StorageError
from recado.protocol import frames, listing, wire
from recado.protocol.address import host_of, is_loopback
from recado.protocol.card import Card, verify_card, verify_registration, verify_signature
from recado.protocol.quote import PREFIX_BITS
from recado.rate import RateLimit
from recado.relay.store import REQUESTS, Refusal, Store

log = logging.getLogger(__name__)


class Hub:
    """What all connections share."""

    def __init__(self, store: Store, urls: Iterable[str], deposit_rate: float) -> None:
        self.store = store
        self.urls = frozenset(urls)
        self.deposits = RateLimit(deposit_rate, 1)
        self.strangers = RateLimit(limits.STRANGER_CALLS_PER_MINUTE, limits.MINUTE)
        self.owners: dict[bytes, Connection] = {}


class Connection:
    def __init__(self, hub: Hub, socket: web.WebSocketResponse, client: str, local: str) -> None:
        self._hub = hub
        self._socket = socket
        self._client = _network_of(client)
        self._local = local
        self._challenge: bytes | None = None
        self._owner: bytes | None = None
        self._hungry = False  # the last `Collect` found nothing
        self._pushing: asyncio.Task[None] | None = None

    async def serve(self) -> None:
        """A frame is read only once the last is answered, so a flood slows only its sender."""
        try:
            async for frame in self._socket:
                if frame.type not in (WSMsgType.BINARY, WSMsgType.TEXT):
                    break
                data = frame.data if frame.type is WSMsgType.BINARY else b""
                await self._answer_all(frames.read_requests(data))
        finally:
            self._log_out()

    def notice_mail(self) -> None:
        if self._hungry:
            self._hungry = False
            self._pushing = asyncio.create_task(self._push())

    async def _push(self) -> None:
        with suppress(ConnectionError, TimeoutError):
            await self._send([await self._answer(frames.Collect(frames.UNASKED, []))])

    async def _answer_all(self, requests: list[frames.Request | frames.Refused]) -> None:
        for deposits, run in itertools.groupby(requests, lambda r: isinstance(r, frames.Deposit)):
            group = list(run)
            if deposits and len(group) > 1:  # side by side, they share a commit
                await self._send(await asyncio.gather(*map(self._answer, group)))
            else:
                for request in group:
                    await self._send([await self._answer(request)])

    async def _send(self, replies: list[frames.Reply]) -> None:
        async with asyncio.timeout(limits.CALL_TIMEOUT):
            await self._socket.send_bytes(wire.encode(replies))

    async def _answer(self, request: frames.Request | frames.Refused) -> frames.Reply:
        try:
            match request:
                case frames.Refused():
                    return request
                case frames.Collect():
                    return frames.Mail(request.ref, await self._collect(request))
                case _:
                    return frames.Done(request.ref, await self._perform(request))
        except Refusal as refusal:
            return frames.Refused(request.ref, refusal.code, refusal.retry_after, refusal.card)
        except Malformed as error:
            return frames.Refused(request.ref, error.code)
        except StorageError as error:
            log.error("%s", error)
            return frames.Refused(request.ref, "relay_storage", limits.RETRY_CEILING)

    async def _perform(self, request: frames.Request) -> object:
        match request:
            case frames.Deposit():
                await self._deposit(request)
            case frames.Holds():
                return await self._hub.store.holds(request.to, request.digest)
            case frames.Pin():
                self._spend("pin")
                return await self._hub.store.pin(
                    request.slot, request.step, request.body, time.time()
                )
            case frames.Peek():
                return await self._hub.store.peek(request.slot, request.step, time.time())
            case frames.Put():
                return await self._hub.store.put_chunk(self._require_owner(), request, time.time())
            case frames.Get():
                return await self._hub.store.get_chunk(request.owner, request.file, request.offset)
            case frames.Drop():
                await self._hub.store.drop_file(self._require_owner(), request.file)
            case frames.Advertise():
                self._spend("advertise")
                verified = listing.verify(request.listing, time.time())
                await self._hub.store.advertise(request.listing, verified)
            case frames.Withdraw():
                self._spend("advertise")
                if signed := await self._hub.store.listing(request.listing):
                    author = listing.read(signed).author.ed25519
                    verify_signature(author, listing.WITHDRAWN + request.listing, request.signature)
                    await self._hub.store.withdraw(request.listing)
            case frames.Search():
                self._spend("search")
                return await self._hub.store.search(request, time.time())
            case frames.Challenge():
                self._challenge = secrets.token_bytes(32)
                return self._challenge
            case frames.Register():
                return await self._register(request)
            case frames.Login():
                await self._log_in(request)
            case frames.Publish():
                owner = self._require_owner()
                self._require_this_relay(verify_card(request.card, owner))
                await self._hub.store.publish(owner, request.card, request.token_hashes)
            case frames.Lookup():
                self._spend("lookup")
                free_bits = 256 - PREFIX_BITS
                low = request.prefix << free_bits
                high = low | (1 << free_bits) - 1
                return await self._hub.store.cards_between(low.to_bytes(32), high.to_bytes(32))
        return None

    async def _register(self, request: frames.Register) -> bytes:
        self._spend("register")
        challenge, self._challenge = self._challenge, None
        if challenge is None:
            raise Refusal("no_challenge")
        card = verify_registration(request.card, challenge, request.proof)
        self._require_this_relay(card)
        bearer = secrets.token_bytes(32)
        await self._hub.store.register(card.fingerprint, request.card, frames.digest(bearer))
        return bearer

    async def _log_in(self, request: frames.Login) -> None:
        expected = await self._hub.store.bearer_hash(request.fingerprint)
        if expected is None or not hmac.compare_digest(expected, frames.digest(request.bearer)):
            raise Refusal("unknown_bearer")
        self._log_out()
        # A courier that was replaced must not publish its outdated tokens when it wakes up.
        if earlier := self._hub.owners.get(request.fingerprint):
            earlier._displace()
        self._owner = request.fingerprint
        self._hub.owners[self._owner] = self

    def _displace(self) -> None:
        self._log_out()
        self._pushing = asyncio.create_task(self._push())  # tells it that it is logged out

    def _log_out(self) -> None:
        if self._owner is not None:
            del self._hub.owners[self._owner]
        self._owner, self._hungry = None, False

    async def _collect(self, request: frames.Collect) -> list[tuple[int, bytes]]:
        owner = self._require_owner()
        self._hungry = False
        page = await self._hub.store.collect(owner, request.done)
        self._hungry = not page
        return page

    async def _deposit(self, request: frames.Deposit) -> None:
        if request.token is None:
            token_hash, largest = REQUESTS, limits.REQUEST_BYTES
            self._spend("request")
        else:
            token_hash, largest = frames.digest(request.token), limits.ENVELOPE_BYTES
            _spend(self._hub.deposits, token_hash)
        if len(request.envelope) > largest:
            raise Refusal("too_large")
        await self._hub.store.deposit(request.to, token_hash, request.envelope, time.time())
        if recipient := self._hub.owners.get(request.to):
            recipient.notice_mail()

    def _spend(self, call: str) -> None:
        _spend(self._hub.strangers, (call, self._client))

    def _require_owner(self) -> bytes:
        if self._owner is None:
            raise Refusal("not_logged_in")
        return self._owner

    def _require_this_relay(self, card: Card) -> None:
        """The Host header is no guide: a relay that passes on our challenge can write any."""
        host = host_of(card.relay or "")
        by_address = host == self._local or (is_loopback(host) and is_loopback(self._local))
        if card.relay not in self._hub.urls and not by_address:
            raise Refusal("wrong_relay")


def _spend(limit: RateLimit, key: Hashable) -> None:
    if wait := limit.spend(key, time.monotonic()):
        raise Refusal("rate_limited", wait)


def _network_of(address: str) -> str:
    """One IPv6 customer has a whole /64 to ask from."""
    return str(ipaddress.ip_network(f"{address}/64", strict=False)) if ":" in address else address
