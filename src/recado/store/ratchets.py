"""A peer's ratchets. Each use starts from the disk, the only copy that a crash leaves true."""

from collections.abc import Iterator
from contextlib import suppress

from recado import limits
from recado.protocol.olm import Ratchet
from recado.util.sqlite import Database

_IS_NEWEST = "peer = ?1 AND id = ?2 AND used = (SELECT max(used) FROM ratchets WHERE peer = ?1)"

# The last one saved, by its pickle. It spares one parsing, and only while the disk has that pickle.
_just_saved: dict[bytes, Ratchet] = {}


def load_all(db: Database, peer: int) -> Iterator[Ratchet]:
    """An endpoint's ratchets. The one that worked last comes first, and is the one to send on."""
    sql = "SELECT CAST(pickle AS BLOB) FROM ratchets WHERE peer = ? ORDER BY used DESC"
    for (pickle,) in db.run(sql, peer):
        with suppress(ValueError):  # a damaged one counts as lost, and a new one is started
            known = _just_saved.pop(pickle, None)
            yield known or Ratchet.load(pickle.decode())


def save(db: Database, peer: int, ratchet: Ratchet) -> None:
    """Store a ratchet as the one that worked last, and drop the oldest beyond the limit.

    The caller must not use it any more.
    """
    pickle = ratchet.dump()
    _just_saved.clear()
    _just_saved[pickle.encode()] = ratchet
    if db.run(
        f"UPDATE ratchets SET pickle = ?3 WHERE {_IS_NEWEST} RETURNING 1", peer, ratchet.id, pickle
    ):
        return
    newest, count = db.row("SELECT max(used), count(*) FROM ratchets WHERE peer = ?", peer)
    db.run(
        """INSERT INTO ratchets VALUES (?, ?, ?, ?)
           ON CONFLICT DO UPDATE SET used = excluded.used, pickle = excluded.pickle""",
        *(peer, ratchet.id, (newest or 0) + 1, pickle),
    )
    if count >= limits.RATCHETS:
        db.run(
            """DELETE FROM ratchets WHERE rowid IN
               (SELECT rowid FROM ratchets WHERE peer = ? ORDER BY used DESC LIMIT -1 OFFSET ?)""",
            *(peer, limits.RATCHETS),
        )


def delete_all(db: Database, peer: int) -> None:
    _just_saved.clear()
    db.run("DELETE FROM ratchets WHERE peer = ?", peer)
