"""The HTTP client of the agent that the owner exposes. It reaches no other origin."""

from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any

import aiohttp
import msgspec
from yarl import URL

from recado.a2a import cards, limits, wire
from recado.a2a.errors import A2aError, Code, Json, answer_too_large, error, nonsense
from recado.a2a.methods import VERSION, Request
from recado.errors import RecadoError
from recado.limits import CONNECT_TIMEOUT


class _Interface(msgspec.Struct, rename="camel"):
    url: str
    protocol_binding: str
    protocol_version: str = VERSION
    tenant: str = ""


def parse_url(typed: str) -> URL:
    with suppress(ValueError):
        url = URL(typed.strip())
        if url.scheme in ("http", "https") and url.host and url.port:
            return url
    hint = "Write it like http://127.0.0.1:9999."
    raise RecadoError("bad_agent_url", "That is not the http or https URL of an agent.", hint)


class LocalAgent:
    """Every failure is an `A2aError` that names no address, since a friend will read it."""

    def __init__(self, http: aiohttp.ClientSession, url: URL, timeout: float) -> None:
        self._http = http
        self._card_url = url if url.path.endswith(".json") else url / cards.PATH
        self._rpc_url = url
        self._tenant = ""
        self._timeout = aiohttp.ClientTimeout(sock_connect=CONNECT_TIMEOUT, sock_read=timeout)

    async def card(self) -> Json:
        """Fetch the card, note where it takes JSON-RPC, and give it as friends may see it."""
        async with self._response("GET", self._card_url) as response:
            if response.status != 200:
                raise nonsense(f"HTTP {response.status} in place of its card")
            card = _parse(await _body(response))
        wire.size_of(card)
        path, self._tenant = _path_and_tenant(card)
        # Only the path is taken from the card. The origin stays the one that the owner gave.
        self._rpc_url = self._card_url.with_path(path, encoded=True)
        return cards.cleaned(card, self._card_url.host or "")

    async def call(self, request: Request) -> Json:
        """Give the result of a method that does not stream."""
        async with self._post(request, "application/json") as response:
            return _result(await _body(response), response.status)

    async def stream(self, request: Request) -> AsyncGenerator[Json]:
        """Yield the result of each event."""
        async with self._post(request, "text/event-stream") as response:
            if response.content_type != "text/event-stream":  # as an early error is
                yield _result(await _body(response), response.status)
                return
            is_empty = True
            async for data in _events(response.content):
                is_empty = False
                yield _result(data, response.status)
            if is_empty:
                raise nonsense("a stream that holds no event")

    @asynccontextmanager
    async def _post(self, request: Request, accept: str) -> AsyncIterator[aiohttp.ClientResponse]:
        params = {**request.params, "tenant": self._tenant} if self._tenant else request.params
        body = {"jsonrpc": "2.0", "id": 1, "method": request.method, "params": params}
        headers = {"Content-Type": "application/json", "Accept": accept, "A2A-Version": VERSION}
        if request.extensions:
            headers["A2A-Extensions"] = request.extensions
        data = msgspec.json.encode(body)
        async with self._response("POST", self._rpc_url, data=data, headers=headers) as response:
            yield response

    @asynccontextmanager
    async def _response(
        self, verb: str, url: URL, **options: Any
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        try:
            async with self._http.request(verb, url, timeout=self._timeout, **options) as response:
                yield response
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError):
            message = "The agent cannot be reached. Ask its owner to start it."
            raise error(Code.INTERNAL_ERROR, message, "agent_down") from None
        except TimeoutError:
            message = (
                f"The agent was silent for {self._timeout.sock_read:g} s, and may still be at "
                "work. For long work, use a stream or returnImmediately."
            )
            raise error(Code.INTERNAL_ERROR, message, "agent_slow") from None
        except aiohttp.ClientResponseError as failure:
            is_redirect = 300 <= failure.status < 400
            what = "a redirect, which is not followed" if is_redirect else "what is not HTTP"
            raise nonsense(what) from None
        except (aiohttp.ClientError, OSError):
            message = "The agent broke off its answer. It may have done the work, or part of it."
            raise error(Code.INTERNAL_ERROR, message, "agent_down") from None


def _path_and_tenant(card: Any) -> tuple[str, str]:
    with suppress(ValueError, TypeError, KeyError, msgspec.ValidationError):
        for each in msgspec.convert(card["supportedInterfaces"], list[_Interface]):
            if each.protocol_binding == cards.BINDING and each.protocol_version.startswith("1"):
                return URL(each.url).raw_path, each.tenant
    raise nonsense("a card that offers no JSON-RPC interface of A2A 1.0")


async def _body(response: aiohttp.ClientResponse) -> bytes:
    body = bytearray()
    async for chunk in response.content.iter_any():
        body += chunk
        if len(body) > limits.HTTP_BYTES:
            raise answer_too_large()
    return bytes(body)


async def _events(content: aiohttp.StreamReader) -> AsyncIterator[bytes]:
    """Yield the data of each server-sent event."""
    unfinished, data = b"", bytearray()
    async for chunk in content.iter_any():
        *lines, unfinished = (unfinished + chunk).split(b"\n")
        for line in lines:
            if line.startswith(b"data:"):
                data += line.removeprefix(b"data:") + b"\n"
            elif not line.strip() and data.strip():
                yield bytes(data)
                data.clear()
        if len(unfinished) + len(data) > limits.HTTP_BYTES:
            raise answer_too_large()
    if data.strip() or unfinished.startswith(b"data:"):
        raise nonsense("a stream that ends within an event")


def _parse(body: bytes, status: int = 200) -> Any:
    try:
        return msgspec.json.decode(body)
    except (ValueError, RecursionError, msgspec.DecodeError):
        raise nonsense("what is not JSON" if status == 200 else f"HTTP {status}") from None


def _result(body: bytes, status: int) -> Json:
    """Give the result of a JSON-RPC response, or raise its error."""
    match _parse(body, status):
        case {"error": {"code": int(), "message": str()} as failure}:
            raise A2aError(failure)
        case {"result": dict() as result}:
            return result
    raise nonsense("what is not a JSON-RPC response" if status == 200 else f"HTTP {status}")
