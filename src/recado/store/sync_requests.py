"""How any process has the delivery worker visit our relay, to publish tokens and collect mail.

Requests are numbered, in the table `errand`. The worker completes the latest that it had seen when
its visit began.
"""

import time
from collections.abc import Awaitable, Callable
from functools import partial

from recado import limits
from recado.errors import RecadoError, StorageError
from recado.store import channels
from recado.store.home import Home
from recado.store.record import dump_problem, load_problem
from recado.util.sqlite import Database

TOPICS = ("errand",)


def request(db: Database) -> int:
    return int(db.value("UPDATE errand SET asked = asked + 1 RETURNING asked"))


def latest(db: Database) -> int:
    return int(db.value("SELECT asked FROM errand"))


def complete(db: Database, number: int, error: RecadoError | None) -> None:
    db.run("UPDATE errand SET answered = ?, problem = ?", number, error and dump_problem(error))


def is_complete(db: Database, number: int) -> bool:
    return bool(db.value("SELECT answered >= ? FROM errand", number))


def problem(db: Database) -> RecadoError | None:
    """Why the last visit failed, if it did."""
    return load_problem(db.value("SELECT problem FROM errand"))


async def sync_now(
    home: Home, linger: Callable[[], Awaitable[None]] | None = None
) -> RecadoError | None:
    """Have what waits at the relay brought home. Gives the reason if it could not be.

    `linger` is awaited if that takes long.
    """
    try:
        with home.write():
            number = request(home.db)
            channels.hurry_all(home.db, time.time())
    except StorageError as error:
        return error
    # The worker may have died just now, and its successor may find the relay silent.
    patience = limits.LEASE + limits.CONNECT_TIMEOUT + 1
    is_done = partial(is_complete, home.db, number)
    if not await home.changes.until(is_done, patience, TOPICS) and linger:
        await linger()
    if is_done():
        return problem(home.db)
    return RecadoError(
        "still_collecting",
        f"The mailbox at the relay was not emptied within {patience} seconds.",
        "There may be more mail. Try again, and run `recado doctor` if it lasts.",
    )
