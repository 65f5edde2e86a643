"""Past messages, both ways. Looking here marks nothing as read."""

import asyncio

from recado import limits
from recado.errors import RecadoError
from recado.messages import damage, text
from recado.results import Mail
from recado.store.home import Home
from recado.store.peers import Peer
from recado.util import fulltext

_INDEXED_AT_ONCE = 500  # keeps each transaction short
# Calls are never held, so a friend who is held has theirs left out altogether.
_RELEASED = """n NOT IN (SELECT n FROM held) AND
    (outgoing OR kind = 'text' OR
     peer NOT IN (SELECT id FROM peers WHERE trust = 'review' OR paused_at))"""


class History:
    def __init__(self, home: Home, *, for_agent: bool = False) -> None:
        self._home = home
        self._shown = _RELEASED if for_agent else "1"
        self._db = home.db

    async def latest(
        self, friend: str | None, search: str | None, limit: int, skip: int = 0
    ) -> list[Mail]:
        """The newest `limit` messages but for the `skip` newest, oldest first."""
        source, order = "messages", "n"
        conditions: dict[str, object] = {}
        among = text.within(Peer.talk(self._db, friend)) if friend else "1"
        if search and search.strip():
            source, order = "search CROSS JOIN messages ON n = search.rowid", "search.rowid"
            conditions["search MATCH ?"] = _query(search)
            await self._index()
        where = " AND ".join(
            [self._home.kinds.in_history, damage.NOT_SET_ASIDE, self._shown, among, *conditions]
        )
        rows = f"""SELECT n FROM {source} WHERE {where}
                   ORDER BY {order} DESC LIMIT ? OFFSET ?"""
        return text.select(self._home, rows, *conditions.values(), limit, skip)

    def get(self, message_id: str) -> Mail:
        n = text.row_of(self._home, message_id)
        if not self._db.run(f"SELECT 1 FROM messages WHERE n = ? AND {self._shown}", n):
            raise RecadoError("held", "That message waits for the owner.", "Tell the owner.")
        return text.one(self._home, n)

    async def _index(self) -> None:
        db, kinds = self._db, self._home.kinds
        newest = db.value("SELECT coalesce(max(n), 0) FROM messages")
        while db.value("SELECT upto FROM searched") < newest:
            start = db.value("SELECT upto FROM searched")
            end = max(start, min(start + _INDEXED_AT_ONCE, newest))
            between = f"""SELECT n FROM messages WHERE n > ? AND n <= ?
                          AND {kinds.in_history} AND {damage.NOT_SET_ASIDE}"""
            entries = []
            for (n,) in db.run(between, start, end):
                try:
                    kind, body = db.row("SELECT kind, body FROM messages WHERE n = ?", n)
                    shown = kinds.shown[kind](body)
                except Exception:
                    if not damage.set_aside_damaged(self._home, [n]):
                        raise
                else:
                    words = " ".join([shown.text, *(file.name for file in shown.files)])
                    entries.append((n, fulltext.spaced(words)))
                    if len(body) > limits.CHUNK_BYTES // 8:  # bounds the memory of one step
                        end = n
                        break
            with db.transaction():
                if db.value("SELECT upto FROM searched") == start:  # or another process was quicker
                    db.run_many("INSERT INTO search (rowid, text) VALUES (?, ?)", entries)
                    db.run("UPDATE searched SET upto = ?", end)
            await asyncio.sleep(0)


def _query(search: str) -> str:
    """Every word must be there, or begin a word. Nothing typed is read as query syntax."""
    if len(search) > limits.SEARCH_CHARS:
        raise RecadoError(
            "search_too_long",
            f"A search holds {limits.SEARCH_CHARS:,} characters.",
            "A few words find more.",
        )
    text.check_text(search)
    return " ".join(f"{phrase}*" for phrase in fulltext.phrases(search)) or '""'
