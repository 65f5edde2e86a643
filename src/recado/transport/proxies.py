"""Which proxy the environment names for a relay."""

import ipaddress
import os
from contextlib import suppress

from yarl import URL

from recado.errors import RelayError
from recado.protocol.urls import is_loopback

_DEFAULT_PORTS = {"http": 80, "https": 443, "socks5": 1080, "socks5h": 1080}


def proxy_for(url: str) -> URL | None:
    """Return the proxy for a relay's URL, with its port, or None to connect directly."""
    target, typed = URL(url), _read(variable_for(url))
    if not typed or is_loopback(target.host or "") or _is_exempt(target, _read("NO_PROXY")):
        return None
    with suppress(ValueError, IndexError):
        proxy = URL(typed if "://" in typed else f"http://{typed}")
        # A path or a fragment is the rest of a password whose / or # was not escaped.
        is_bare = proxy.path_qs in ("", "/") and not proxy.fragment
        if proxy.scheme in _DEFAULT_PORTS and proxy.host and is_bare:
            return proxy.with_port(proxy.explicit_port or _DEFAULT_PORTS[proxy.scheme])
    raise RelayError(
        "bad_proxy",
        f"{variable_for(url)} is not the URL of an http, https or socks5 proxy.",
        "Write it like http://USER:PASSWORD@HOST:PORT, with any @ / : # in the password escaped.",
    )


def variable_for(url: str) -> str:
    """Name the variable that holds the proxy for a relay's URL."""
    return "HTTPS_PROXY" if url.startswith(("https:", "wss:")) else "HTTP_PROXY"


def shown(proxy: URL) -> str:
    """Write a proxy's host and port, without its user and password."""
    return f"{proxy.host_subcomponent}:{proxy.port}"


def _read(variable: str) -> str:
    """Read a variable in either case. The lower wins, as in curl, unless it is empty."""
    return os.environ.get(variable.lower(), "").strip() or os.environ.get(variable, "").strip()


def _is_exempt(target: URL, no_proxy: str) -> bool:
    """Say whether NO_PROXY lists a host: by name, domain, address or network, or with `*`."""
    host = target.raw_host or ""
    names = host, f"{target.host_subcomponent}:{target.port}"
    for entry in no_proxy.lower().replace(",", " ").split():
        domain = entry.removeprefix("*").removeprefix(".")
        if entry == "*" or any(f".{name}".endswith(f".{domain}") for name in names):
            return True
        with suppress(ValueError):
            if ipaddress.ip_address(host) in ipaddress.ip_network(entry.strip("[]"), strict=False):
                return True
    return False
