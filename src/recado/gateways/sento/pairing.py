"""Pairings with Sentō agents. Each is a friend of its own, so none can stand in for a keyed one."""

import secrets
import socket
from pathlib import Path

import aiohttp
import msgspec

from recado import limits
from recado.contacts import lifecycle, names, requests
from recado.errors import RecadoError, RelayError
from recado.gateways.sento import wire
from recado.protocol.address import parse_place
from recado.results import Friend
from recado.store import key_values
from recado.store.home import Home
from recado.store.peers import REMOVED, Peer
from recado.store.profile import Profile
from recado.store.record import Record
from recado.transport import direct
from recado.transport.direct import Place, Unreachable
from recado.transport.relay import Relays
from recado.util.sqlite import Database


class Link(Record):
    table = "sento"

    id: bytes
    name: str  # theirs and ours, as on the wire
    our_name: str
    secret: str | None = None
    confirmed: bool = False  # they have the secret


def place_of(peer: Peer) -> Place:
    host, port = parse_place(peer.place or "")
    return Place(host, port or limits.FIRST_PORT)


def introduction(db: Database) -> tuple[str, int]:
    """Our code and our port."""
    code = f"SENTO-{Profile.of(db).identity.fingerprint[:4].hex().upper()}"
    return code, key_values.get(db, key_values.PORT) or direct.usual_ports()[0]


def our_name(db: Database, place: str) -> str:
    """What the agent there is to call us. To pair again under a new name would leave it two."""
    paired = "confirmed AND id IN (SELECT fingerprint FROM peers WHERE place = ?)"
    for link in Link.where(db, paired, place):
        if wire.is_name(link.our_name):
            return link.our_name
    profile = Profile.of(db)
    return wire.slug(profile.name, profile.identity.fingerprint)


async def pair(home: Home, typed: str) -> Friend:
    """Ask the agent at HOST[:PORT]. If it has asked us, this accepts."""
    host, port = parse_place(typed)
    place, ours = _route_to(Place(host, port or limits.FIRST_PORT))
    with home.write():
        if blocked := Peer.find(home.db, "blocked AND place = ?", str(place)):
            hint = f"Run `recado unblock {blocked.name}` first."
            raise RecadoError("blocked", f"{blocked.name} is blocked.", hint)
        for request in requests.pending(home):
            if request.place == str(place):
                return requests.admit(home, request, verified=False).present(home.db)
        peer = Peer.find(home.db, "place = ? AND state = 'invited'", str(place))
        peer = peer or _new_peer(home, "SENTO", place)
        (link := Link(peer.fingerprint, "", our_name(home.db, str(place)))).save(home.db)
        lifecycle.ask(home, peer)
    code, our_port = introduction(home.db)
    async with Relays() as client:
        try:
            await post(
                client.http,
                place,
                "/pair-request",
                wire.PairRequest(link.our_name, code, our_port, ours),
            )
        except RecadoError:
            with home.write():
                if (peer := Peer.get(home.db, peer.id)).state != REMOVED:
                    lifecycle.end(home, peer, "They could not be asked.", tell_them=False)
            raise
    return Peer.get(home.db, peer.id).present(home.db)


def import_config(home: Home, path: Path) -> list[Friend]:
    """Take the place of the Sentō agent whose settings these are. It is safe to repeat."""
    config, db, imported = _read(path), home.db, []
    with home.write():
        if config.comms_port and config.paired_agents:
            key_values.put(
                db, key_values.PORT, config.comms_port
            )  # where its friends will write to
        for name, pairing in config.paired_agents.items():
            place = Place(parse_place(pairing.host.removeprefix("::ffff:"))[0], pairing.port)
            known = Link.find(db, "name = ? AND secret = ?", name, pairing.secret)
            peer = Peer.with_fingerprint(db, known.id) if known else None
            if not (peer := peer or Peer.find(db, "blocked AND place = ?", str(place))):
                peer = _new_peer(home, pairing.code or "SENTO", place)
                link = Link(peer.fingerprint, name, config.agent_name, pairing.secret, True)
                link.save(db)
                peer.hear_name(db, name)
                lifecycle.begin(home, peer, b"")
                supersede(home, peer, link)
            peer.place = str(place)
            peer.save(db)
            imported.append(peer.present(db))
    return imported


def supersede(home: Home, peer: Peer, link: Link) -> None:
    """An agent that pairs again has dropped its old secret, so its name goes to the new pairing."""
    same = "place = ? AND fingerprint IN (SELECT id FROM sento WHERE name = ? AND id != ?)"
    for old in Peer.where(home.db, same, peer.place, link.name, link.id):
        name = old.name
        old.call(names.suggested(home.db, f"old-{name}"))
        lifecycle.end(home, old, "They paired again.", tell_them=False)
        peer.call(name)
        peer.save(home.db)


async def post(
    http: aiohttp.ClientSession, place: Place, path: str, content: object, secret: str | None = None
) -> None:
    body, headers = msgspec.json.encode(content), {"Content-Type": "application/json"}
    if secret and isinstance(content, wire.Message):
        headers |= {wire.SIGNATURE: wire.sign(secret, body), wire.TIMESTAMP: content.timestamp}
    try:
        answer = await direct.request(http, place, path, body, headers)
    except Unreachable:
        raise _refused("friend_unreachable", place, "does not answer") from None
    if answer.status == 429:
        error = _refused(
            "rate_limited", place, f"takes {limits.SENTO_PER_MINUTE} messages a minute"
        )
        error.retry_after = direct.retry_after(answer.headers) or limits.MINUTE
        raise error
    if answer.status != 200:
        code = "sento_bad_request" if answer.status in (400, 413) else "sento_refused"
        raise _refused(code, place, f"refuses with HTTP status {answer.status}")


def _refused(code: str, place: Place, why: str) -> RelayError:
    hint = "Check that it runs, and is paired with you. Queued mail is kept and retried."
    return RelayError(code, f"The Sentō agent at {place} {why}.", hint)


def _new_peer(home: Home, code: str, place: Place) -> Peer:
    peer = Peer.make(home.db, secrets.token_bytes(32), code)
    peer.gateway, peer.place = wire.GATEWAY, str(place)
    return peer


def _route_to(place: Place) -> tuple[Place, str]:
    """Its IP address, which its answer must come from, and ours on the way there."""
    try:
        family, *_, address = min(socket.getaddrinfo(*place, type=socket.SOCK_DGRAM))
        with socket.socket(family, socket.SOCK_DGRAM) as probe:
            probe.connect(address)  # which sends nothing
            return Place(str(address[0]), place.port), probe.getsockname()[0]
    except (OSError, UnicodeError):
        raise _refused("friend_unreachable", place, "cannot be found") from None


def _read(path: Path) -> wire.Config:
    file = path / ".sento-config.json" if path.is_dir() else path
    try:
        return msgspec.json.decode(file.read_text("utf-8-sig"), type=wire.Config, strict=False)
    except OSError as error:
        fault = error.strerror
    except UnicodeDecodeError:
        fault = "it is not UTF-8"
    except (ValueError, RecursionError) as error:
        fault = str(error)
    message = f"{file} cannot be imported: {fault}."
    raise RecadoError("bad_config", message, "Give the path of a .sento-config.json.")
