"""Context variables that tell running code which message it serves, and threads that keep them."""

import asyncio
import contextvars
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import msgspec

from recado.bus.message import Message, Payload, checked_meta


class Handling(msgspec.Struct):
    """The message being handled, and the payload that `Agent.respond` gave for it, if any."""

    message: Message
    response: Payload | None = None


handling = contextvars.ContextVar[Handling | None]("handling", default=None)

# Set while a friend's task runs. A plain function then gets a thread, since on the loop a slow
# one would stop every other friend's calls, and the mail.
serving_loop = contextvars.ContextVar[asyncio.AbstractEventLoop | None]("loop", default=None)


def traced(meta: Mapping[str, Any] | None = None) -> Mapping[str, Any] | None:
    """Return `meta` for a new message, in the trace of the one that is being handled."""
    if current := handling.get():
        return {"traceId": trace_of(current.message), **checked_meta(meta)}
    return meta


def trace_of(message: Message) -> str:
    """Return a message's trace id, which defaults to its request id."""
    return str(message.meta.get("traceId", message.meta["requestId"]))


async def in_thread(function: Callable[..., Any], *arguments: object) -> Any:
    """Run a function in a new daemon thread, with our context, and return its result.

    A pool could fill up, and would keep the program from exiting.
    """
    loop, ended = asyncio.get_running_loop(), asyncio.Event()
    results: list[Any] = []
    errors: list[BaseException] = []

    def work() -> None:
        try:
            results.append(function(*arguments))
        except BaseException as error:
            errors.append(error)
        with suppress(RuntimeError):  # the loop has closed
            loop.call_soon_threadsafe(ended.set)

    threading.Thread(target=contextvars.copy_context().run, args=[work], daemon=True).start()
    try:
        await ended.wait()
    except asyncio.CancelledError:
        await ended.wait()  # a thread cannot be stopped, so it keeps its place in the bound
        raise
    if errors:
        raise errors[0]
    return results[0]
