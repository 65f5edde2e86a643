"""Pairing, for the host who makes the code and for the guest who types it."""

import asyncio
import logging
import secrets
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack, suppress

from aiohttp import web

from recado import limits
from recado.contacts import friends, lifecycle, local_relays, names, own_card
from recado.direct import rendezvous
from recado.direct.addresses import EVERYWHERE, our_host
from recado.direct.nostr_rendezvous import NostrRendezvous
from recado.direct.rendezvous import HttpRendezvous, LocalRendezvous, RelayRendezvous, Rendezvous
from recado.errors import Malformed, RecadoError, RelayError
from recado.protocol import direct, pairing
from recado.protocol.address import parse_code_place
from recado.protocol.card import read_card
from recado.protocol.pairing import DONE, GUEST, HOST, OPENING, VERDICT, Code, KeyExchange, Offer
from recado.protocol.quote import quote_of
from recado.protocol.urls import parse_place
from recado.results import Friend, FriendRequest
from recado.store import direct_addresses, key_values, retirements, sync_requests
from recado.store.direct_addresses import DirectAddress
from recado.store.home import Home
from recado.store.peers import Endpoint, Friendship, Person
from recado.store.profile import Profile, ca_of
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
    """Make a code, and befriend whoever uses it if the owner approves.

    The code works at our mailbox's relays, on this machine, and wherever `listen` or `at` serves.
    """
    retirements.require_in_use(home.db)
    async with AsyncExitStack() as stack:
        relays = await stack.enter_async_context(Relays(ca_of(home.db)))
        await _serve(stack, home, at)
        code, exchange, offered = await _open(home, relays)
        stack.callback(LocalRendezvous(home, code.slot).clear)
        stack.push_async_callback(_close, *offered)
        show(str(code))
        try:
            async with asyncio.timeout(limits.PAIRING_LIFETIME):
                meeting, answer = await _first(offered, GUEST)
                async with background(
                    _close(*(other for other in offered if other is not meeting))
                ):
                    peer = await _receive(home, exchange, meeting, answer, approve)
        except TimeoutError:
            raise _failed("code_expired") from None
    return await _publish_token(home, peer)


async def join(home: Home, typed: str, at: str | None) -> Friend:
    """Use another owner's code, and wait for their approval."""
    retirements.require_in_use(home.db)
    typed, relay, nostr = parse_code_place(typed)
    code = pairing.parse_code(typed)
    async with Relays(ca_of(home.db)) as relays:
        remote = _remote(home, relays, code.slot, relay, nostr)
        is_placed = relay is not None or nostr is not None
        meeting, opening = await _find(relays, code, at, remote, is_placed=is_placed)
        exchange, token = KeyExchange(code, is_host=False), secrets.token_bytes(32)
        exchange.finish(opening)
        if not await meeting.write_step(GUEST, exchange.message + _offer(home, exchange, token)):
            raise _failed("code_used")
        try:
            offer = _read_offer(home, exchange, await _next(meeting, HOST, _ANSWER))
            if isinstance(meeting, RelayRendezvous):  # so they may have no direct way to us
                own_card.require_able_to_answer(home.db, read_card(offer.card))
            verdict = await _next(meeting, VERDICT, limits.PAIRING_LIFETIME)
            if not verdict or not exchange.open(VERDICT, verdict, bool):
                raise _failed("pairing_declined")
            where = meeting.place.host if isinstance(meeting, HttpRendezvous) else None
            if (known := _friend(home, offer)) and known.their_token == offer.token:
                token = known.our_token or token
            peer = _befriend(home, exchange, offer, token, where, was_shown=False)
        finally:
            with suppress(RelayError):
                await meeting.write_step(DONE, b"")
    return await _publish_token(home, peer)


async def _serve(stack: AsyncExitStack, home: Home, at: str | None) -> None:
    name, port = parse_place(at) if at else (_LOOPBACK, None)
    is_there = key_values.get(home.db, key_values.HOST) in (name, *EVERYWHERE)
    if is_there and port and port == direct_addresses.our_port(home):
        return  # `listen` serves the rendezvous there already
    (app := web.Application()).add_routes(rendezvous.routes(home))
    # From the top, which leaves the first ports to `listen`.
    await stack.enter_async_context(serving(app, name, [port] if port else usual_ports()[::-1]))


