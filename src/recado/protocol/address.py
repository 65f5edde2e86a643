"""Relay URLs, addresses and invite links, as people write them."""

import base64
import ipaddress
import re
import struct
from collections.abc import Callable
from functools import lru_cache
from typing import TypeVar

from yarl import URL

from recado import limits
from recado.errors import RecadoError
from recado.protocol import pasted, pasted_hosts
from recado.protocol.quote import find_quotes, parse_quote, quote_of
from recado.protocol.wire import Secret

T = TypeVar("T")

_LINK_SCHEME = "recado:"
_LINK = struct.Struct(">32s16s7s")  # 55 bytes fill 88 base32 digits exactly
_NO_URL = ValueError, IndexError  # yarl raises the second for "[]@"
_PLAIN_URL = re.compile(r"https?://([a-z0-9._-]+|\[[0-9a-f:.]+\])(:\d+)?(/[\w.~%-]+)*", re.ASCII)
_COPY_AGAIN = "Copy it again, from `recado:` to the end of the relay's name."
_UNCLEAR_RELAY = (
    "The relay after the @ is split by a space or a line break, or runs into the next word. "
    "Give the link alone, on one line and with no spaces."
)


class Invitation(Secret):
    """What an invite link holds: the inviter's whole fingerprint, and a secret for one use."""

    fingerprint: bytes
    secret: bytes
    expires_at: int  # seconds since 1970


class Target(Secret):
    """Someone to add as a friend. Without `relay`, they are on ours."""

    quote: str
    relay: str | None = None
    invitation: Invitation | None = None


def parse_relay(typed: str) -> str:
    """Read a relay's URL, and return it in its one spelling. A bare host means https.

    Text comes back unchanged only if it is that spelling, which is how cards are checked.
    """
    if len(typed) <= limits.URL_CHARS and _relay(typed) == typed:
        return typed
    return _one(typed, _relay, _bad_relay(typed))


def parse_place(typed: str) -> tuple[str, int | None]:
    """Read HOST[:PORT], where the host may be an IPv6 address."""
    message = f"{pasted.shown(typed)} is not HOST[:PORT]."
    return _one(
        typed, _place, RecadoError("bad_address", message, "Write it like 192.168.1.7:9876.")
    )


def _one(typed: str, read: Callable[[str], T | None], refusal: RecadoError) -> T:
    """Find the one host in pasted text, as `read` gives it, or raise `refusal`."""
    found = set(map(read, set(pasted_hosts.urls(pasted.plain(typed)))))
    if len(found - {None}) > 1:
        raise RecadoError(refusal.code, "That text names more than one host.", "Give only one.")
    host = found.pop() if len(found) == 1 else None
    if host is None:
        raise refusal
    return host


def _relay(text: str) -> str | None:
    """Normalise a relay's URL, or return None if the text cannot be one."""
    try:
        url = str(URL(text if "://" in text else f"https://{text}")).rstrip("/")
        if "[" in url:
            ipaddress.IPv6Address(host_of(url))  # yarl takes some that it cannot read back
    except _NO_URL:
        return None
    if len(url) > limits.URL_CHARS or not _PLAIN_URL.fullmatch(url) or url.endswith("."):
        return None
    return url


def _place(text: str) -> tuple[str, int | None] | None:
    """Split HOST[:PORT], or return None if the text is anything else."""
    text = text.lower().removeprefix("http://").rstrip("/")
    try:
        url = URL(f"//[{text}]" if text.count(":") > 1 and "[" not in text else f"//{text}")
        if _PLAIN_URL.fullmatch(f"http:{url}") and url.raw_host and url.path in ("", "/"):
            return url.raw_host, url.explicit_port
    except _NO_URL:
        pass
    return None


def _bad_relay(typed: str) -> RecadoError:
    return RecadoError(
        "bad_relay_url",
        f"{pasted.shown(typed)} is not a relay's URL.",
        "Write it like https://relay.example.com or http://127.0.0.1:8737.",
    )


def place_of(host: str, port: int) -> str:
    """Write HOST:PORT, with an IPv6 address in brackets."""
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def host_of(relay: str) -> str:
    """Return the host in a relay's URL."""
    return URL(relay).host or ""


