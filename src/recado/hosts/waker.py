"""Waiting until an idle agent is due a wake, and trying until it has had it."""

import asyncio
import logging
from collections.abc import Awaitable, Callable

from recado import limits
from recado.errors import RecadoError
from recado.hosts import sessions, wakes
from recado.node.home import Home

log = logging.getLogger(__name__)


async def keep(
    home: Home,
    session: str,
    deliver: Callable[[wakes.Wake], Awaitable[None]],
    is_ready: Callable[[], Awaitable[bool]],
) -> None:
    """Wake a session whenever it is due and ready. What `deliver` fails at is tried again."""
    failures = 0
    while True:
        try:
            await home.until(
                lambda: not sessions.is_busy(home, session) and wakes.due(home, session)
            )
            await asyncio.sleep(limits.SETTLE)
            if not await is_ready():
                await _stand_aside(home, session, is_ready)
            elif wake := wakes.claim(home, session):
                try:
                    await deliver(wake)
                except BaseException:
                    wakes.undo(home, wake)
                    raise
                failures = 0
        except RecadoError as error:
            log.warning("The wake will be tried again. %s", error)
            await asyncio.sleep(min(2**failures, limits.MINUTE))
            failures += 1


async def _stand_aside(home: Home, session: str, is_ready: Callable[[], Awaitable[bool]]) -> None:
    """While this one cannot be woken, another agent may be."""
    waker = sessions.waker_of(home, session)
    sessions.set_waker(home, session, None)
    try:
        while not await is_ready():
            await asyncio.sleep(0.5)
    finally:
        sessions.set_waker(home, session, waker)
