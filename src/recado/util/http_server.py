"""An HTTP server for the length of a block, and the checks that its requests share."""

import logging
from collections.abc import AsyncIterator, Iterable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from datetime import UTC, datetime
from typing import Any

from aiohttp import web

from recado import limits
from recado.errors import RecadoError
from recado.util.http_body import read_steadily

CLOCK_REFUSAL = "The timestamp is more than 5 minutes from our clock. Check both clocks."

_SHUTDOWN_WAIT = 1  # seconds that a stopping server gives its requests

# aiohttp's logs would quote the request, and name its address.
QUIET: dict[str, Any] = {"access_log": None, "logger": logging.Logger("http", logging.CRITICAL)}


def serving(
    app: web.Application, host: str, ports: Iterable[int]
) -> AbstractAsyncContextManager[int]:
    """Serve an application as `running` does, with no logs and no decompression."""
    runner = web.AppRunner(app, shutdown_timeout=_SHUTDOWN_WAIT, auto_decompress=False, **QUIET)
    return running(runner, host, ports)


@asynccontextmanager
async def running(
    runner: web.BaseRunner, host: str, ports: Iterable[int], **site: Any
) -> AsyncIterator[int]:
    """Listen on the first free port of `ports` for the length of the block, and yield it."""
    await runner.setup()
    try:
        for port in ports:
            try:
                await web.TCPSite(runner, host, port, **site).start()
                break
            except OSError as error:
                fault = f"port {port}: {error.strerror}"
        else:
            raise RecadoError(
                "cannot_listen",
                f"Cannot listen on {host}, {fault}.",
                "Stop what is using that port, or choose another port or address.",
            )
        yield runner.addresses[0][1]
    finally:
        await runner.cleanup()


async def body_of(request: web.Request, most: int) -> bytes:
    """Read a request's body. Answers 413 if it is over `most` bytes, and 408 if it stalls."""
    if (request.content_length or 0) > most:
        raise web.HTTPRequestEntityTooLarge(most, request.content_length or 0)
    try:
        body = await read_steadily(request.content, most + 1)
    except TimeoutError:
        raise web.HTTPRequestTimeout(text="The body did not end in time.") from None
    if len(body) > most:
        raise web.HTTPRequestEntityTooLarge(most, len(body))
    return body


def origin_of(request: web.Request) -> str:
    """Return the client's IP address, with an IPv4 one in its plain form."""
    return (request.remote or "").removeprefix("::ffff:")


def is_fresh(timestamp: str) -> bool:
    """Say whether an RFC 3339 timestamp is close to our clock. One with no offset is not."""
    try:
        skew = datetime.now(UTC) - datetime.fromisoformat(timestamp.upper())
    except (ValueError, TypeError):
        return False
    return abs(skew.total_seconds()) <= limits.CLOCK_SKEW


def forbidden() -> web.HTTPForbidden:
    """Make the one answer for an unknown sender and a bad signature, so that they look alike."""
    return web.HTTPForbidden(text="Unknown sender, or a bad signature.")