async def _open(home: Home, relays: Relays) -> tuple[Code, KeyExchange, list[Rendezvous]]:
    """Make a code, and write its opening step. Its number is short while short ones are free."""
    ours = Profile.of(home.db).identity.card
    # On Nostr everyone shares the numbers, and nothing keeps two from taking one at once.
    for digits in range(5 if ours.nostr else 2, 9):
        code = pairing.new_code(10**digits - 1)
        exchange = KeyExchange(code, is_host=True)
        offered: list[Rendezvous] = [LocalRendezvous(home, code.slot)]
        try:
            if remote := _remote(home, relays, code.slot, ours.relay, ours.nostr_relays or None):
                if not await remote.write_step(OPENING, exchange.message):
                    continue
                offered.append(remote)
        except RelayError as error:
            log.warning("The code will not work through the relay. %s", error.message)
        if await offered[0].write_step(OPENING, exchange.message):
            return code, exchange, offered
    raise RecadoError("no_slot", "The relay has no number free for a code.", "Try again later.")


async def _receive(
    home: Home, exchange: KeyExchange, meeting: Rendezvous, answer: bytes, approve: Approve
) -> int:
    """As the host, check the guest's answer and put them to the owner.

    Friends who pair again keep their tokens, so an attempt that is cut short parts nobody.
    """
    token = secrets.token_bytes(32)
    try:
        exchange.finish(answer[: pairing.SPAKE_BYTES])
        offer = _read_offer(home, exchange, answer[pairing.SPAKE_BYTES :])
        if known := _friend(home, offer):
            token, offer.token = known.our_token or token, known.their_token or offer.token
        await meeting.write_step(HOST, _offer(home, exchange, token))
        card = read_card(offer.card)
        shown = offer.name, quote_of(card.fingerprint), card.fingerprint.hex(), "", card.relay
        if not await approve(FriendRequest("", *shown, nostr=card.nostr_relays)):
            raise _failed("pairing_declined")
        origin = (
            await meeting.read_step(rendezvous.ORIGIN)
            if isinstance(meeting, LocalRendezvous)
            else None
        )
        await _approved(meeting, exchange.seal(VERDICT, True))
        where = origin.decode() if origin else None
        return _befriend(home, exchange, offer, token, where, was_shown=True)
    finally:
        await _close(meeting)
        with suppress(RecadoError):  # our server must outlast the guest's last look
            await _next(meeting, DONE, 2)


def _remote(
    home: Home, relays: Relays, slot: int, relay: str | None, nostr: tuple[str, ...] | None
) -> Rendezvous | None:
    """The rendezvous at that relay or on Nostr. With neither, the one where our mailbox is."""
    profile = Profile.of(home.db)
    if relay := relay or (profile.relay if nostr is None else None):
        profile.require_tls(relay)
        return RelayRendezvous(relays, relay, slot)
    if nostr is None and not profile.nostr:
        return None
    return NostrRendezvous(relays.nostr, profile.nostr_relays_to_ask(nostr), slot)


async def _find(
    relays: Relays, code: Code, at: str | None, remote: Rendezvous | None, *, is_placed: bool
) -> tuple[Rendezvous, bytes]:
    """Look at `at` if it is given, else where the code says, else on this machine first."""
    name, port = parse_place(at) if at else (_LOOPBACK, None)
    places = [Place(name, each) for each in ([port] if port else usual_ports())]
    meeting: Rendezvous | None = None
    if at or not is_placed:
        meeting = await rendezvous.search(relays.direct, places, code.slot)
    if meeting is None and not at:
        meeting = remote
    if meeting is None or not (opening := await meeting.read_step(OPENING)):
        raise _failed("unknown_code")
    return meeting, opening


async def _first(offered: list[Rendezvous], step: int) -> tuple[Rendezvous, bytes]:
    """Wait for a step at each side by side, so that a silent relay holds up no other."""
    looks = {asyncio.create_task(_written(meeting, step)): meeting for meeting in offered}
    try:
        first, *_ = (await asyncio.wait(looks, return_when=asyncio.FIRST_COMPLETED))[0]
        return looks[first], first.result()
    finally:
        for look in looks:
            look.cancel()


