"""What a client and a relay say to each other. A frame is a list of `[tag, ref, …]` lists.

Each request is answered once, under its `ref`. Fields may be added at the end, and are ignored
by those who do not know them.
"""

import hashlib
import hmac
from typing import Annotated, Any, cast

import msgspec
from msgspec import Meta

from recado import limits
from recado.errors import Malformed
from recado.protocol import wire
from recado.protocol.quote import PREFIX_BITS
from recado.protocol.wire import Bytes16, Bytes32, Bytes64, Count

PATH = "/v1/ws"
PAIRING_STEPS = 5
UNASKED = 0  # the ref of pushed mail, and of the refusal of a frame that could not be read


class Operation(wire.Secret, array_like=True, tag=str.lower):
    ref: Count


class Challenge(Operation):
    """Gives a nonce for one `Register` on this connection."""


class Register(Operation):
    """Makes the card's mailbox if there is none, and gives a new bearer token for it."""

    card: bytes
    proof: Bytes64
    admission: Bytes32 | None = None


class Login(Operation):
    fingerprint: Bytes32
    bearer: Bytes32


class Publish(Operation):
    """Sets the card and the delivery tokens. A token left out is revoked, with its envelopes."""

    card: bytes
    token_hashes: Annotated[list[Bytes32], Meta(max_length=limits.FRIENDS)]


class Collect(Operation):
    """Deletes `done` and gives the oldest envelopes. If there are none, the next are pushed."""

    done: Annotated[list[Count], Meta(max_length=limits.PAGE_ENVELOPES)]


class Lookup(Operation):
    prefix: Annotated[int, Meta(ge=0, lt=2**PREFIX_BITS)]


class Deposit(Operation):
    """Without a token, this is a friend request."""

    to: Bytes32
    token: Bytes32 | None
    envelope: bytes


class Holds(Operation):
    """Is the envelope with this digest still waiting? Only its sender knows the digest."""

    to: Bytes32
    digest: Bytes32


class Remind(Operation):
    """Shows the newest card that we know of a friend, in case they and the relay have lost it."""

    to: Bytes32
    card: bytes


class Peek(Operation):
    """Gives one step of a pairing, or nil."""

    slot: Count
    step: Annotated[int, Meta(ge=0, lt=PAIRING_STEPS)]


class Pin(Peek):
    """Writes a step, and gives false if it was written before. Step 0 takes the slot."""

    body: Annotated[bytes, Meta(max_length=limits.PAIRING_BYTES)]


class Put(Operation):
    """Adds to a file of ours, if `offset` is its end. Gives how much of it the relay now has."""

    file: Bytes16
    size: Annotated[int, Meta(ge=1, le=limits.SEALED_FILE_BYTES)]
    offset: Count
    chunk: Annotated[bytes, Meta(max_length=limits.CHUNK_BYTES)]


class Get(Operation):
    """Gives a chunk of a file, once that chunk is there. Only its recipients know its id."""

    owner: Bytes32
    file: Bytes16
    offset: Count


class Drop(Operation):
    file: Bytes16


class Advertise(Operation):
    """It needs no login: the listing is signed, by someone with a mailbox here."""

    listing: bytes


class Withdraw(Operation):
    listing: Bytes16
    signature: Bytes64


class Search(Operation):
    """Gives a page of listings, best first."""

    words: Annotated[str, Meta(max_length=limits.SEARCH_CHARS)]
    skills: Annotated[list[Annotated[str, Meta(max_length=200)]], Meta(max_length=limits.SKILLS)]
    wanted: bool | None
    offset: Count


class Done(Operation):
    value: Any = None


class Mail(Operation):
    envelopes: list[tuple[Count, bytes]]


class Refused(Operation):
    code: str
    retry_after: Annotated[float, Meta(ge=0, le=limits.DAY)] = 0.0
    card: bytes | None = None


Request = (
    Challenge
    | Register
    | Login
    | Publish
    | Collect
    | Lookup
    | Deposit
    | Holds
    | Remind
    | Peek
    | Pin
    | Put
    | Get
    | Drop
    | Advertise
    | Withdraw
    | Search
)
Reply = Done | Mail | Refused


class _Unknown(msgspec.Struct, array_like=True):
    tag: str
    ref: Count


def digest(secret_or_envelope: bytes) -> bytes:
    """What the relay keeps in place of a token, and knows an envelope by."""
    return hashlib.sha256(secret_or_envelope).digest()


def admission(secret: str, challenge: bytes, card: bytes) -> bytes:
    """Shows that we know a relay's registration secret, and is of use for this one card alone."""
    return hmac.digest(secret.encode(), b"recado/1 admission\0" + challenge + card, "sha256")


def read_requests(frame: bytes) -> list[Request | Refused]:
    """A request that cannot be read becomes its own refusal, and the others go on."""
    try:
        return [_read_request(raw) for raw in wire.decode(frame, _RAW_LIST, "bad_frame")]
    except Malformed:
        return [Refused(UNASKED, "bad_frame")]


def read_replies(frame: bytes) -> list[Reply]:
    return wire.decode(frame, list[Reply], "bad_frame")


_RAW_LIST = cast(
    type[list[msgspec.Raw]], Annotated[list[msgspec.Raw], Meta(max_length=limits.FRAME_OPERATIONS)]
)


def _read_request(raw: msgspec.Raw) -> Request | Refused:
    try:
        return wire.decode(raw, cast(type[Request], Request), "bad_operation")
    except Malformed:
        return Refused(wire.decode(raw, _Unknown, "bad_frame").ref, "bad_operation")
