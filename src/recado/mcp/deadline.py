"""How long a tool call may take, so that its host never gives up on it."""

import asyncio
import itertools
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from contextvars import ContextVar
from typing import Any

from mcp.server.mcpserver import Context

from recado import limits
from recado.util.tasks import background

# By the names that their MCP clients give. No client says how long it will wait.
_PATIENT_CLIENTS = {"claude-code", "codex-mcp-client", "gemini-cli-mcp-client"}
_SHORTEST = 0.1  # seconds; a time-out has to be above zero

_ends_at: ContextVar[float] = ContextVar("ends_at")


@asynccontextmanager
async def timed(ctx: Context[None, Any]) -> AsyncIterator[None]:
    """Start the clock of one call, and report progress to a client that asked for it."""
    client = ctx.session.client_params
    is_patient = client is not None and client.client_info.name in _PATIENT_CLIENTS
    allowed = limits.PATIENT_TOOL_CALL if is_patient else limits.TOOL_CALL
    _ends_at.set(time.monotonic() + allowed)
    async with background(_report_progress(ctx)):
        yield


def capped(seconds: float = float("inf")) -> float:
    """So many seconds, or fewer if the call has to end sooner."""
    return min(seconds, max(_ends_at.get() - time.monotonic(), _SHORTEST))


async def _report_progress(ctx: Context[None, Any]) -> None:
    for elapsed in itertools.count(limits.TOOL_PROGRESS, limits.TOOL_PROGRESS):
        await asyncio.sleep(limits.TOOL_PROGRESS)
        await ctx.report_progress(elapsed, message=f"Waiting, for {elapsed} seconds so far.")
