"""Pairing, for the host who makes the code and for the guest who types it."""

import asyncio
import logging
import secrets
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack, suppress

from aiohttp import web

from recado import limits
from recado.contacts import lifecycle
from recado.delivery import direct_sender
from recado.direct import rendezvous
from recado.direct.rendezvous import HttpRendezvous, LocalRendezvous, RelayRendezvous, Rendezvous
from recado.direct.server import EVERYWHERE, named_host
from recado.errors import Malformed, RecadoError, RelayError
from recado.protocol import direct, pairing
from recado.protocol.address import parse_place
from recado.protocol.card import read_card
from recado.protocol.pairing import DONE, GUEST, HOST, OPENING, VERDICT, Code, Exchange, Offer
from recado.protocol.quote import quote_of
from recado.results import Friend, FriendRequest
from recado.store import key_values, sync_requests
from recado.store.direct_addresses import DirectAddress
from recado.store.home import Home
from recado.store.peers import ACTIVE, REMOVED, Peer
from recado.store.profile import Profile
from recado.transport.direct import Place, Unreachable, usual_ports
from recado.transport.relay import Relays
from recado.util.http_server import serving
from recado.util.tasks import background

log = logging.getLogger(__name__)

Approve = Callable[[FriendRequest], Awaitable[bool]]

_LOOPBACK = "127.0.0.1"
_POLL = 0.1  # seconds
_ANSWER = 8  # seconds in which a host that is still there answers a guest
_FAILURES = {
    "wrong_code": "The code was wrong, and a code takes one attempt.",
    "unknown_code": "No pairing has that code: it is mistyped, used or expired, or out of reach.",
    "code_used": "That code has been used, and takes one attempt.",
    "code_expired": "The code's ten minutes are over.",
    "pairing_declined": "The pairing was not approved.",
    "pairing_abandoned": "The other side has stopped pairing.",
}


async def host(
    home: Home, show: Callable[[str], object], approve: Approve, at: str | None
) -> Friend:
    """The code works at our relay, on this machine, and wherever `listen` or `at` serves."""
    async with AsyncExitStack() as stack:
        relays = await stack.enter_async_context(Relays())
        await _serve(stack, home, at)
        code, exchange, offered = await _open(home, relays)
        stack.callback(LocalRendezvous(home, code.slot).clear)
        stack.push_async_callback(_close, *offered)
        show(str(code))
        try:
            async with asyncio.timeout(limits.PAIRING_LIFETIME):
                board, answer = await _first(offered, GUEST)
                async with background(_close(*(other for other in offered if other is not board))):
                    peer = await _receive(home, exchange, board, answer, approve)
        except TimeoutError:
            raise _failed("code_expired") from None
    return await _settle(home, peer)


async def join(home: Home, typed: str, at: str | None) -> Friend:
    code = pairing.parse_code(typed)
    async with Relays() as relays:
        board, opening = await _find(home, relays, code, at)
        exchange, token = Exchange(code, is_host=False), secrets.token_bytes(32)
        exchange.finish(opening)
        if not await board.pin(GUEST, exchange.message + _offer(home, exchange, token)):
            raise _failed("code_used")
        try:
            offer = _read_offer(home, exchange, await _next(board, HOST, _ANSWER))
            verdict = await _next(board, VERDICT, limits.PAIRING_LIFETIME)
            if not verdict or not exchange.open(VERDICT, verdict, bool):
                raise _failed("pairing_declined")
            where = board.place.host if isinstance(board, HttpRendezvous) else None
            if (known := _friend(home, offer)) and known.their_token == offer.token:
                token = known.our_token or token
            peer = _befriend(home, exchange, offer, token, where)
        finally:
            with suppress(RelayError):
                await board.pin(DONE, b"")
    return await _settle(home, peer)


async def _serve(stack: AsyncExitStack, home: Home, at: str | None) -> None:
    name, port = parse_place(at) if at else (_LOOPBACK, None)
    is_there = key_values.get(home.db, key_values.HOST) in (name, *EVERYWHERE)
    if is_there and port and port == direct_sender.our_port(home):
        return  # `listen` serves the board there already
    (app := web.Application()).add_routes(rendezvous.routes(home))
    # From the top, which leaves the first ports to `listen`.
    await stack.enter_async_context(serving(app, name, [port] if port else usual_ports()[::-1]))


async def _open(home: Home, relays: Relays) -> tuple[Code, Exchange, list[Rendezvous]]:
    """The number is short while the relay has short ones free."""
    relay = Profile.of(home.db).identity.card.relay
    for digits in range(2, 9):
        exchange = Exchange(code := pairing.new_code(10**digits - 1), is_host=True)
        offered: list[Rendezvous] = [LocalRendezvous(home, code.slot)]
        try:
            if relay:
                if not await (remote := RelayRendezvous(relays, relay, code.slot)).pin(
                    OPENING, exchange.message
                ):
                    continue
                offered.append(remote)
        except RelayError as error:
            log.warning("The code will not work through the relay. %s", error.message)
        if await offered[0].pin(OPENING, exchange.message):
            return code, exchange, offered
    raise RecadoError("no_slot", "The relay has no number free for a code.", "Try again later.")


