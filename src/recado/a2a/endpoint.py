"""The A2A server on loopback that stands for a friend's agent."""

import asyncio
import hashlib
import secrets
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, asynccontextmanager, suppress

import msgspec
from aiohttp import web

from recado.a2a import cards, limits, methods
from recado.a2a.connecting import FriendsAgent
from recado.a2a.errors import A2aError, Code, Json, error, from_recado, nonsense, request_too_large
from recado.a2a.methods import Request
from recado.errors import RecadoError, quoted, unexpected
from recado.util.http_server import QUIET, body_of, running
from recado.util.tasks import background

HOST = "127.0.0.1"

_RpcId = str | int | float | None


class _Envelope(msgspec.Struct):
    jsonrpc: str
    method: str
    id: _RpcId = None
    params: object = {}


@asynccontextmanager
async def serving(agent: FriendsAgent, port: int) -> AsyncIterator[str]:
    """Serve for the length of the block, and give the URL, whose path is the secret."""
    if not 0 <= port <= 65535:
        raise RecadoError("bad_port", f"{port} is no port.", "Give 1 to 65535, or none.")
    endpoint, app = _Endpoint(agent), web.Application()
    app.router.add_route("*", "/{path:.*}", endpoint.handle)
    # A client that hangs up cancels its handler, which closes the call at the friend's.
    runner = web.AppRunner(
        app, handler_cancellation=True, shutdown_timeout=0.1, auto_decompress=False, **QUIET
    )
    try:
        async with running(runner, HOST, [port]) as endpoint.port:
            yield endpoint.url
    finally:
        await agent.finish()


class _Endpoint:
    def __init__(self, agent: FriendsAgent) -> None:
        self.port = 0
        self._agent = agent
        self._secret = secrets.token_urlsafe(24)

    @property
    def url(self) -> str:
        return f"http://{HOST}:{self.port}/{self._secret}"

    async def handle(self, http: web.Request) -> web.StreamResponse:
        secret, _, path = http.path[1:].partition("/")
        self._admit(http, secret)
        match http.method, path.strip("/"):
            case "GET" | "HEAD", cards.PATH:
                return await self._card()
            case "POST", "":
                return await self._call(http)
        raise web.HTTPNotFound(text=f"POST JSON-RPC to this URL, or GET {cards.PATH} under it.")

    def _admit(self, http: web.Request, secret: str) -> None:
        # A page whose own name was pointed at this machine still sends that name as Host.
        ours = f"{HOST}:{self.port}", f"localhost:{self.port}"
        if http.headers.get("Host", "").lower() not in ours:
            raise web.HTTPForbidden(text=f"This answers only as {ours[0]}.")
        # A browser adds one of these to all that a page asks for. `none` is a typed address.
        if "Origin" in http.headers or http.headers.get("Sec-Fetch-Site", "none") != "none":
            raise web.HTTPForbidden(text="This does not answer web pages. Use an A2A client.")
        if not secrets.compare_digest(self._secret.encode(), secret.encode(errors="replace")):
            raise web.HTTPForbidden(
                text="Use the URL that `recado a2a connect` printed. It is new at each start."
            )

    async def _card(self) -> web.Response:
        try:
            card = cards.served_at(await self._agent.card(), self.url)
        except Exception as failure:
            return _json({"error": _as_a2a(failure).body}, status=502)
        response = _json(card)
        response.headers["Cache-Control"] = "private, max-age=0"  # it holds the secret
        response.etag = hashlib.sha256(msgspec.json.encode(card)).hexdigest()
        return response

    async def _call(self, http: web.Request) -> web.StreamResponse:
        id: _RpcId = None
        try:
            envelope = await _envelope_of(http)
            id = envelope.id
            request = _request_of(http, envelope)
            async with aclosing(self._agent.perform(request)) as results:
                if (first := await anext(results, None)) is None:
                    raise nonsense("nothing")
                if request.method in methods.STREAMING:
                    return await _stream(http, id, first, results)
                return _json(_response(id, result=first))
        except Exception as failure:
            return _json(_response(id, error=_as_a2a(failure).body))


async def _envelope_of(http: web.Request) -> _Envelope:
    if http.content_type not in ("application/json", "application/a2a+json"):
        raise error(Code.CONTENT_TYPE_NOT_SUPPORTED, "Send Content-Type: application/json.")
    try:
        return msgspec.json.decode(await body_of(http, limits.HTTP_BYTES), type=_Envelope)
    except web.HTTPRequestEntityTooLarge:
        raise request_too_large() from None
    except msgspec.ValidationError as misfit:
        raise error(Code.INVALID_REQUEST, f"Send one JSON-RPC 2.0 request: {misfit}.") from None
    except (ValueError, RecursionError, msgspec.DecodeError, web.HTTPRequestTimeout):
        raise error(Code.PARSE_ERROR, "The body is not JSON. Send a JSON-RPC request.") from None


def _request_of(http: web.Request, envelope: _Envelope) -> Request:
    if envelope.jsonrpc != "2.0":
        raise error(Code.INVALID_REQUEST, 'Set "jsonrpc" to "2.0".')
    version = http.headers.get("A2A-Version") or methods.VERSION
    if version.partition(".")[0] != "1":
        message = f"A2A {quoted(version)} is not carried. Use {methods.VERSION}."
        raise error(Code.VERSION_NOT_SUPPORTED, message)
    extensions = ",".join(http.headers.getall("A2A-Extensions", []))
    return methods.checked(envelope.method, envelope.params, extensions)


async def _stream(
    http: web.Request, id: _RpcId, first: Json, rest: AsyncGenerator[Json]
) -> web.StreamResponse:
    """Answer with server-sent events. A failure on the way is the last of them."""
    response = web.StreamResponse(headers={"Cache-Control": "no-store"})
    response.content_type = "text/event-stream"

    async def write(**outcome: Json) -> None:
        await response.write(b"data: %s\n\n" % msgspec.json.encode(_response(id, **outcome)))

    async def keep_alive() -> None:
        with suppress(ConnectionError):
            while True:
                await asyncio.sleep(limits.KEEP_ALIVE)
                await response.write(b":\n")

    with suppress(ConnectionError):
        await response.prepare(http)
        async with background(keep_alive()):
            await write(result=first)
            try:
                async for result in rest:
                    await write(result=result)
            except Exception as failure:
                await write(error=_as_a2a(failure).body)
    return response


def _response(id: _RpcId, **outcome: Json) -> Json:
    return {"jsonrpc": "2.0", "id": id, **outcome}


def _json(body: Json, status: int = 200) -> web.Response:
    encoded = msgspec.json.encode(body)
    return web.Response(body=encoded, status=status, content_type="application/json")


def _as_a2a(failure: Exception) -> A2aError:
    return failure if isinstance(failure, A2aError) else from_recado(unexpected(failure))
