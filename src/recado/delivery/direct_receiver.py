"""The part of the courier that opens what came by the direct route."""

from collections.abc import Callable

from recado import limits
from recado.delivery.open import open_or_drop
from recado.store.home import Home
from recado.store.leases import Lease


def is_waiting(home: Home) -> bool:
    return bool(home.db.run("SELECT 1 FROM doorstep LIMIT 1"))


async def run(home: Home, lease: Lease) -> None:
    """If the listener is the courier too, an envelope is opened in the commit that stores it."""

    def open_waiting() -> list[Callable[[], None]]:
        if is_waiting(home) and lease.is_ours():
            oldest = "SELECT n, envelope FROM doorstep ORDER BY n LIMIT ?"
            for n, envelope in home.db.run(oldest, limits.PAGE_ENVELOPES):
                open_or_drop(home, envelope)
                home.db.run("DELETE FROM doorstep WHERE n = ?", n)
        return []

    with home.riding(open_waiting):
        while True:
            await home.until(lambda: is_waiting(home))
            with lease.write():
                pass  # `open_waiting` rides on it
