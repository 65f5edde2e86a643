"""Why a connection to a relay failed, and what to do about it.

The words are ours. A proxy's reasons and a certificate's names could be written for a model.
"""

import aiohttp
from yarl import URL

from recado.protocol.urls import host_of
from recado.transport import proxies

_RENEW = "Check this machine's clock. If it is right, tell the relay's operator."
_EXPIRED = "has expired", _RENEW
_MISNAMED = "is for another name", "Check the URL, and whether this network needs a login first."
_UNKNOWN_ISSUER = (
    "is not signed by an authority that this machine trusts",
    "If your company or the relay has its own, the owner can run `recado init --ca-file FILE`.",
)
# By OpenSSL's codes, and then by those of macOS.
_CERTIFICATE_FAULTS = {
    9: ("is not valid yet", _RENEW),
    10: _EXPIRED,
    62: _MISNAMED,
    64: _MISNAMED,
    -67818: _EXPIRED,
    -67602: _MISNAMED,
}


def diagnose(url: str, error: Exception) -> tuple[str, str | None]:
    """Return the cause of a failure and, if that cause has one of its own, the next step."""
    proxy = proxies.proxy_for(url)
    if proxy and isinstance(error, aiohttp.ClientProxyConnectionError):
        return f"the proxy at {proxies.shown(proxy)} does not answer", _check_proxy(url)
    if proxy and isinstance(error, aiohttp.ClientHttpProxyError):
        return _refusal(url, proxy, error.status)
    cause, step = _cause(error), None
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        code = getattr(error.certificate_error, "verify_code", 0)
        fault, step = _CERTIFICATE_FAULTS.get(code, _UNKNOWN_ISSUER)
        whose = (
            f"{host_of(url)} or its proxy" if proxy and proxy.scheme == "https" else host_of(url)
        )
        step = f"The certificate of {whose} {fault}. {step}"
    if proxy:
        return f"{cause}, through the proxy at {proxies.shown(proxy)}", step or _check_proxy(url)
    return cause, step


def _cause(error: Exception) -> str:
    match error:
        case TimeoutError():
            return "it does not answer"
        case aiohttp.ClientConnectorCertificateError():
            return "its certificate is not trusted"
        case aiohttp.ClientSSLError():
            return "TLS failed"
        case aiohttp.ClientConnectorDNSError():
            return "its name is not found"
        case aiohttp.WSServerHandshakeError():
            return f"it answers with HTTP status {error.status}"
        case _:
            return "the connection failed"


def _refusal(url: str, proxy: URL, status: int) -> tuple[str, str]:
    """Explain why a proxy opened no tunnel. A SOCKS proxy's `status` is not one of HTTP."""
    subject = f"the proxy at {proxies.shown(proxy)}"
    if status in (401, 407):
        variable = proxies.variable_for(url)
        return (
            f"{subject} wants a user and a password, and has not been given ones that it takes",
            f"Put them in {variable}, like http://USER:PASSWORD@HOST:PORT.",
        )
    if status == 403:
        target = URL(url)
        return (
            f"{subject} forbids it",
            f"Ask its administrator to allow CONNECT to {target.host} on port {target.port}.",
        )
    said = f" (HTTP status {status})" if status >= 100 else ""
    return f"{subject} does not connect to it{said}", _check_proxy(url)


def _check_proxy(url: str) -> str:
    return (
        f"Check the URL and {proxies.variable_for(url)}. "
        f"To go without the proxy, add {host_of(url)} to NO_PROXY."
    )