@lru_cache(64)  # asked for each message
def is_loopback(host: str) -> bool:
    """Say whether a host means this machine, without looking its name up."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def require_tls(relay: str, *, allow_http: bool) -> None:
    """Refuse a plain http relay, unless it is on this machine or the owner allows it."""
    if relay.startswith("http:") and not allow_http and not is_loopback(host_of(relay)):
        raise RecadoError(
            "insecure_relay",
            f"{relay} is plain http, which shows mailbox tokens to the network.",
            "Use https. On a network they trust, the owner can run `recado init --allow-http`.",
        )


def address_of(name: str, relay: str | None) -> str:
    """Write NAME@RELAY, where the name is a quote or the start of a link."""
    return f"{name}@{relay.removeprefix('https://')}" if relay else name


def link_of(invitation: Invitation, relay: str) -> str:
    """Write an invitation as an invite link."""
    packed = _LINK.pack(
        invitation.fingerprint, invitation.secret, invitation.expires_at.to_bytes(7)
    )
    return address_of(_LINK_SCHEME + base64.b32encode(packed).decode().lower(), relay)


def parse_target(typed: str) -> Target:
    """Read the one quote, address or invite link in pasted text."""
    if len(typed.strip()) > pasted.LONGEST:
        code = "bad_link" if _LINK_SCHEME in typed.lower() else "bad_quote"
        raise RecadoError(code, "That text is too long.", "Give only the link or the address.")
    invited, text = _links_in(pasted.plain(typed))
    named, text = _addresses_in(text, in_words=not invited)
    targets = [*invited, *named]
    if not targets:
        if text.lower().lstrip().startswith(_LINK_SCHEME):
            raise _bad_link()
        who, at, where = typed.partition("@")
        return Target(parse_quote(who), parse_relay(where) if at else None)
    relays = {target.relay for target in targets} - {None}
    secrets = {target.invitation.secret for target in invited if target.invitation}
    if max(len({target.quote for target in targets}), len(relays), len(secrets)) > 1:
        raise RecadoError(
            "bad_link" if invited else "bad_quote",
            "That text holds more than one link, address or quote, and they are different.",
            "Give only the one that you mean.",
        )
    if not relays and any(pasted_hosts.is_host(url) for url in pasted_hosts.urls(text)):
        raise RecadoError(
            "bad_quote",
            "That text holds a quote and, apart from it, a host that may be its relay.",
            "Write QUOTE@RELAY, or the quote alone if they are on your relay.",
        )
    return next((target for target in targets if target.relay), targets[0])


def _links_in(text: str) -> tuple[list[Target], str]:
    """Take the invite links out of plain text. Returns them, and the text that is left."""
    targets, rest, at = [], [], 0
    for digits, start, end in pasted.links(text):
        rest.append(text[at:start])
        where, at = pasted_hosts.relay_after(text, end)
        if where == "" and text[end:at].partition("@")[2].strip():
            raise _bad_link(_UNCLEAR_RELAY)
        relay = _relay(where or "")
        if not relay:
            raise _bad_link()
        fingerprint, secret, expires_at = _LINK.unpack(base64.b32decode(digits, casefold=True))
        invitation = Invitation(fingerprint, secret, int.from_bytes(expires_at))
        targets.append(Target(quote_of(fingerprint), relay, invitation))
    left = " ; ".join([*rest, text[at:]])
    if pasted.has_link(left):
        raise _bad_link()
    return targets, left


def _addresses_in(text: str, *, in_words: bool) -> tuple[list[Target], str]:
    """Take the quotes and addresses out of plain text. Returns them, and the text that is left."""
    targets, rest, at = [], [], 0
    for quote, start, end in find_quotes(text, in_words=in_words):
        rest.append(text[at:start])
        where, at = pasted_hosts.relay_after(text, end)
        relay = _relay(where or "")
        if where is not None and relay is None:
            raise _bad_relay(where or text[end:at].partition("@")[2])
        targets.append(Target(quote, relay))
    return targets, " ; ".join([*rest, text[at:]])


def _bad_link(hint: str = _COPY_AGAIN) -> RecadoError:
    return RecadoError(
        "bad_link",
        "That invite link is cut short or damaged, or it is not clear where it ends.",
        hint,
    )