async def _written(meeting: Rendezvous, step: int) -> bytes:
    while True:
        try:
            if (body := await meeting.read_step(step)) is not None:
                return body
        except Unreachable:
            raise
        except RelayError:  # a relay may be back in time, with the rendezvous as it was
            await asyncio.sleep(5 * _POLL)
        await asyncio.sleep(_POLL)


async def _next(meeting: Rendezvous, step: int, patience: float) -> bytes:
    with suppress(TimeoutError, Unreachable):
        async with asyncio.timeout(patience):
            return await _written(meeting, step)
    raise _failed("pairing_abandoned")


async def _approved(meeting: Rendezvous, verdict: bytes) -> None:
    """Write our yes, and read it back: a relay whose answer was lost may have it all the same."""
    with suppress(RelayError):
        if await meeting.read_step(DONE) is not None:
            raise _failed("pairing_abandoned")
        await meeting.write_step(VERDICT, verdict)
    if await _next(meeting, VERDICT, _ANSWER) != verdict:
        raise _failed("pairing_abandoned")


async def _close(*closing: Rendezvous) -> None:
    """Refuse every step that is not written yet, by writing it empty."""
    for meeting in closing:
        with suppress(RecadoError, TimeoutError):
            async with asyncio.timeout(2):
                for step in (GUEST, HOST, VERDICT):
                    await meeting.write_step(step, b"")


def _offer(home: Home, exchange: KeyExchange, token: bytes) -> bytes:
    profile, port = Profile.of(home.db), key_values.get(home.db, key_values.PORT)
    return exchange.offer(profile.identity, profile.name, token, port, our_host(home.db))


def _friend(home: Home, offer: Offer) -> Endpoint | None:
    known = Endpoint.of_friend(home.db, read_card(offer.card).fingerprint)
    return known if known and known.state == Friendship.ACTIVE else None


def _read_offer(home: Home, exchange: KeyExchange, sealed: bytes) -> Offer:
    try:
        offer = exchange.read_offer(sealed)
    except Malformed:
        raise _failed("wrong_code") from None
    fingerprint = read_card(offer.card).fingerprint
    if fingerprint == Profile.of(home.db).identity.fingerprint:
        raise RecadoError("own_code", "That is your own identity.", "Use --profile for another.")
    retirements.require_not_retired(home.db, fingerprint)
    if (known := Person.with_fingerprint(home.db, fingerprint)) and known.blocked:
        raise RecadoError("blocked", f"{known.name} is blocked.", "Run `recado unblock` first.")
    return offer


def _befriend(
    home: Home,
    exchange: KeyExchange,
    offer: Offer,
    token: bytes,
    where: str | None,
    *,
    was_shown: bool,
) -> int:
    """Begin a verified friendship, with the tokens and keys that the pairing agreed on.

    `was_shown` says that the owner saw their name before saying yes.
    """
    db = home.db
    their_key, our_key = exchange.direct_keys()
    with home.write():
        endpoint = lifecycle.pin_card(db, offer.card)
        if endpoint.state == Friendship.REMOVED:
            endpoint.relay = read_card(endpoint.card).relay
        local_relays.agree(db, endpoint.relays)  # a paired friend may be anywhere near
        names.adopt_suggestion(db, endpoint.id, offer.name, is_approved=was_shown)
        lifecycle.begin(home, endpoint, offer.token)
        endpoint.our_token = token
        endpoint.save(db)
        lifecycle.mark_verified(db, endpoint.id)
        old = DirectAddress.find(db, endpoint.id) or DirectAddress(endpoint.id, b"", None, None)
        address = DirectAddress(
            id=endpoint.id,
            our_key=our_key,
            their_key=their_key,
            key_id=direct.id_of(their_key),
            host=offer.host or where or old.host,
            port=offer.port or old.port,
            seen_host=where or old.seen_host,
            seen_port=old.seen_port,
        )
        address.save(db)
    return endpoint.id


async def _publish_token(home: Home, peer: int) -> Friend:
    """Tell our relay of the new friend's token, and give the friend."""
    await sync_requests.sync_now(home)
    return friends.present(home.db, peer)


def _failed(code: str) -> RecadoError:
    return RecadoError(
        code,
        _FAILURES[code],
        "Start again with a new code from `recado pair`, and give it with its @ part. "
        "With no relay, across machines, "
        "both of you add --at and the address of whoever makes the code, "
        "with its port if that is not a usual one.",
    )
