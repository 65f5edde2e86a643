"""The HTTP clients: one for relays, and one for listeners, which no proxy ever stands before."""

import ssl
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from typing import Any, cast

import aiohttp
from yarl import URL

from recado.transport.certificates import client_context
from recado.transport.proxies import proxy_for

# Gives the certificates that the owner trusts beside the system's, as PEM. It is asked at each
# connection, so that a process which runs already learns of a change.
CaSource = Callable[[], str | None]


class RelayHttp:
    """Requests to relays, of recado and of Nostr, through any proxy. The options are aiohttp's."""

    def __init__(self, ca: CaSource) -> None:
        self._ca = ca
        self._sessions: dict[tuple[URL | None, ssl.SSLContext | None], aiohttp.ClientSession] = {}

    async def ws_connect(self, url: str, **options: Any) -> aiohttp.ClientWebSocketResponse:
        socket = await self._session(url).ws_connect(url, ssl=self._tls(url) or True, **options)
        return cast(aiohttp.ClientWebSocketResponse, socket)

    def get(self, url: str, **options: Any) -> AbstractAsyncContextManager[aiohttp.ClientResponse]:
        return self._session(url).get(url, ssl=self._tls(url) or True, **options)

    async def close(self) -> None:
        for session in self._sessions.values():
            await session.close()

    def _session(self, url: str) -> aiohttp.ClientSession:
        proxy = proxy_for(url)
        proxy_tls = self._tls(str(proxy)) if proxy else None
        if (proxy, proxy_tls) not in self._sessions:
            session = _tunnelling_session(proxy, proxy_tls) if proxy else direct_session()
            self._sessions[proxy, proxy_tls] = session
        return self._sessions[proxy, proxy_tls]

    def _tls(self, url: str) -> ssl.SSLContext | None:
        return client_context(self._ca()) if url.startswith(("https:", "wss:")) else None


def direct_session() -> aiohttp.ClientSession:
    """Make a session that connects to each host itself, whatever the environment says."""
    return _session(aiohttp.TCPConnector(limit=0))


def _tunnelling_session(proxy: URL, tls: ssl.SSLContext | None) -> aiohttp.ClientSession:
    """Make a session that asks a proxy for a tunnel to each host.

    aiohttp's own asks for one only with TLS, and a proxy strips the Upgrade of a plain WebSocket.
    """
    import aiohttp_socks as socks  # slow to load, and seldom needed

    async def raise_as_aiohttp(
        request: aiohttp.ClientRequest, handler: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        try:
            return await handler(request)
        except (socks.ProxyConnectionError, socks.ProxyTimeoutError):
            raise aiohttp.ClientProxyConnectionError(request.connection_key, OSError()) from None
        except socks.ProxyError as error:
            status = error.error_code or 0
            raise aiohttp.ClientHttpProxyError(request.request_info, (), status=status) from None
        except ssl.SSLCertVerificationError as error:
            raise aiohttp.ClientConnectorCertificateError(request.connection_key, error) from None
        except ssl.SSLError as error:
            raise aiohttp.ClientConnectorSSLError(request.connection_key, error) from None
        except ValueError:  # a user or a password that the proxy's protocol cannot carry
            raise aiohttp.ClientHttpProxyError(request.request_info, (), status=407) from None

    connector = socks.ProxyConnector(
        host=proxy.raw_host or "",
        port=proxy.port or 0,
        proxy_type=socks.ProxyType.SOCKS5 if "socks" in proxy.scheme else socks.ProxyType.HTTP,
        username=proxy.user,
        password=proxy.password or "",
        rdns=True,  # behind a proxy, this machine often cannot look up outside names
        proxy_ssl=tls,
        limit=0,
    )
    return _session(connector, raise_as_aiohttp)


def _session(
    connector: aiohttp.BaseConnector, *middlewares: aiohttp.ClientMiddlewareType
) -> aiohttp.ClientSession:
    """Make a session without `trust_env`, which would send relays the passwords in ~/.netrc."""
    return aiohttp.ClientSession(
        connector=connector,
        cookie_jar=aiohttp.DummyCookieJar(),
        middlewares=[_refuse_redirects, *middlewares],
    )


async def _refuse_redirects(
    request: aiohttp.ClientRequest, handler: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    """Fail on a redirect: the owner agreed to this URL, not to wherever it points."""
    response = await handler(request)
    if 300 <= response.status < 400:
        response.close()
        raise aiohttp.WSServerHandshakeError(response.request_info, (), status=response.status)
    return response
