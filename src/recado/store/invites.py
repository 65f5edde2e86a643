"""The invite links that we have made, each by the hash of its secret."""

import time

from recado import limits
from recado.util.sqlite import Database


def add(db: Database, secret_hash: bytes, expires_at: float) -> None:
    db.run("DELETE FROM invites WHERE expires_at < ?", time.time())
    db.run("INSERT INTO invites VALUES (?, ?)", secret_hash, expires_at)
    db.run("INSERT INTO invite_dates VALUES (?, ?)", secret_hash, time.time())


def made_at(db: Database, secret_hash: bytes) -> float:
    """When a link was made. It is 0 for one that the first release made, or that is not open."""
    sql = "SELECT made_at FROM invite_dates WHERE secret_hash = ?"
    return float(db.value(sql, secret_hash) or 0)


def delete_all(db: Database) -> None:
    db.run("DELETE FROM invites")


def open_ones(db: Database) -> dict[bytes, float]:
    """When each link that still works expires, soonest first."""
    sql = "SELECT secret_hash, expires_at FROM invites WHERE expires_at >= ? ORDER BY expires_at"
    return dict(db.run(sql, time.time()))


def close(db: Database, secret_hash: bytes, used_by: bytes | None) -> bool:
    """Use up a link or, with no user, revoke it. False if it is unknown, closed or expired."""
    sql = "DELETE FROM invites WHERE secret_hash = ? AND expires_at >= ? RETURNING 1"
    now = time.time()
    if not db.run(sql, secret_hash, now):
        return False
    db.run("DELETE FROM closed_invites WHERE closed_at < ?", now - limits.REQUEST_LIFETIME)
    db.run("INSERT INTO closed_invites VALUES (?, ?, ?)", secret_hash, used_by, now)
    return True


def closed_ones(db: Database) -> dict[bytes, bytes | None]:
    """Who used each of the latest closed links, if anyone did."""
    sql = "SELECT secret_hash, used_by FROM closed_invites ORDER BY rowid DESC LIMIT ?"
    return dict(db.run(sql, limits.CLOSED_LINKS))


def listened_to(db: Database) -> list[bytes]:
    """The links under which mail may come: open ones, and those whose user may not know yet."""
    sql = """SELECT secret_hash FROM closed_invites JOIN peers ON fingerprint = used_by
             JOIN channels USING (id) WHERE state = 'active' AND delivered = 0 AND closed_at > ?"""
    used = db.run(sql, time.time() - limits.REQUEST_LIFETIME)
    return [*open_ones(db), *(secret_hash for (secret_hash,) in used)]
