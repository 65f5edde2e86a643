"""Waiting until an idle agent is due a wake, and trying until it has had it."""

import asyncio
from collections.abc import Awaitable, Callable

from recado import limits
from recado.sessions import sessions, wake_ups
from recado.store.failing_loops import supervised
from recado.store.home import Home


async def run(
    home: Home,
    session: str,
    deliver: Callable[[wake_ups.Wake], Awaitable[None]],
    is_ready: Callable[[], Awaitable[bool]],
) -> None:
    """Wake a session whenever it is due and ready. What `deliver` fails at is tried again."""

    async def wake_when_due() -> None:
        while True:
            await home.changes.until(
                lambda: not sessions.is_busy(home, session) and wake_ups.due(home, session)
            )
            await asyncio.sleep(limits.SETTLE)
            if not await is_ready():
                await _stand_aside(home, session, is_ready)
            elif wake := wake_ups.claim(home, session):
                try:
                    await deliver(wake)
                except BaseException:
                    wake_ups.undo(home, wake)
                    raise

    await supervised(home.path, "waking", wake_when_due, longest_pause=limits.MINUTE)


async def _stand_aside(home: Home, session: str, is_ready: Callable[[], Awaitable[bool]]) -> None:
    """Wait until it is ready, as a session that cannot be woken, so that another may be."""
    waker = sessions.waker_of(home, session)
    sessions.set_waker(home, session, None)
    try:
        while not await is_ready():
            await asyncio.sleep(0.5)
    finally:
        sessions.set_waker(home, session, waker)
