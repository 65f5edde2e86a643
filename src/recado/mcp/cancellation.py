"""Mail that was taken for a call which the host then cancels goes back to the inbox."""

import time
from typing import Any

from mcp.server.context import CallNext, HandlerResult, ServerRequestContext

from recado.service.agent import Taken

_CROSSING = 2  # seconds in which a cancellation and our answer may have passed each other


class CancelledReads:
    def __init__(self) -> None:
        self._recent: dict[str, tuple[float, Taken]] = {}

    def record(self, request_id: str, taken: Taken) -> None:
        self._forget_old()
        self._recent[request_id] = time.monotonic(), taken

    async def watch_cancellations(
        self, ctx: ServerRequestContext[Any, Any], call_next: CallNext
    ) -> HandlerResult:
        if ctx.method == "notifications/cancelled":
            self._forget_old()
            if handed := self._recent.pop(str((ctx.params or {}).get("requestId")), None):
                handed[1].put_back()
        return await call_next(ctx)

    def _forget_old(self) -> None:
        oldest = time.monotonic() - _CROSSING
        self._recent = {id: handed for id, handed in self._recent.items() if handed[0] > oldest}
