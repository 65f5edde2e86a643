"""What an operator decides about clients."""

import ipaddress
from dataclasses import dataclass, field

from recado import limits
from recado.errors import RecadoError, quoted
from recado.protocol.urls import host_of, is_loopback

Network = ipaddress.IPv4Network | ipaddress.IPv6Network
Address = ipaddress.IPv4Address | ipaddress.IPv6Address


@dataclass(frozen=True)
class RelayOptions:
    """A relay's names, proxies, secret and limits. A rate or a count of 0 is no limit."""

    urls: tuple[str, ...] = ()  # this relay's public names
    proxies: tuple[Network, ...] = ()
    secret: str | None = field(default=None, repr=False)  # that a new mailbox needs
    deposit_rate: float = limits.DEPOSITS_PER_SECOND
    stranger_rate: float = limits.STRANGER_CALLS_PER_MINUTE
    connections: int = limits.CLIENT_CONNECTIONS
    metrics_port: int | None = None  # where /metrics is served, in place of the users' port

    def is_proxy(self, address: Address) -> bool:
        """Say whether the operator named this address as a proxy."""
        return any(address in proxy for proxy in self.proxies)

    def is_own_name(self, url: str | None, local_address: str) -> bool:
        """Say whether a registration for `url`, which came to that address, was meant for us.

        The Host header is no guide: a relay that passes on our challenge can write any. Nor is the
        address that a proxy or a tunnel connects to, since other machines have the same one.
        """
        if self.urls and (self.proxies or is_loopback(local_address)):
            return url in self.urls
        return url in self.urls or names_address(url, local_address)

    def client(self, peer: Address, forwarded_for: list[str]) -> Address:
        """Find the client's address, by following X-Forwarded-For back through our proxies.

        Each proxy appends whom it heard from. What stands left of ours could be anyone's word.
        """
        hops = ",".join(forwarded_for).split(",")
        while hops and self.is_proxy(peer):
            try:
                peer = parse_address(hops.pop().strip())
            except ValueError:
                break
        return peer


def names_address(url: str | None, address: str) -> bool:
    """Say whether a URL's host is that address. All of loopback is one, as a tunnel may use any."""
    host = host_of(url or "")
    return host == address or (is_loopback(host) and is_loopback(address))


def parse_address(written: str) -> Address:
    """Read an IP address, without its zone. An IPv4 address mapped into IPv6 becomes IPv4."""
    address = ipaddress.ip_address(written.partition("%")[0])
    return getattr(address, "ipv4_mapped", None) or address


def parse_network(typed: str) -> Network:
    """Read an address or a network that the operator typed, or raise `bad_address`."""
    try:
        return ipaddress.ip_network(typed.strip(), strict=False)
    except ValueError:
        message = f"{quoted(typed)} is not an IP address or a network."
        raise RecadoError(
            "bad_address", message, "Write it like 127.0.0.1 or 10.0.0.0/8."
        ) from None


def client_key(address: Address) -> bytes:
    """Return what limits are counted by: an IPv4 address, or the /64 that one IPv6 client has."""
    return address.packed[:8]
