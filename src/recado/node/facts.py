"""Single values that a home remembers."""

from typing import Any

from recado.sqlite import Database

RESTORED_AT = "restored_at"  # what came before it may have been acted on by the lost home
PORT = "port"  # that `listen` last served on
LISTENER = "listener"  # the presence of that process
GUEST_HOST = "guest_host"  # where the last answer to a pairing code came from


def get(db: Database, name: str) -> Any:
    return db.value("SELECT value FROM facts WHERE name = ?", name)


def put(db: Database, name: str, value: object) -> None:
    db.run("INSERT OR REPLACE INTO facts VALUES (?, ?)", name, value)
