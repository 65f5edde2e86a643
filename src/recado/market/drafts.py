"""Listings that an agent has written, until the owner publishes or discards them."""

import msgspec

from recado import limits
from recado.errors import RecadoError
from recado.protocol import receipt, wire
from recado.store.home import Home


class Draft(msgspec.Struct, frozen=True):
    title: str
    skills: list[str]
    about: str
    wanted: bool

    @property
    def id(self) -> str:
        """A hash of its content, so that an approval is of the very words that were shown."""
        return receipt.hash_of(msgspec.structs.asdict(self)).hex()


def save(home: Home, draft: Draft) -> None:
    """Keep a draft for the owner. Past the limit, the oldest goes."""
    with home.write():
        home.db.run("INSERT OR REPLACE INTO drafts VALUES (?, ?)", draft.id, wire.encode(draft))
        old = "rowid <= (SELECT max(rowid) - ? FROM drafts)"
        home.db.run(f"DELETE FROM drafts WHERE {old}", limits.LISTINGS)


def waiting(home: Home) -> list[Draft]:
    rows = home.db.run("SELECT body FROM drafts ORDER BY rowid")
    return [msgspec.msgpack.decode(body, type=Draft) for (body,) in rows]


def named(home: Home, id: str) -> Draft:
    for draft in waiting(home):
        if draft.id == id:
            return draft
    raise RecadoError("unknown_listing", "That draft no longer waits.", "Look at the list again.")


def discard(home: Home, id: str) -> None:
    with home.write():
        home.db.run("DELETE FROM drafts WHERE id = ?", id)
