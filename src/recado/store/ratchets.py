"""A peer's ratchets. They are never cached: the disk is the only copy that a crash leaves true."""

from collections.abc import Iterator
from contextlib import suppress

from recado import limits
from recado.protocol.olm import Ratchet
from recado.util.sqlite import Database


def load_all(db: Database, peer: int) -> Iterator[Ratchet]:
    """An endpoint's ratchets. The one that worked last comes first, and is the one to send on."""
    sql = "SELECT CAST(pickle AS BLOB) FROM ratchets WHERE peer = ? ORDER BY used DESC"
    for (pickle,) in db.run(sql, peer):
        with suppress(ValueError):  # a damaged one counts as lost, and a new one is started
            yield Ratchet.load(pickle.decode())


def save(db: Database, peer: int, ratchet: Ratchet) -> None:
    """Store a ratchet as the one that worked last, and drop the oldest beyond the limit."""
    newest, count = db.row("SELECT max(used), count(*) FROM ratchets WHERE peer = ?", peer)
    db.run(
        """INSERT INTO ratchets VALUES (?, ?, ?, ?)
           ON CONFLICT DO UPDATE SET used = excluded.used, pickle = excluded.pickle""",
        *(peer, ratchet.id, (newest or 0) + 1, ratchet.dump()),
    )
    if count >= limits.RATCHETS:
        db.run(
            """DELETE FROM ratchets WHERE rowid IN
               (SELECT rowid FROM ratchets WHERE peer = ? ORDER BY used DESC LIMIT -1 OFFSET ?)""",
            *(peer, limits.RATCHETS),
        )


def delete_all(db: Database, peer: int) -> None:
    db.run("DELETE FROM ratchets WHERE peer = ?", peer)
