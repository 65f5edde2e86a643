"""Where two sides of a pairing leave each other its steps: a table at a relay, or in a home."""

from recado import limits
from recado.util.sqlite import Database


def pin(db: Database, slot: int, step: int, body: bytes, now: float) -> bool:
    """Write one step of a pairing. False if it was written before, or has no step 0 to follow."""
    db.run("DELETE FROM pairings WHERE expires_at <= ?", now)
    until = db.value("SELECT expires_at FROM pairings WHERE slot = ? AND step = 0", slot)
    if step and until is None:
        return False
    # Each step is written once, so only one guess at a code is ever answered. All expire with step
    # 0.
    row = slot, step, until or now + limits.PAIRING_LIFETIME, body
    return bool(db.run("INSERT OR IGNORE INTO pairings VALUES (?, ?, ?, ?) RETURNING 1", *row))


def peek(db: Database, slot: int, step: int, now: float) -> bytes | None:
    """Read one step of a pairing. None if it is unwritten or has expired."""
    sql = "SELECT body FROM pairings WHERE slot = ? AND step = ? AND expires_at > ?"
    body: bytes | None = db.value(sql, slot, step, now)
    return body
