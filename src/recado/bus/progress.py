"""How an action tells its caller how far it has got."""

import asyncio
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from contextvars import ContextVar
from typing import Any

from recado.bus import context, json_value
from recado.bus.message import Message

# Set while a task runs whose caller watches it. The function is given each report as JSON.
listener = ContextVar[tuple[Message, Callable[[str], None]] | None]("progress", default=None)


async def report_progress(value: Any) -> None:
    """Tell the friend whose task is running how far it has got. With no listener it does nothing.

    `value` is JSON or a pydantic model. Of reports in quick succession they get the latest.
    """
    watched, current = listener.get(), context.handling.get()
    # An agent that the action asks in turn is not exposed, so what that reports must not leave.
    if watched and current and current.message is watched[0]:
        watched[1](json_value.encode(value, "progress").decode())
    await asyncio.sleep(0)  # a loop that only reports must let them leave


async def last_of(steps: AsyncGenerator[Any, None]) -> Any:
    """Report each value that an action yields, and give the last as its result."""
    value = None
    async with aclosing(steps):
        async for value in steps:
            await report_progress(value)
    return value
