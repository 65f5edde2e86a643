"""Taking envelopes straight to a paired friend: finding their listener, and when to stop trying."""

import asyncio
import math
import time

import aiohttp

from recado import limits
from recado.errors import RelayError
from recado.store import direct_addresses
from recado.store.direct_addresses import DirectAddress
from recado.store.home import Home
from recado.store.leases import Lease
from recado.store.peers import Endpoint, Friendship
from recado.transport import direct
from recado.transport.direct import Place, Unreachable


class DirectSender:
    def __init__(self, home: Home, lease: Lease, http: aiohttp.ClientSession) -> None:
        self._home = home
        self._db = home.db
        self._lease = lease
        self._http = http
        self._reached: dict[int, Place] = {}
        self._streams: dict[int, direct.Stream] = {}
        self._port: int | None = None
        self._port_seen_at = -math.inf

    def is_up(self, peer: int) -> bool:
        return peer in self._reached

    def worth_trying(self, endpoint: Endpoint) -> DirectAddress | None:
        """Their address, unless it failed a moment ago and there is a relay to use instead."""
        address = DirectAddress.of_identity(self._db, endpoint.fingerprint)
        # After a removal, our key is good for the goodbye alone.
        is_goodbye = endpoint.state == Friendship.REMOVED
        if address is None or (address.their_key is None and not is_goodbye):
            self._reached.pop(endpoint.id, None)
            return None
        is_resting = abs(time.time() - (address.failed_at or 0)) < limits.DIRECT_REST
        return None if is_resting and endpoint.mailbox else address

    async def find(self, address: DirectAddress) -> None:
        """Find the listener on its known ports, or else on the usual ports of its known hosts."""
        if address.id in self._reached:
            return
        hosts = list(dict.fromkeys(filter(None, [address.host, address.seen_host])))
        known_ports = list(dict.fromkeys(filter(None, [address.port, address.seen_port])))
        other_ports = [port for port in direct.usual_ports() if port not in known_ports]
        failures: list[RelayError] = []
        for ports in (known_ports, other_ports):
            places = [Place(host, port) for host in hosts for port in ports]
            probes = [asyncio.create_task(self._probe(address, at, failures)) for at in places]
            try:
                for probe in asyncio.as_completed(probes):
                    if place := await probe:
                        self._record(address.id, place)
                        return
            finally:
                for task in probes:
                    task.cancel()
        self._record(address.id, None)
        raise failures[0]

    async def deposit(self, address: DirectAddress, envelope: bytes) -> None:
        await self.find(address)  # a delivery to them in a room may just have lost it
        stream = await self._stream_to(address.id, self._reached[address.id])
        try:
            await stream.deposit(address.our_key, self._our_port(), envelope)
        except RelayError as error:
            if error.code not in ("stale_card", "rate_limited"):
                self._record(address.id, None)
            raise

    async def aclose(self) -> None:
        await asyncio.gather(*(stream.close() for stream in self._streams.values()))

    async def _stream_to(self, peer: int, place: Place) -> direct.Stream:
        earlier = self._streams.get(peer)
        if earlier is None or earlier.place != place:
            self._streams[peer] = direct.Stream(self._http, place)
            if earlier:
                await earlier.close()
        return self._streams[peer]

    async def _probe(
        self, address: DirectAddress, place: Place, failures: list[RelayError]
    ) -> Place | None:
        """The place, if the friend answers there. A refusal that they signed is an answer too."""
        try:
            await direct.deposit(self._http, place, address.our_key, self._our_port(), b"")
        except Unreachable as error:
            failures.append(error)
            return None
        except RelayError:
            pass
        return place

    def _our_port(self) -> int | None:
        """As it was within the last tick, since testing the listener's lock is slow."""
        if time.monotonic() - self._port_seen_at > limits.TICK:
            self._port, self._port_seen_at = direct_addresses.our_port(self._home), time.monotonic()
        return self._port

    def _record(self, peer: int, place: Place | None) -> None:
        """Note where a friend answered or, with None, that they did not."""
        with self._lease.write_unsynced():
            address = DirectAddress.get(self._db, peer)
            if place:
                self._reached[peer] = place
                address.host, address.port = place
                address.failed_at = None
            else:
                self._reached.pop(peer, None)
                address.failed_at = time.time()
            address.save(self._db)
