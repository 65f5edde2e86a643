"""The URLs of relays, and the hosts and ports of listeners, as people write them."""

import ipaddress
import re
from collections.abc import Callable
from enum import Enum, auto
from functools import lru_cache
from typing import TypeVar

from yarl import URL

from recado import limits
from recado.errors import RecadoError
from recado.protocol import pasted, pasted_hosts

T = TypeVar("T")

_NO_URL = ValueError, IndexError  # yarl raises the second for "[]@"
_PLAIN_URL = re.compile(r"https?://([a-z0-9._-]+|\[[0-9a-f:.]+\])(:\d+)?(/[\w.~%-]+)*", re.ASCII)
_LOCAL_NAME = re.compile(r"[^.]*|.*\.(local|localdomain|internal|lan|home\.arpa)")
# Resolvers also read 127.1, 0x7f.1 and 2130706433 as addresses.
_LOOPBACK_NAME = re.compile(
    r"(.*\.)?((ip6-)?localhost(\.localdomain)?|ip6-loopback|\d+|0x[0-9a-f]*)"
)


class Scope(Enum):
    """From where a host can be reached."""

    PUBLIC = auto()
    PRIVATE = auto()
    LINK_LOCAL = auto()
    LOOPBACK = auto()


def parse_relay(typed: str) -> str:
    """Read a relay's URL, and return it in its one spelling. A bare host means https.

    Text comes back unchanged only if it is that spelling, which is how cards are checked.
    """
    if len(typed) <= limits.URL_CHARS and normal_relay(typed) == typed:
        return typed
    return _one(typed, normal_relay, bad_relay(typed))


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


def normal_relay(text: str) -> str | None:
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


def normal_nostr_relay(text: str) -> str | None:
    """The same for a Nostr relay. A bare host means wss."""
    url = normal_relay(re.sub(r"^ws(s?)://", r"http\1://", text, flags=re.IGNORECASE))
    return url and url.replace("http", "ws", 1)


def parse_nostr_relay(typed: str) -> str:
    """Read a Nostr relay's URL, and return it in its one spelling."""
    if url := normal_nostr_relay(typed.strip()):
        return url
    message = f"{pasted.shown(typed)} is not a Nostr relay's URL."
    raise RecadoError("bad_relay_url", message, "Write it like wss://relay.example.com.")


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


def bad_relay(typed: str) -> RecadoError:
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


@lru_cache(256)  # asked for each envelope
def scope_of(relay: str) -> Scope:
    """Say where a relay is, as far as its URL shows. No name is looked up."""
    host = host_of(relay)
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        if _LOOPBACK_NAME.fullmatch(host):
            return Scope.LOOPBACK
        return Scope.PRIVATE if _LOCAL_NAME.fullmatch(host) else Scope.PUBLIC
    if isinstance(address, ipaddress.IPv6Address):
        address = address.ipv4_mapped or address
    if address.is_loopback or address.is_unspecified:
        return Scope.LOOPBACK
    if address.is_link_local:
        return Scope.LINK_LOCAL
    return Scope.PUBLIC if address.is_global else Scope.PRIVATE


def is_private(relay: str) -> bool:
    """Say whether a relay's traffic is hidden from the network: by TLS, or on this machine."""
    return not relay.startswith(("http:", "ws:")) or is_loopback(host_of(relay))


def require_tls(relay: str, *, allow_http: bool) -> None:
    """Refuse a plain http relay, unless it is on this machine or the owner allows it."""
    if not (allow_http or is_private(relay)):
        raise RecadoError(
            "insecure_relay",
            f"{relay} is plain http, which shows mailbox tokens to the network.",
            "Use https. On a network they trust, the owner can run `recado init --allow-http`.",
        )
