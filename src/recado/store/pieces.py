"""The messages that carry parts of files, for as long as their bodies are needed."""

from recado.store import messages
from recado.util.sqlite import Database

PIECE = "piece"

_FULL = f"FROM messages INDEXED BY pieces WHERE kind = '{PIECE}' AND length(body) > 0"


def rows(db: Database, peer: int, *, is_outgoing: bool) -> list[int]:
    sql = f"SELECT n {_FULL} AND peer = ? AND outgoing = ? ORDER BY n"
    return [n for (n,) in db.run(sql, peer, is_outgoing)]


def empty_receipted(db: Database) -> None:
    messages.empty_receipted(db, _FULL)
