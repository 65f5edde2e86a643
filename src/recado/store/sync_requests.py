"""How any process gets the courier to visit our relay: publish our tokens, collect our mail."""

from recado import limits
from recado.errors import RecadoError, StorageError
from recado.store import channels
from recado.store.home import Home
from recado.store.record import dump_problem, load_problem
from recado.util.sqlite import Database


def ask(db: Database) -> int:
    return int(db.value("UPDATE errand SET asked = asked + 1 RETURNING asked"))


def asked(db: Database) -> int:
    return int(db.value("SELECT asked FROM errand"))


def is_answered(db: Database, number: int) -> bool:
    return bool(db.value("SELECT answered >= ? FROM errand", number))


def answer(db: Database, number: int, problem: RecadoError | None) -> None:
    db.run("UPDATE errand SET answered = ?, problem = ?", number, dump_problem(problem))


async def collect(home: Home) -> RecadoError | None:
    """Have what waits at the relay brought home. Gives the reason if it could not be."""
    try:
        with home.write():
            number = ask(home.db)
            channels.hurry(home.db, home.now())
    except StorageError as error:
        return error
    # The courier may have died just now, and its successor may find the relay silent.
    patience = limits.LEASE + limits.CONNECT_TIMEOUT + 1
    if await home.until(lambda: is_answered(home.db, number), patience):
        return load_problem(home.db.value("SELECT problem FROM errand"))
    return RecadoError(
        "still_collecting",
        f"The mailbox at the relay was not emptied within {patience} seconds.",
        "There may be more mail. Try again, and run `recado doctor` if it lasts.",
    )
