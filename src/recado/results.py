"""What operations return. The CLI, MCP and Python all present these same objects."""

from datetime import UTC, datetime
from typing import Any, Literal

import msgspec

from recado.errors import RecadoError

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


class Listing(msgspec.Struct, frozen=True):
    """`title`, `skills` and `about` are its author's words. Each receipt names its hirer."""

    id: str
    address: str
    fingerprint: str
    title: str
    skills: list[str]
    about: str
    wanted: bool
    receipts: list[dict[str, str]]
    expires_at: datetime


class JobStep(msgspec.Struct, frozen=True):
    """`id` is its message's, for saving its files. `changes` is each term as [before, after]."""

    id: str
    by: str
    act: str
    at: datetime
    text: str
    files: tuple[File, ...]
    changes: dict[str, Any]


class Job(msgspec.Struct, frozen=True):
    """`waiting_for` is hirer, worker or both. `due` names what waits for our owner, if anything."""

    id: str
    title: str
    scope: str
    price: str
    deadline: str
    hirer: str
    worker: str
    state: str
    waiting_for: str | None
    side: str
    can: list[str]
    due: str | None
    draft: JobStep | None
    timeline: list[JobStep]

    @property
    def friend(self) -> str:
        return self.worker if self.side == "hirer" else self.hirer

    @property
    def delivery(self) -> JobStep | None:
        return next((step for step in reversed(self.timeline) if step.act == "deliver"), None)

    def __repr__(self) -> str:
        return f"<Job {self.id} {self.state}>"


class Finding(msgspec.Struct, frozen=True):
    """A result of `doctor`. A `problem` stops mail, exposes keys or has lost data."""

    check: str
    status: Literal["ok", "note", "problem"]
    message: str
    hint: str = ""
    code: str | None = None

    @classmethod
    def of(cls, check: str, error: RecadoError) -> "Finding":
        return cls(check, "problem", error.message, error.hint, error.code)
