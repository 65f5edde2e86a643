"""Messages of one kind as they arrive, whichever process is the courier."""

from contextlib import suppress

from recado.messages import damage
from recado.util.sqlite import Database

_AT_ONCE = 32  # bodies in memory


class MessageCursor:
    def __init__(self, db: Database, kind: str) -> None:
        self._db = db
        self._kind = kind
        self.skip()

    def skip(self) -> None:
        """Pass over all that has come so far."""
        self._after: int = self._newest()

    def take(self) -> list[tuple[int, bytes, bytes]]:
        """The next few, each as its sender, its id and its body."""
        newest = self._newest()
        if newest == self._after:
            return []
        rows = self._db.run(
            """SELECT n, peer, id, body, checksum FROM messages
               WHERE n > ? AND n <= ? AND kind = ? AND NOT outgoing ORDER BY n LIMIT ?""",
            *(self._after, newest, self._kind, _AT_ONCE),
        )
        self._after = rows[-1][0] if len(rows) == _AT_ONCE else newest
        intact = []
        for _, peer, id, body, checksum in rows:
            with suppress(damage.Damaged):  # `doctor` reports it
                damage.verify(id, body, checksum)
                intact.append((peer, id, body))
        return intact

    def _newest(self) -> int:
        return int(self._db.value("SELECT coalesce(max(n), 0) FROM messages"))
