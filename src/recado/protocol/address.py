"""Relay URLs, addresses and invite links, as people write them."""

import base64
import ipaddress
import re
import struct

from yarl import URL

from recado import limits
from recado.errors import RecadoError, quoted
from recado.protocol.quote import parse_quote, quote_of
from recado.protocol.wire import Secret

_LINK_SCHEME = "recado:"
_LINK = struct.Struct(">32s16s7s")  # 55 bytes fill 88 base32 digits exactly
_WRAPPING = " \t\r\n`'\"<>(),.;\u2018\u2019\u201c\u201d"  # what a chat window leaves around it
_NO_URL = ValueError, IndexError  # yarl raises the second for "[]@"
_PLAIN_URL = re.compile(r"https?://([a-z0-9._-]+|\[[0-9a-f:.]+\])(:\d+)?(/[\w.~%-]+)*", re.ASCII)


class Invitation(Secret):
    fingerprint: bytes
    secret: bytes
    expires_at: int  # seconds since 1970


class Target(Secret):
    """Whom to add. Without `relay`, they are on ours."""

    quote: str
    relay: str | None = None
    invitation: Invitation | None = None


def parse_relay(typed: str) -> str:
    """A relay's URL in its one spelling. A bare host means https."""
    text = typed.strip(_WRAPPING)
    try:
        url = str(URL(text if "://" in text else f"https://{text}")).rstrip("/")
        if "[" in url:
            ipaddress.IPv6Address(host_of(url))  # yarl takes some that it cannot read back
    except _NO_URL:
        url = ""
    if len(url) > limits.URL_CHARS or not _PLAIN_URL.fullmatch(url) or url.endswith("."):
        raise RecadoError(
            "bad_relay_url",
            f"{quoted(typed)} is not a relay's URL.",
            "Write it like https://relay.example.com or http://127.0.0.1:8737.",
        )
    return url


def parse_place(typed: str) -> tuple[str, int | None]:
    """HOST[:PORT], where the host may be an IPv6 address."""
    text = typed.strip(_WRAPPING).lower().removeprefix("http://").rstrip("/")
    try:
        url = URL(f"//[{text}]" if text.count(":") > 1 and "[" not in text else f"//{text}")
        if _PLAIN_URL.fullmatch(f"http:{url}") and url.raw_host and url.path in ("", "/"):
            return url.raw_host, url.explicit_port
    except _NO_URL:
        pass
    raise RecadoError(
        "bad_address", f"{quoted(typed)} is not HOST[:PORT].", "Write it like 192.168.1.7:9876."
    )


def place_of(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def host_of(relay: str) -> str:
    return URL(relay).host or ""


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def require_tls(relay: str, *, allow_http: bool) -> None:
    if relay.startswith("http:") and not allow_http and not is_loopback(host_of(relay)):
        raise RecadoError(
            "insecure_relay",
            f"{relay} is plain http, which shows mailbox tokens to the network.",
            "Use https. On a network they trust, the owner can run `recado init --allow-http`.",
        )


def address_of(name: str, relay: str | None) -> str:
    return f"{name}@{relay.removeprefix('https://')}" if relay else name


def link_of(invitation: Invitation, relay: str) -> str:
    packed = _LINK.pack(
        invitation.fingerprint, invitation.secret, invitation.expires_at.to_bytes(7)
    )
    return address_of(_LINK_SCHEME + base64.b32encode(packed).decode().lower(), relay)


def parse_target(typed: str) -> Target:
    """Read a quote, an address or an invite link."""
    who, at, where = typed.strip(_WRAPPING).partition("@")
    if not who.lower().startswith(_LINK_SCHEME):
        return Target(parse_quote(who), parse_relay(where) if at else None)
    try:
        digits = "".join(who[len(_LINK_SCHEME) :].split())
        fingerprint, secret, expires_at = _LINK.unpack(base64.b32decode(digits, casefold=True))
        relay = parse_relay("".join(where.split()))
    except (ValueError, struct.error, RecadoError):
        raise RecadoError(
            "bad_link",
            "That invite link is cut short or damaged.",
            "Copy it again, from `recado:` to the end of the relay's name.",
        ) from None
    invitation = Invitation(fingerprint, secret, int.from_bytes(expires_at))
    return Target(quote_of(fingerprint), relay, invitation)
