"""Waiting for a commit, or for the end of another process, which makes none."""

import math
from collections.abc import Iterable

from recado import limits
from recado.store.changes import Topics
from recado.store.home import Home
from recado.store.process_locks import is_held, of_others
from recado.util.tasks import background, tick


async def wait(home: Home, locks: Iterable[str], on: Topics, timeout: float = math.inf) -> None:
    """Sleep until one of these topics may have changed, or one of these locks is let go."""
    others = of_others(locks)

    async def watch() -> None:
        while others:
            await tick(limits.TICK)
            if not all(is_held(home.path, lock) for lock in others):
                home.changes.notify(on)

    async with background(watch()):
        await home.changes.wait(timeout, on)
