"""The HTTP clients: one for relays, and one for listeners, which no proxy ever stands before."""

import ssl
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from functools import lru_cache
from typing import Any, cast

import aiohttp

# Gives the certificates that the owner trusts beside the system's, as PEM. It is asked at each
# connection, so that a process which runs already learns of a change.
CaSource = Callable[[], str | None]


class RelayHttp:
    """Requests to relays, of recado and of Nostr. The options are aiohttp's."""

    def __init__(self, ca: CaSource) -> None:
        self._ca = ca
        self._session = direct_session()

    async def ws_connect(self, url: str, **options: Any) -> aiohttp.ClientWebSocketResponse:
        socket = await self._session.ws_connect(url, ssl=self._tls(url), **options)
        return cast(aiohttp.ClientWebSocketResponse, socket)

    def get(self, url: str, **options: Any) -> AbstractAsyncContextManager[aiohttp.ClientResponse]:
        return self._session.get(url, ssl=self._tls(url), **options)

    async def close(self) -> None:
        await self._session.close()

    def _tls(self, url: str) -> ssl.SSLContext | bool:
        return _context(self._ca()) if url.startswith(("https:", "wss:")) else True


def direct_session() -> aiohttp.ClientSession:
    """Make a session that connects to each host itself, whatever the environment says."""
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0),
        cookie_jar=aiohttp.DummyCookieJar(),
        middlewares=[_refuse_redirects],
    )


@lru_cache(4)
def _context(ca: str | None) -> ssl.SSLContext:
    context = ssl.create_default_context()
    if ca:
        context.load_verify_locations(cadata=ca)
    return context


async def _refuse_redirects(
    request: aiohttp.ClientRequest, handler: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    """Fail on a redirect: the owner agreed to this URL, not to wherever it points."""
    response = await handler(request)
    if 300 <= response.status < 400:
        response.close()
        raise aiohttp.WSServerHandshakeError(response.request_info, (), status=response.status)
    return response
