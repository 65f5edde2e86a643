"""What operations return. The CLI, MCP and Python all present these same objects."""

from datetime import UTC, datetime
from typing import Any, Literal

import msgspec

Status = Literal["queued", "sent", "delivered", "read", "failed"]


class Me(msgspec.Struct, frozen=True):
    name: str
    quote: str
    address: str
    fingerprint: str
    x25519: str
    ed25519: str
    relay: str | None


class Friend(msgspec.Struct, frozen=True):
    """`held` of their messages wait for our owner. `their_hold` says why ours wait for theirs."""

    name: str
    quote: str
    address: str
    fingerprint: str
    state: str
    verified: bool = False
    blocked: bool = False
    trust: str = "normal"
    route: str | None = None
    last_contact: datetime | None = None
    held: int = 0
    their_hold: str | None = None
    direct_address: str | None = None
    encrypted: bool = True


class FriendRequest(msgspec.Struct, frozen=True):
    """`name` and `note` are a stranger's words. `relay` is contacted once it is accepted."""

    id: str
    name: str
    quote: str
    fingerprint: str
    note: str
    relay: str | None
    encrypted: bool = True


class Invite(msgspec.Struct, frozen=True):
    link: str
    expires_at: datetime

    def __repr__(self) -> str:
        return f"<Invite until {self.expires_at}>"


class Sent(msgspec.Struct, frozen=True, omit_defaults=True):
    """`reason` says why a message failed, or what it waits for."""

    id: str
    status: Status
    reason: str | None = None
    members: dict[str, Status] | None = None  # in a room, where `status` is the least of these


class Call(msgspec.Struct, frozen=True):
    """What a task asks for."""

    agent: str
    action: str
    trace_id: str


class Grant(msgspec.Struct, frozen=True):
    """An action that one of two friends lets the other ask for. `schema` is its payload's."""

    friend: str
    agent: str
    action: str
    description: str
    schema: dict[str, Any]


class File(msgspec.Struct, frozen=True):
    """`name` is as its sender gave it. Saving makes it safe."""

    name: str
    size: int
    sha256: str


class Room(msgspec.Struct, frozen=True):
    """`state` is invited, joining, active, left or removed. `fingerprints` is by member."""

    name: str
    owner: str
    members: list[str]
    state: str
    fingerprints: dict[str, str]


class Mail(msgspec.Struct, frozen=True, gc=False):
    """A message to or from a friend. `sent_at` is by its sender's clock."""

    id: str
    sender: str = msgspec.field(name="from")
    to: str
    direction: Literal["in", "out"]
    text: str
    sent_at: datetime
    reply_to: str | None
    status: Status
    trust: str
    room: str | None = None
    files: tuple[File, ...] = ()
    kind: str = "text"
    call: Call | None = None
    held: bool = False
    encrypted: bool = True

    def __repr__(self) -> str:
        return f"<Mail {self.id} from {self.sender}, {len(self.text)} characters>"


class Page(msgspec.Struct, frozen=True):
    messages: list[Mail]
    remaining: int
    held: int = 0


def moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(round(seconds, 3), UTC)
