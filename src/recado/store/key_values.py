"""Single values that a home remembers."""

from typing import Any

from recado.util.sqlite import Database

RESTORED_AT = "restored_at"  # what came before it may have been acted on by the lost home
PORT = "port"  # that `listen` last served on
RELAY_SECRET = "relay_secret"  # for registering again, at the present relay alone
HOST = "host"  # and the address that it was bound to
LISTENER = "listener"  # the lock of that process


def get(db: Database, name: str) -> Any:
    return db.value("SELECT value FROM facts WHERE name = ?", name)


def put(db: Database, name: str, value: object) -> None:
    db.run("INSERT OR REPLACE INTO facts VALUES (?, ?)", name, value)
