"""What we know of the direct way to a paired friend."""

from recado.protocol import wire
from recado.protocol.address import place_of
from recado.protocol.direct import Host, Port
from recado.store.record import Record

DOOR = "door"


class DirectAddress(Record):
    table = "doors"

    id: int  # the peer's
    our_key: bytes
    their_key: bytes | None  # gone once the friendship ends; ours stays, for the goodbye
    key_id: str | None
    host: str | None = None
    port: int | None = None
    seen_host: str | None = None
    seen_port: int | None = None
    failed_at: float | None = None

    @property
    def address(self) -> str | None:
        return place_of(self.host, self.port) if self.host and self.port else None


class Listening(wire.Secret):
    """Sent when `listen` starts. It names a host only if it is bound to one."""

    port: Port
    host: Host | None = None
