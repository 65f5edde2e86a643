"""The relays that the owner has agreed to contact, though they are on a private network."""

from collections.abc import Iterable

from recado.util.sqlite import Database


def add(db: Database, urls: Iterable[str]) -> None:
    db.run_many("INSERT OR IGNORE INTO agreed_relays VALUES (?)", [(url,) for url in urls])


def has(db: Database, url: str) -> bool:
    return bool(db.cached("SELECT 1 FROM agreed_relays WHERE url = ?", url))
