"""The courier's direct deliveries: finding a friend's door, and knowing when to stop trying it."""

import asyncio

import aiohttp

from recado import limits
from recado.errors import RelayError
from recado.store import key_values
from recado.store.channels import Channel
from recado.store.direct_addresses import DirectAddress, Listening
from recado.store.home import Home
from recado.store.leases import Lease
from recado.store.peers import REMOVED, Peer
from recado.store.process_locks import is_held
from recado.store.registry import Arrivals, well_formed
from recado.transport import direct
from recado.transport.direct import Place, Unreachable
from recado.util.sqlite import Database


class DirectSender:
    def __init__(self, home: Home, lease: Lease, http: aiohttp.ClientSession) -> None:
        self._home = home
        self._db = home.db
        self._lease = lease
        self._http = http
        self._open: dict[int, Place] = {}

    def is_up(self, peer: int) -> bool:
        return peer in self._open

    def worth_trying(self, peer: Peer) -> DirectAddress | None:
        door = of(self._db, peer)
        if door is None or (door.their_key is None and peer.state != REMOVED):
            self._open.pop(peer.id, None)
            return None
        is_resting = abs(self._home.now() - (door.failed_at or 0)) < limits.DIRECT_REST
        return None if is_resting and peer.relay else door

    async def find(self, door: DirectAddress) -> None:
        """Where it was, then where it was last seen, then on the usual ports of those hosts."""
        if door.id in self._open:
            return
        hosts = list(dict.fromkeys(filter(None, [door.host, door.seen_host])))
        ports = list(dict.fromkeys(filter(None, [door.port, door.seen_port])))
        others = [port for port in direct.usual_ports() if port not in ports]
        failures: list[RelayError] = []
        for tried in (ports, others):
            places = [Place(host, port) for host in hosts for port in tried]
            knocks = [asyncio.create_task(self._knock(door, place, failures)) for place in places]
            try:
                for knock in asyncio.as_completed(knocks):
                    if place := await knock:
                        self._note(door.id, place)
                        return
            finally:
                for task in knocks:
                    task.cancel()
        self._note(door.id, None)
        raise failures[0]

    async def deposit(self, door: DirectAddress, envelope: bytes) -> None:
        await self.find(door)  # a seat that shares it may have found it shut
        try:
            await self._post(door, self._open[door.id], envelope)
        except RelayError as error:
            if error.code not in ("stale_card", "rate_limited"):
                self._note(door.id, None)
            raise

    async def _knock(
        self, door: DirectAddress, place: Place, failures: list[RelayError]
    ) -> Place | None:
        """A refusal that is signed shows where they are, too."""
        try:
            await self._post(door, place, b"")
        except Unreachable as error:
            failures.append(error)
            return None
        except RelayError:
            pass
        return place

    async def _post(self, door: DirectAddress, place: Place, envelope: bytes) -> None:
        await direct.deposit(self._http, place, door.our_key, our_port(self._home), envelope)

    def _note(self, peer: int, place: Place | None) -> None:
        with self._lease.jot():
            door = DirectAddress.get(self._db, peer)
            if place:
                self._open[peer] = place
                door.host, door.port = place
                door.failed_at = None
            else:
                self._open.pop(peer, None)
                door.failed_at = self._home.now()
            door.save(self._db)


def of(db: Database, peer: Peer) -> DirectAddress | None:
    """A member of a room who is a paired friend too is reached by that friend's door."""
    theirs = "id = (SELECT id FROM peers WHERE fingerprint = ?)"
    return DirectAddress.find(
        db, f"{theirs} AND coalesce(host, seen_host) IS NOT NULL", peer.identity
    )


def our_port(home: Home) -> int | None:
    """None unless `listen` is running."""
    listener = key_values.get(home.db, key_values.LISTENER)
    return (
        key_values.get(home.db, key_values.PORT)
        if listener and is_held(home.path, listener)
        else None
    )


def sighted(home: Home, door: DirectAddress, host: str | None, port: int) -> None:
    """They are about, so what waits for them is tried at once."""
    if door.failed_at or (host or door.seen_host, port) != (door.seen_host, door.seen_port):
        door.seen_host, door.seen_port, door.failed_at = host or door.seen_host, port, None
        door.save(home.db)
        channel = Channel.get(home.db, door.id)
        channel.retry_at = 0.0
        channel.save(home.db)


def hear_listening(home: Home, peer: int, arrivals: Arrivals) -> None:
    for _, _, listening in well_formed(home.db, arrivals, Listening):
        if door := DirectAddress.find(home.db, "id = ?", peer):
            sighted(home, door, listening.host, listening.port)


def revoke(home: Home, peer: int) -> None:
    home.db.run("UPDATE doors SET their_key = NULL, key_id = NULL WHERE id = ?", peer)
