"""The signatures on a direct request, and on its answer."""

import hashlib
import hmac
import struct
from typing import Annotated, NamedTuple

from msgspec import Meta

Host = Annotated[str, Meta(pattern=r"\A[a-z0-9.:_-]{1,200}\Z")]
Port = Annotated[int, Meta(ge=1, le=65535)]

PATH = "/v1/direct"
KEY, TIMESTAMP, PORT, SIGNATURE = (
    f"X-Recado-{name}" for name in ("Key", "Timestamp", "Port", "Signature")
)
FILE_REQUEST = struct.Struct(">x16sQ")  # a zero, which no envelope starts with; an id; an offset


class Stamp(NamedTuple):
    """What a signature covers beside the body."""

    timestamp: str  # RFC 3339
    port: str  # that the sender listens on, or empty


class Request(NamedTuple):
    """A request, however it came. On a connection that stays open, it is a frame."""

    key_id: str
    stamp: Stamp
    signature: str
    body: bytes


class Answer(NamedTuple):
    status: int
    body: bytes
    retry_after: Annotated[int, Meta(ge=0)] = 0
    signature: str = ""


def signed_request(key: bytes, stamp: Stamp, body: bytes) -> Request:
    return Request(id_of(key), stamp, sign_request(key, stamp, body), body)


def headers_of(request: Request) -> dict[str, str]:
    """All but its body, as HTTP carries it."""
    return {
        KEY: request.key_id,
        TIMESTAMP: request.stamp.timestamp,
        PORT: request.stamp.port,
        SIGNATURE: request.signature,
    }


def id_of(key: bytes) -> str:
    """Return the public name of a pair's key, which shows neither identity."""
    return _mac(key, b"recado/1 direct id\0")[:32]


def sign_request(key: bytes, stamp: Stamp, body: bytes) -> str:
    """Sign a request's timestamp, port and body."""
    head = "".join(f"{part}\n" for part in stamp).encode(errors="replace")
    return _mac(key, b"recado/1 direct\0" + head + body)


def sign_answer(key: bytes, request_signature: str, status: int, body: bytes) -> str:
    """Sign an answer, tied to the one request that it answers.

    Without this, whatever took over the friend's port could make us think that mail had arrived.
    """
    return _mac(key, f"recado/1 direct answer\0{request_signature}\n{status}\n".encode() + body)


def is_same(expected: str, shown: str) -> bool:
    """Compare a secret with what a client showed, in constant time."""
    return hmac.compare_digest(expected.encode(), shown.encode(errors="replace"))


def _mac(key: bytes, message: bytes) -> str:
    return hmac.new(key, message, hashlib.sha256).hexdigest()
