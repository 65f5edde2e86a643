"""A friend's exposed A2A agent, from the calling side."""

import asyncio
import secrets
from collections.abc import AsyncGenerator
from contextlib import suppress

import msgspec

from recado.a2a import limits, methods, wire
from recado.a2a.errors import A2aError, Json, nonsense, request_too_large
from recado.a2a.methods import Request
from recado.calls.client import CallClient
from recado.errors import RecadoError
from recado.limits import CLOSE_TIMEOUT


class RemoteAgent:
    def __init__(self, client: CallClient, to: str, timeout: float) -> None:
        """`timeout` is for the friend's first word on a call, and not for the agent's work."""
        self._client = client
        self._to = to
        self._timeout = timeout
        self._long_turns = asyncio.Semaphore(limits.LONG_CALLS)
        self._short_turns = asyncio.Semaphore(limits.SHORT_CALLS)
        self._closing: set[asyncio.Task[None]] = set()

    async def card(self) -> Json:
        answer = await self._ask(wire.Card(), self._timeout)
        _raise_any_error(answer)
        if not answer.results:
            raise nonsense("no card")
        return answer.results[0]

    async def perform(self, request: Request) -> AsyncGenerator[Json]:
        """Yield the results of a request, in order."""
        if len(msgspec.json.encode(request.params)) > limits.JSON_BYTES:
            raise request_too_large()
        call, wait = secrets.token_urlsafe(12), min(limits.READ_WAIT, self._timeout / 2)
        opening = wire.Open(call, request.method, request.params, wait, request.extensions)
        reading = wire.Read(call, limits.READ_WAIT)
        answer = wire.Answer(is_over=False)
        async with self._long_turns if request.method in methods.LONG else self._short_turns:
            try:
                answer = await self._ask(opening, self._timeout)
                while True:
                    for result in answer.results:
                        yield result
                    if answer.is_over:
                        break
                    answer = await self._ask(reading, limits.LINK_PATIENCE)
            finally:
                if not answer.is_over:
                    closing = asyncio.create_task(self._close(call))
                    self._closing.add(closing)
                    closing.add_done_callback(self._closing.remove)
        _raise_any_error(answer)

    async def finish(self) -> None:
        """Give the friend a moment to hear of the calls that were dropped."""
        if self._closing:
            _, late = await asyncio.wait(self._closing, timeout=CLOSE_TIMEOUT)
            for closing in late:
                closing.cancel()
            await asyncio.gather(*late, return_exceptions=True)

    async def _close(self, call: str) -> None:
        with suppress(RecadoError, A2aError):  # then the call expires there by itself
            await self._ask(wire.Close(call), limits.LINK_PATIENCE)

    async def _ask(self, step: wire.Step, timeout: float) -> wire.Answer:
        reply = await self._client.call(self._to, wire.ACTION, msgspec.to_builtins(step), timeout)
        try:
            return msgspec.convert(reply.value, wire.Answer)
        except msgspec.ValidationError:
            raise nonsense("what the bridge cannot read") from None


def _raise_any_error(answer: wire.Answer) -> None:
    match answer.error:
        case None:
            return
        case {"code": int(), "message": str()}:
            raise A2aError(answer.error)
    raise nonsense("a malformed error")
