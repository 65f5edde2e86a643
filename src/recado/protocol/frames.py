"""What a client and a relay say to each other. A frame is a list of `[tag, ref, …]` lists.

Each request is answered once, under its `ref`. Fields may be added at the end, and are ignored
by those who do not know them.
"""

import hashlib
import hmac
from collections.abc import Sequence
from contextlib import suppress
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

ChunkLength = Annotated[int, Meta(ge=1, le=limits.CHUNK_BYTES)]


class Frame(wire.Secret, array_like=True, tag=str.lower):
    """A request or a reply. Its class's name, in lower case, is its tag on the wire."""

    ref: Count


class Challenge(Frame):
    """Gives a nonce for one `Register` on this connection."""


class Register(Frame):
    """Makes the card's mailbox if there is none, and gives a new bearer token for it."""

    card: bytes
    proof: Bytes64
    admission: Bytes32 | None = None


class Login(Frame):
    """Logs this connection in to a mailbox, and logs out the one that was before."""

    fingerprint: Bytes32
    bearer: Bytes32


class Publish(Frame):
    """Sets the card and the delivery tokens. A token left out is revoked, with its envelopes."""

    card: bytes
    token_hashes: Annotated[list[Bytes32], Meta(max_length=limits.FRIENDS)]


class Collect(Frame):
    """Deletes `done` and gives the oldest envelopes. If there are none, the next are pushed.

    With `most`, the page and the pushes after it hold no more bytes than that.
    """

    done: Annotated[list[Count], Meta(max_length=limits.PAGE_ENVELOPES)]
    most: Count | None = None


class Read(Frame):
    """Gives part of an envelope in our mailbox, or nothing if that is gone."""

    id: Count
    offset: Annotated[int, Meta(ge=0, le=limits.ENVELOPE_BYTES)]
    length: ChunkLength


class Lookup(Frame):
    """Gives the cards whose fingerprints start with `prefix`, oldest mailbox first."""

    prefix: Annotated[int, Meta(ge=0, lt=2**PREFIX_BITS)]


class Deposit(Frame):
    """Leaves an envelope in a mailbox. Without a token, it is a friend request."""

    to: Bytes32
    token: Bytes32 | None
    envelope: bytes


class Holds(Frame):
    """Asks whether the envelope with this digest still waits. Only its sender knows the digest."""

    to: Bytes32
    digest: Bytes32


class Remind(Frame):
    """Shows the newest card that we know of a friend, in case they and the relay have lost it."""

    to: Bytes32
    card: bytes


class Peek(Frame):
    """Gives one step of a pairing, or nil."""

    slot: Count
    step: Annotated[int, Meta(ge=0, lt=PAIRING_STEPS)]


class Pin(Peek):
    """Writes a step, and gives false if it was written before. Step 0 takes the slot."""

    body: Annotated[bytes, Meta(max_length=limits.PAIRING_BYTES)]


class Put(Frame):
    """Adds to a file of ours, if `offset` is its end. Gives how much of it the relay now has."""

    file: Bytes16
    size: Annotated[int, Meta(ge=1, le=limits.SEALED_FILE_BYTES)]
    offset: Count
    chunk: Annotated[bytes, Meta(max_length=limits.CHUNK_BYTES)]


class Get(Frame):
    """Gives a chunk of a file, once that chunk is there. Only its recipients know its id."""

    owner: Bytes32
    file: Bytes16
    offset: Count
    length: ChunkLength = limits.CHUNK_BYTES


class Drop(Frame):
    """Deletes a file of ours."""

    file: Bytes16


class Advertise(Frame):
    """Adds a signed listing to the directory. It needs no login, but its author needs a mailbox."""

    listing: bytes


class Withdraw(Frame):
    """Takes a listing out of the directory for good, on its author's signature."""

    listing: Bytes16
    signature: Bytes64


class Search(Frame):
    """Gives a page of listings, best first."""

    words: Annotated[str, Meta(max_length=limits.SEARCH_CHARS)]
    skills: Annotated[list[Annotated[str, Meta(max_length=200)]], Meta(max_length=limits.SKILLS)]
    wanted: bool | None
    offset: Count


class Done(Frame):
    """The reply to a request that succeeded."""

    value: Any = None


class Mail(Frame):
    """The reply to `Collect`, or a push: envelopes with their ids, oldest first."""

    envelopes: list[tuple[Count, bytes]]


class FittedMail(Mail, tag="mail"):
    """The same for a client that gave `most`. The first release's relay adds neither field."""

    is_last: bool = False  # nothing else waits
    # The id and the size of the oldest envelope, if it is for `Read`, being larger than `most`.
    large: tuple[Count, Annotated[int, Meta(ge=1, le=limits.ENVELOPE_BYTES)]] | None = None


class Refused(Frame):
    """The reply to a request that failed. With `stale_card`, `card` is the one the relay holds."""

    code: str
    retry_after: Annotated[float, Meta(ge=0, le=limits.DAY)] = 0.0
    card: bytes | None = None


Request = (
    Challenge
    | Register
    | Login
    | Publish
    | Collect
    | Read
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
    """The start of any operation: enough to refuse one that cannot be read."""

    tag: str
    ref: Count


def digest(secret_or_envelope: bytes) -> bytes:
    """Hash a token or an envelope. A relay keeps only hashes of tokens, so its disk leaks none."""
    return hashlib.sha256(secret_or_envelope).digest()


def admission(secret: str, challenge: bytes, card: bytes) -> bytes:
    """Prove that we know a relay's registration secret, for this challenge and card alone."""
    return hmac.digest(secret.encode(), b"recado/1 admission\0" + challenge + card, "sha256")


def read_requests(frame: bytes) -> list[Request | Refused]:
    """Parse a client's frame. An unreadable request becomes a refusal, and the others go on."""
    try:
        return [_read_request(raw) for raw in wire.decode(frame, _RAW_LIST, "bad_frame")]
    except Malformed:
        return [Refused(UNASKED, "bad_frame")]


def read_replies(frame: bytes) -> Sequence[Reply]:
    """Parse a relay's frame, or raise `bad_frame`."""
    with suppress(Malformed):
        return wire.decode(frame, list[Done | FittedMail | Refused], "bad_frame")
    # Version 1 lets any field follow a page's envelopes, and not only the two that we know.
    replies = wire.decode(frame, list[Done | Mail | Refused], "bad_frame")
    return [FittedMail(r.ref, r.envelopes) if isinstance(r, Mail) else r for r in replies]


_RAW_LIST = cast(
    type[list[msgspec.Raw]], Annotated[list[msgspec.Raw], Meta(max_length=limits.FRAME_OPERATIONS)]
)


def _read_request(raw: msgspec.Raw) -> Request | Refused:
    try:
        return wire.decode(raw, cast(type[Request], Request), "bad_operation")
    except Malformed:
        return Refused(wire.decode(raw, _Unknown, "bad_frame").ref, "bad_operation")