async def _receive(
    home: Home, exchange: Exchange, board: Rendezvous, answer: bytes, approve: Approve
) -> Peer:
    """Friends who pair again keep their tokens, so an attempt that is cut short parts nobody."""
    token = secrets.token_bytes(32)
    try:
        exchange.finish(answer[: pairing.SPAKE_BYTES])
        offer = _read_offer(home, exchange, answer[pairing.SPAKE_BYTES :])
        if known := _friend(home, offer):
            token, offer.token = known.our_token or token, known.their_token or offer.token
        await board.pin(HOST, _offer(home, exchange, token))
        card = read_card(offer.card)
        shown = offer.name, quote_of(card.fingerprint), card.fingerprint.hex(), "", card.relay
        if not await approve(FriendRequest("", *shown)):
            raise _failed("pairing_declined")
        origin = await board.peek(rendezvous.ORIGIN) if isinstance(board, LocalRendezvous) else None
        await _approved(board, exchange.seal(VERDICT, True))
        return _befriend(home, exchange, offer, token, origin.decode() if origin else None)
    finally:
        await _close(board)
        with suppress(RecadoError):  # our server must outlast the guest's last look
            await _next(board, DONE, 2)


async def _find(home: Home, relays: Relays, code: Code, at: str | None) -> tuple[Rendezvous, bytes]:
    name, port = parse_place(at) if at else (_LOOPBACK, None)
    places = [Place(name, each) for each in ([port] if port else usual_ports())]
    board: Rendezvous | None = await rendezvous.search(relays.http, places, code.slot)
    if board is None and not at and (relay := Profile.of(home.db).identity.card.relay):
        board = RelayRendezvous(relays, relay, code.slot)
    if board is None or not (opening := await board.peek(OPENING)):
        raise _failed("unknown_code")
    return board, opening


async def _first(offered: list[Rendezvous], step: int) -> tuple[Rendezvous, bytes]:
    """Side by side, so that a silent relay holds up no other board."""
    looks = {asyncio.create_task(_written(board, step)): board for board in offered}
    try:
        first, *_ = (await asyncio.wait(looks, return_when=asyncio.FIRST_COMPLETED))[0]
        return looks[first], first.result()
    finally:
        for look in looks:
            look.cancel()


async def _written(board: Rendezvous, step: int) -> bytes:
    while True:
        try:
            if (body := await board.peek(step)) is not None:
                return body
        except Unreachable:
            raise
        except RelayError:  # a relay may be back in time, with the board as it was
            await asyncio.sleep(5 * _POLL)
        await asyncio.sleep(_POLL)


async def _next(board: Rendezvous, step: int, patience: float) -> bytes:
    with suppress(TimeoutError, Unreachable):
        async with asyncio.timeout(patience):
            return await _written(board, step)
    raise _failed("pairing_abandoned")


async def _approved(board: Rendezvous, verdict: bytes) -> None:
    """A relay whose answer was lost may have the verdict all the same, so it is read back."""
    with suppress(RelayError):
        if await board.peek(DONE) is not None:
            raise _failed("pairing_abandoned")
        await board.pin(VERDICT, verdict)
    if await _next(board, VERDICT, _ANSWER) != verdict:
        raise _failed("pairing_abandoned")


async def _close(*closing: Rendezvous) -> None:
    """An empty step is a refusal. Steps that are written already stay as they are."""
    for board in closing:
        with suppress(RecadoError, TimeoutError):
            async with asyncio.timeout(2):
                for step in (GUEST, HOST, VERDICT):
                    await board.pin(step, b"")


def _offer(home: Home, exchange: Exchange, token: bytes) -> bytes:
    profile, port = Profile.of(home.db), key_values.get(home.db, key_values.PORT)
    return exchange.offer(profile.identity, profile.name, token, port, named_host(home))


def _friend(home: Home, offer: Offer) -> Peer | None:
    known = Peer.with_fingerprint(home.db, read_card(offer.card).fingerprint)
    return known if known and known.state == ACTIVE else None


def _read_offer(home: Home, exchange: Exchange, sealed: bytes) -> Offer:
    try:
        offer = exchange.read_offer(sealed)
    except Malformed:
        raise _failed("wrong_code") from None
    fingerprint = read_card(offer.card).fingerprint
    if fingerprint == Profile.of(home.db).identity.fingerprint:
        raise RecadoError("own_code", "That is your own identity.", "Use --profile for another.")
    if (known := Peer.with_fingerprint(home.db, fingerprint)) and known.blocked:
        raise RecadoError("blocked", f"{known.name} is blocked.", "Run `recado unblock` first.")
    return offer


def _befriend(
    home: Home, exchange: Exchange, offer: Offer, token: bytes, where: str | None
) -> Peer:
    their_key, our_key = exchange.direct_keys()
    with home.write():
        peer = Peer.pin(home.db, offer.card)
        if peer.state == REMOVED:
            peer.relay = read_card(peer.card).relay
        peer.hear_name(home.db, offer.name)
        lifecycle.pair(home, peer, token, offer.token)
        old = DirectAddress.find(home.db, "id = ?", peer.id) or DirectAddress(
            peer.id, b"", None, None
        )
        place = offer.host or where or old.host, offer.port or old.port
        seen = where or old.seen_host, old.seen_port
        DirectAddress(peer.id, our_key, their_key, direct.id_of(their_key), *place, *seen).save(
            home.db
        )
    return peer


async def _settle(home: Home, peer: Peer) -> Friend:
    await sync_requests.collect(home)  # so that our relay knows their token
    return Peer.get(home.db, peer.id).present(home.db)


def _failed(code: str) -> RecadoError:
    return RecadoError(
        code,
        _FAILURES[code],
        "Start again with a new code from `recado pair`. With no shared relay, across machines, "
        "both of you add --at and the address of whoever makes the code, "
        "with its port if that is not a usual one.",
    )
