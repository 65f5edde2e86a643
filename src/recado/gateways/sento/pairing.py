"""Pairings with Sentō agents. Each is a friend of its own, so none can stand in for a keyed one."""

import secrets
import socket
from pathlib import Path
from typing import Self

import aiohttp
import msgspec

from recado import limits
from recado.contacts import friends, lifecycle, names, requests
from recado.errors import RecadoError, RelayError
from recado.gateways.sento import wire
from recado.protocol.urls import parse_place
from recado.results import Friend
from recado.store import key_values, peers
from recado.store.home import Home
from recado.store.peers import Endpoint, Friendship, GatewayContact
from recado.store.profile import Profile
from recado.store.record import Record
from recado.store.requests import RequestRow
from recado.transport import direct
from recado.transport.direct import Place, Unreachable
from recado.transport.http import direct_session
from recado.util.sqlite import Database


class Link(Record):
    """A pairing with one Sentō agent. Its id is the key of their contact, or of their request."""

    table = "sento"

    id: bytes
    name: str  # theirs and ours, as on the wire
    our_name: str
    secret: str | None = None
    confirmed: bool = False  # they have the secret

    @classmethod
    def with_secrets(cls, db: Database) -> list[Self]:
        return cls._all(db, "secret IS NOT NULL")


def contacts_at(db: Database, place: str) -> list[GatewayContact]:
    return [each for each in GatewayContact.behind(db, wire.GATEWAY) if each.place == place]


def blocked_at(db: Database, place: str) -> GatewayContact | None:
    return next((contact for contact in contacts_at(db, place) if contact.blocked), None)


def place_of(contact: GatewayContact) -> Place:
    host, port = parse_place(contact.place)
    return Place(host, port or limits.FIRST_PORT)


def our_name(db: Database, place: str) -> str:
    """What the agent there is to call us. To pair again under a new name would leave it two."""
    for contact in contacts_at(db, place):
        link = Link.find(db, contact.key)
        if link and link.confirmed and wire.is_name(link.our_name):
            return link.our_name
    profile = Profile.of(db)
    return wire.slug(profile.name, profile.identity.fingerprint)


def introduction(db: Database) -> tuple[str, int]:
    """Our code and our port."""
    code = f"SENTO-{Profile.of(db).identity.fingerprint[:4].hex().upper()}"
    return code, key_values.get(db, key_values.PORT) or direct.usual_ports()[0]


async def pair(home: Home, place: str) -> Friend:
    """Ask the agent at HOST[:PORT]. If it has asked us, this accepts."""
    db = home.db
    host, port = parse_place(place)
    there, our_host = _route_to(Place(host, port or limits.FIRST_PORT))
    with home.write():
        if blocked := blocked_at(db, str(there)):
            hint = f"Run `recado unblock {blocked.name}` first."
            raise RecadoError("blocked", f"{blocked.name} is blocked.", hint)
        for request in RequestRow.waiting(db):
            if request.place == str(there):
                return friends.present(db, requests.admit(home, request, verified=False))
        asked = (each for each in contacts_at(db, str(there)) if each.state == Friendship.INVITED)
        contact = next(asked, None) or _add_contact(db, "SENTO", there)
        link = Link(contact.key, "", our_name(db, str(there)))
        link.save(db)
        lifecycle.ask(home, Endpoint.get(db, contact.id))
    code, our_port = introduction(db)
    request_body = wire.PairRequest(link.our_name, code, our_port, our_host)
    async with direct_session() as http:
        try:
            await post(http, there, "/pair-request", request_body)
        except RecadoError:
            with home.write():
                endpoint = Endpoint.get(db, contact.id)
                if endpoint.state != Friendship.REMOVED:
                    lifecycle.end(home, endpoint, "They could not be asked.", tell_them=False)
            raise
    return friends.present(db, contact.id)


def import_config(home: Home, path: Path) -> list[Friend]:
    """Take the place of the Sentō agent whose settings these are. It is safe to repeat."""
    config, db, imported = _read(path), home.db, []
    with home.write():
        if config.comms_port and config.paired_agents:
            key_values.put(db, key_values.PORT, config.comms_port)  # where its friends write to
        for name, theirs in config.paired_agents.items():
            place = Place(parse_place(theirs.host.removeprefix("::ffff:"))[0], theirs.port)
            contact = _paired_as(db, name, theirs.secret) or blocked_at(db, str(place))
            if contact is None:
                contact = _add_contact(db, theirs.code or "SENTO", place)
                begin(
                    home, contact, Link(contact.key, name, config.agent_name, theirs.secret, True)
                )
            contact.place = str(place)
            contact.save(db)
            imported.append(friends.present(db, contact.id))
    return imported


def begin(home: Home, contact: GatewayContact, link: Link) -> None:
    """Begin the friendship with an agent whose secret we have."""
    link.save(home.db)
    names.adopt_suggestion(home.db, contact.id, link.name)
    lifecycle.begin(home, Endpoint.get(home.db, contact.id), b"")
    supersede(home, contact, link)


def supersede(home: Home, contact: GatewayContact, link: Link) -> None:
    """End an agent's earlier pairing, whose secret it has dropped, and move its name to this."""
    db = home.db
    for old in contacts_at(db, contact.place):
        old_link = Link.find(db, old.key)
        if old.id != contact.id and old_link and old_link.name == link.name:
            names.rename(db, old.id, names.suggested(db, f"old-{old.name}"))
            lifecycle.end(home, Endpoint.get(db, old.id), "They paired again.", tell_them=False)
            names.rename(db, contact.id, old.name)


def on_removal(home: Home, peer: int) -> None:
    endpoint = Endpoint.get(home.db, peer)
    if endpoint.gateway == wire.GATEWAY:
        home.db.run("DELETE FROM sento WHERE id = ?", endpoint.key)


async def post(
    http: aiohttp.ClientSession, place: Place, path: str, content: object, secret: str | None = None
) -> None:
    """Post JSON to a Sentō agent, signed if it is a message. Raises unless it says 200."""
    body, headers = msgspec.json.encode(content), {"Content-Type": "application/json"}
    if secret and isinstance(content, wire.SentoMessage):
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


def _add_contact(db: Database, code: str, place: Place) -> GatewayContact:
    id = peers.add_gateway_contact(db, secrets.token_bytes(32), code, wire.GATEWAY, str(place))
    return GatewayContact.get(db, id)


def _paired_as(db: Database, name: str, secret: str) -> GatewayContact | None:
    for link in Link.with_secrets(db):
        if (link.name, link.secret) == (name, secret):
            return GatewayContact.with_key(db, link.id)
    return None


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
        with file.open(encoding="utf-8-sig") as opened:
            text = opened.read(limits.TEXT_BYTES + 1)
        if len(text) <= limits.TEXT_BYTES:
            return msgspec.json.decode(text, type=wire.Config, strict=False)
        fault = "it is too large"
    except OSError as error:
        fault = str(error.strerror)
    except UnicodeDecodeError:
        fault = "it is not UTF-8"
    except (ValueError, RecursionError) as error:
        fault = str(error)
    message = f"{file} cannot be imported: {fault}."
    raise RecadoError("bad_config", message, "Give the path of a .sento-config.json.")
