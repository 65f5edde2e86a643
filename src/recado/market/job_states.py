"""A job's state, worked out from both sides' steps. It touches no disk and no clock.

Each side replays all the steps in one order and passes over those that are illegal by then. So two
steps that cross end the same way on both sides, and neither has to be online for the other.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Annotated, Any, NamedTuple

import msgspec
from msgspec import Meta

from recado import limits
from recado.messages.text import Attachment
from recado.protocol import receipt, wire

HIRER, WORKER = "hirer", "worker"
EITHER = HIRER, WORKER
OPEN = "offered", "bid", "agreed", "delivered"

# From a state, an act by one of these sides leads to the next state.
TABLE: dict[tuple[str, str], tuple[tuple[str, ...], str]] = {
    ("new", "offer"): (EITHER, "offered"),
    ("offered", "bid"): (EITHER, "bid"),
    ("bid", "bid"): (EITHER, "bid"),
    ("bid", "approve"): (EITHER, "agreed"),  # once both have
    ("offered", "expire"): (EITHER, "expired"),
    ("bid", "expire"): (EITHER, "expired"),
    ("agreed", "deliver"): ((WORKER,), "delivered"),
    ("delivered", "revise"): ((HIRER,), "agreed"),
    ("delivered", "accept"): ((HIRER,), "completed"),
    ("completed", "share"): ((HIRER,), "completed"),
    # The worker cannot end a job that is delivered, so nothing can cross the hirer's acceptance.
    **{
        (state, act): ((HIRER,) if state == "delivered" else EITHER, end)
        for state in OPEN
        for act, end in [("decline", "declined"), ("cancel", "cancelled")]
    },
    **{(state, "say"): (EITHER, state) for state in OPEN},
}
LABELS = {
    "approve": receipt.APPROVED,
    "deliver": receipt.DELIVERED,
    "accept": receipt.ACCEPTED,
    "share": receipt.SHOWN,
}

Short = Annotated[str, Meta(max_length=limits.TITLE_CHARS)]
Hash = Annotated[bytes, Meta(max_length=32)]


class Terms(wire.Secret):
    title: Short
    scope: Annotated[str, Meta(max_length=limits.SCOPE_CHARS)]
    price: Short = ""
    deadline: Annotated[str, Meta(pattern=r"\A[0-9T:+.Z-]{0,40}\Z")] = ""


class Step(wire.Secret, omit_defaults=True):
    job: wire.Bytes16
    clock: int  # above that of every step that its sender has seen
    act: Annotated[str, Meta(pattern=r"\A[a-z]{1,20}\Z")]
    terms: Terms | None = None
    works: bool = False  # in an offer: its sender is the worker
    text: str = ""
    files: Annotated[tuple[Attachment, ...], Meta(max_length=limits.FILES)] = ()
    terms_hash: Hash = b""
    delivery_hash: Hash = b""
    signature: Annotated[bytes, Meta(max_length=64)] = b""  # checked as it arrives


class Move(NamedTuple):
    """A step, with who took it and the message that carried it."""

    side: str
    step: Step
    message: bytes = b""
    at: float = 0.0


@dataclass
class JobState:
    """Where a job stands after the steps that counted, which are its `moves`."""

    name: str = "new"
    terms: Terms = field(default_factory=lambda: Terms("", ""))
    document: dict[str, Any] = field(default_factory=dict)  # the terms as they are hashed
    approved: set[str] = field(default_factory=set)
    last: dict[str, Move] = field(default_factory=dict)  # by act
    moves: list[Move] = field(default_factory=list)

    @property
    def terms_hash(self) -> bytes:
        return receipt.hash_of(self.document)

    @property
    def waiting_for(self) -> str | None:
        if self.name == "offered":
            return other(self.last["offer"].side)
        if self.name == "bid":
            return other(*self.approved) if self.approved else "both"
        return {"agreed": WORKER, "delivered": HIRER}.get(self.name)

    def allows(self, side: str, act: str) -> bool:
        if (act == "approve" and side in self.approved) or (act == "share" and act in self.last):
            return False
        sides, _ = TABLE.get((self.name, act), ((), ""))
        return side in sides


def other(side: str) -> str:
    return WORKER if side == HIRER else HIRER


def delivery_hash(step: Step) -> bytes:
    return receipt.hash_of({"job": step.job.hex(), "text": step.text, "files": _hashed_files(step)})


def _hashed_files(step: Step) -> list[dict[str, Any]]:
    """A step's files as they are signed: only the fields that every release knows."""
    return [{"name": f.name, "size": f.size, "sha256": f.sha256.hex()} for f in step.files]


def replay(moves: Iterable[Move]) -> JobState:
    """Work out a job's state. The order is by clock, and by side where two clocks are equal."""
    state = JobState()
    for move in sorted(moves, key=lambda move: (move.step.clock, move.side)):
        if state.allows(move.side, move.step.act) and _fits(state, move.step):
            _apply(state, move)
    return state


def _fits(state: JobState, step: Step) -> bool:
    """Whether a step has what it needs. A signature counts only for what stands now."""
    if step.act in ("offer", "bid"):
        return step.terms is not None
    if step.act not in LABELS:
        return True
    if step.act in ("accept", "share"):
        delivery = state.last["deliver"].step.delivery_hash
    else:
        delivery = delivery_hash(step) if step.act == "deliver" else b""
    return (step.terms_hash, step.delivery_hash) == (state.terms_hash, delivery)


def _apply(state: JobState, move: Move) -> None:
    step = move.step
    if step.act in ("offer", "bid") and step.terms:
        files = [*state.document.get("files", []), *_hashed_files(step)]
        version = {"job": step.job.hex(), "version": f"{step.clock} {move.side}", "files": files}
        state.terms, state.document = step.terms, msgspec.structs.asdict(step.terms) | version
        state.approved = set()
    if step.act == "approve":
        state.approved.add(move.side)
    if step.act != "approve" or len(state.approved) == len(EITHER):
        state.name = TABLE[state.name, step.act][1]
    state.last[step.act] = move
    state.moves.append(move)
