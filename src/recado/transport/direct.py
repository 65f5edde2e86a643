"""The client's end of the direct route."""

import os
import re
from datetime import UTC, datetime
from typing import NamedTuple

import aiohttp

from recado import limits
from recado.errors import RecadoError, RelayError, quoted
from recado.protocol import direct
from recado.protocol.urls import place_of

_KEPT = "Queued mail is kept and retried; do not send it again."
_MEANINGS = {
    400: ("clock_skew", "has a clock that is more than 5 minutes from ours", "Set both clocks."),
    404: ("unknown_file", "no longer has that file", "Ask them to send it again."),
    412: ("stale_card", "has other keys than the ones we know", _KEPT),
    429: ("rate_limited", "asks us to slow down", _KEPT),
}
_PROBE = aiohttp.ClientTimeout(total=2 * limits.DIRECT_CONNECT, sock_connect=limits.DIRECT_CONNECT)
_DEPOSIT = aiohttp.ClientTimeout(
    total=limits.CALL_TIMEOUT, sock_connect=limits.DIRECT_CONNECT, sock_read=limits.CONNECT_TIMEOUT
)


class Place(NamedTuple):
    """The host and port where someone listens."""

    host: str
    port: int

    def __str__(self) -> str:
        return place_of(*self)


class HttpResponse(NamedTuple):
    """An HTTP response, read whole."""

    status: int
    headers: dict[str, str]  # by their names in lower case
    body: bytes


class Unreachable(RelayError):
    """Nothing answered there, or nothing that could prove itself."""

    def __init__(self, place: Place, why: str = "does not answer") -> None:
        super().__init__(
            "friend_unreachable",
            f"{place} {why}.",
            f"Check that they run `recado listen`, with --host if on another machine. {_KEPT}",
        )


def usual_ports() -> range:
    """Return the ports that a listener tries, starting at RECADO_PORT if that is set."""
    typed = os.environ.get("RECADO_PORT", "").strip() or str(limits.FIRST_PORT)
    if not re.fullmatch(r"[0-9]{1,5}", typed) or not 0 < int(typed) <= 65536 - limits.PORTS:
        message = f"RECADO_PORT is {quoted(typed)}, which cannot start {limits.PORTS} ports."
        raise RecadoError("bad_port", message, f"Unset it, to start at {limits.FIRST_PORT}.")
    return range(int(typed), int(typed) + limits.PORTS)


async def request(
    http: aiohttp.ClientSession,
    place: Place,
    path: str,
    body: bytes | None = None,
    headers: dict[str, str] | None = None,
    most: int = limits.PAIRING_BYTES,
) -> HttpResponse:
    """Make a POST, or without a body a GET, and read up to `most` bytes of the answer."""
    try:
        async with http.request(
            "GET" if body is None else "POST",
            f"http://{place}{path}",
            data=body,
            headers=headers,
            timeout=_DEPOSIT if body else _PROBE,
            auto_decompress=False,
        ) as response:
            received = bytearray()
            while more := await response.content.read(most - len(received)):
                received += more
            answer_headers = {name.lower(): value for name, value in response.headers.items()}
            return HttpResponse(response.status, answer_headers, bytes(received))
    except (aiohttp.ClientError, OSError, UnicodeError):  # a time-out is an OSError too
        raise Unreachable(place) from None


async def deposit(
    http: aiohttp.ClientSession, place: Place, key: bytes, our_port: int | None, envelope: bytes
) -> bytes:
    """Post a signed envelope to a paired friend, and return the body of their signed answer.

    An empty envelope only asks whether the friend is there. A file request gives its bytes.
    """
    stamp = direct.Stamp(datetime.now(UTC).isoformat(), str(our_port or ""))
    signature = direct.sign_request(key, stamp, envelope)
    headers = {
        direct.KEY: direct.id_of(key),
        direct.TIMESTAMP: stamp.timestamp,
        direct.PORT: stamp.port,
        direct.SIGNATURE: signature,
    }
    status, answer_headers, body = await request(
        http, place, direct.PATH, envelope, headers, limits.DIRECT_CHUNK_BYTES
    )
    # Not even a refusal is believed without the signature: anything may be on that port by now.
    proof = direct.sign_answer(key, signature, status, body)
    if not direct.is_same(proof, answer_headers.get(direct.SIGNATURE.lower(), "")):
        raise Unreachable(place, "is someone else now, or has ended the friendship")
    if status != 200:
        code, meaning, hint = _MEANINGS.get(status, ("direct_refused", "cannot take mail", _KEPT))
        error = RelayError(code, f"The friend at {place} {meaning}.", hint)
        error.card, error.retry_after = body, retry_after(answer_headers)
        raise error
    return body


def retry_after(headers: dict[str, str]) -> float:
    """Read Retry-After as seconds, up to a minute. It is 0 if missing or unreadable."""
    wait = headers.get("retry-after", "")
    return min(int(wait), limits.MINUTE) if re.fullmatch(r"[0-9]{1,9}", wait) else 0
