"""How much each sender has had us store."""

from collections.abc import Collection

from recado import limits
from recado.store import history
from recado.store.record import Record
from recado.util.sqlite import Database

TOPICS = ("quotas",)
ROOM_TOPICS = "quotas", "unread", "held"  # what can make room


class Usage(Record):
    table = "quotas"
    is_cached = True

    id: int  # the sender's, or a room's
    overhead: float = 0.0  # bytes that are no mail, call or result
    counted_at: float = 0.0
    is_full: bool = False  # their last batch was turned away

    @classmethod
    def of(cls, db: Database, peer: int) -> "Usage":
        return cls.find(db, peer) or cls(peer)

    @classmethod
    def full(cls, db: Database) -> list["Usage"]:
        return cls._all(db, "is_full")


def waiting(db: Database, peer: int) -> tuple[int, int]:
    """The number and the bytes of what is unread or held from a sender, or in a whole room."""
    ids = "peer IN (SELECT ?1 UNION SELECT id FROM peers WHERE hall = ?1)"
    theirs = f"SELECT n FROM unread WHERE {ids} UNION ALL SELECT n FROM held WHERE {ids}"
    sql = f"SELECT count(*), total(length(body)) FROM ({theirs}) CROSS JOIN messages USING (n)"
    count, size = db.row(sql, peer)
    return count, int(size)


def overhead_after(db: Database, n: int, wanted: Collection[str]) -> float:
    """The bytes of the rows after that one, but for those that came in as one of these kinds."""
    sql = f"""SELECT total(length(body) + {limits.ROW_BYTES}) FROM messages
              WHERE n > ? AND (outgoing OR kind NOT IN ({history.listed(wanted)}))"""
    return float(db.value(sql, n))
