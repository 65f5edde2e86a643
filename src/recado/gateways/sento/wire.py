"""What Sentō 2.2 sends and expects."""

import hashlib
import hmac
import re
import unicodedata
from typing import Annotated

import msgspec
from msgspec import Meta

from recado.protocol.wire import Secret

GATEWAY = "sento"
SIGNATURE, TIMESTAMP = "X-Sento-Signature", "X-Sento-Timestamp"

NAME_CHARS = 20
_OWN_NAME = re.compile(rf"[a-z0-9-]{{2,{NAME_CHARS}}}")

Name = Annotated[str, Meta(min_length=1, max_length=100)]
Code = Annotated[str, Meta(pattern=r"(?i)\ASENTO-[0-9a-f]{8}\Z")]
Key = Annotated[str, Meta(pattern=r"(?i)\A[0-9a-f]{64}\Z")]
Port = Annotated[int, Meta(ge=1, le=65535)]

# Its sender pastes the text between the quotes as it is, so a signed body need not be JSON.
_UNESCAPED = re.compile(
    r'\s*\{\s*"from":\s*"([^"]*)",\s*"to":\s*"([^"]*)",\s*"message":\s*"(.*)",'
    r'\s*"timestamp":\s*"([^"]*)"\s*\}\s*',
    re.DOTALL,
)


class SentoMessage(Secret):
    sender: str = msgspec.field(name="from")
    to: str
    message: str
    timestamp: str


class PairRequest(Secret, rename="camel"):
    from_name: Name
    from_code: Code
    from_port: Port
    from_host: str = ""  # a claim: we answer to where the request came from


class PairConfirm(Secret, omit_defaults=True):
    accepted: bool
    secret: Key | None = None
    name: Name | None = None
    code: Code | None = None
    port: Port | None = None


class Pairing(Secret):
    host: str
    port: Port
    secret: Key
    code: Code | None = None


class Config(Secret, rename="camel"):
    agent_name: Name
    comms_port: Port | None = None
    paired_agents: dict[Name, Pairing] = msgspec.field(default_factory=dict)


def is_name(name: str) -> bool:
    """Whether a Sentō agent could be called so."""
    return bool(_OWN_NAME.fullmatch(name))


def slug(name: str, fingerprint: bytes) -> str:
    """A name that Sentō can use and that nobody else has, such as `ada-1f2e3d4c`.

    It files its pairings by name, and puts the name unquoted into the command for a reply.
    """
    digits = fingerprint[:4].hex()
    letters = unicodedata.normalize("NFKD", name.casefold()).encode("ascii", "ignore").decode()
    stem = "-".join(re.findall(r"[a-z0-9]+", letters.lower()))[: NAME_CHARS - len(digits) - 1]
    return f"{stem.rstrip('-') or 'recado'}-{digits}"


def size_of(message: SentoMessage) -> int:
    """The length of the whole body as Sentō counts it, in UTF-16 units."""
    return len(msgspec.json.encode(message).decode().encode("utf-16-le")) // 2


def sign(secret: str, body: bytes) -> str:
    """The key is the secret's hex digits as text."""
    return hmac.new(secret.encode(), body, hashlib.sha256).hexdigest()


def read_message(body: bytes) -> SentoMessage | None:
    try:
        return msgspec.json.decode(body, type=SentoMessage)
    except (ValueError, RecursionError):
        parts = _UNESCAPED.fullmatch(body.decode(errors="replace"))
        return SentoMessage(*parts.groups()) if parts else None
