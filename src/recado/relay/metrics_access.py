"""Who may see a relay's metrics. On a small relay they would tell when its users talk."""

from aiohttp import web
from yarl import URL

from recado.relay.options import RelayOptions, parse_address

_PROXY_MARKS = "Forwarded", "Via", "X-Forwarded-For", "X-Forwarded-Proto", "X-Real-IP"


def is_from_inside(request: web.BaseRequest) -> bool:
    """Say whether a request came from a private address, with no proxy's mark on it."""
    is_marked = any(name in request.headers for name in _PROXY_MARKS)
    return bool(request.remote and parse_address(request.remote).is_private and not is_marked)


def may_see_on_public_port(request: web.BaseRequest, options: RelayOptions) -> bool:
    """Say whether a request on the users' port is from inside, and cannot be a proxy's.

    nginx marks nothing unless it is told to. So a proxy is known by its address or, if that was not
    given, by a public URL that is not this port's. Then any address might be the proxy's.
    """
    if options.metrics_port or not request.remote or not is_from_inside(request):
        return False
    if options.proxies:
        return not options.is_proxy(parse_address(request.remote))
    ours = request.scheme, request.get_extra_info("sockname", ("", 0))[1], "/"
    return all((url.scheme, url.port, url.path) == ours for url in map(URL, options.urls))
