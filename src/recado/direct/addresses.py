"""Learning where a paired friend listens, and telling them where we do."""

import time

from recado.protocol import wire
from recado.protocol.delivery import Hurried
from recado.protocol.direct import Host, Port
from recado.protocol.urls import is_loopback
from recado.store import channels, key_values, outbox
from recado.store.arrivals import Arrivals, well_formed
from recado.store.direct_addresses import DirectAddress
from recado.store.home import Home
from recado.store.registry import Kind, Registry
from recado.util.sqlite import Database

LISTENING = "door"
EVERYWHERE = "0.0.0.0", "::"


class Listening(wire.Secret):
    """Sent when `listen` starts. It names a host only if it is bound to one."""

    port: Port
    host: Host | None = None


def register(registry: Registry) -> None:
    registry.add_kinds(Kind(LISTENING, _on_listening))


def our_host(db: Database) -> str | None:
    """The address that `listen` was last bound to, if it means anything to a friend."""
    host: str | None = key_values.get(db, key_values.HOST)
    return host if host and not is_loopback(host) and host not in EVERYWHERE else None


def announce(db: Database, host: str, port: int, lock: str) -> None:
    """Record that we listen there, for as long as that lock is held, and tell paired friends."""
    key_values.put(db, key_values.PORT, port)
    key_values.put(db, key_values.HOST, host)
    key_values.put(db, key_values.LISTENER, lock)
    for address in DirectAddress.paired(db):
        outbox.post(db, address.id, LISTENING, Listening(port, our_host(db)))


def record_address(db: Database, address: DirectAddress, host: str | None, port: int) -> None:
    """Note where a friend was seen. They are about, so what waits for them is tried at once."""
    seen = host or address.seen_host, port
    if address.failed_at or seen != (address.seen_host, address.seen_port):
        address.seen_host, address.seen_port = seen
        address.failed_at = None
        address.save(db)
        channels.apply(db, address.id, Hurried(time.time()))


def _on_listening(home: Home, peer: int, arrivals: Arrivals) -> None:
    for _, _, listening in well_formed(home.db, arrivals, Listening):
        if address := DirectAddress.find(home.db, peer):
            record_address(home.db, address, listening.host, listening.port)
