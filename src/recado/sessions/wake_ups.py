"""Telling one agent, once, that there is mail. A wake holds names and counts, and no text."""

from typing import NamedTuple

from recado import limits
from recado.sessions import sessions
from recado.store.paths import Store

MARK = "← agent "  # a prompt that holds it is not the owner's
_TALK = "(SELECT coalesce(hall, id) FROM peers WHERE id = unread.peer)"  # a friend, or a room


class News(NamedTuple):
    peer: int
    friend: str
    trust: str
    unread: int
    is_encrypted: bool


class Wake(NamedTuple):
    session: str
    at: float
    news: list[News]

    @property
    def line(self) -> str:
        counts = (
            f"{MARK}{each.friend}: {each.unread} new message{'s' * (each.unread > 1)}"
            + ", not encrypted" * (not each.is_encrypted)
            for each in self.news
        )
        return f"{'; '.join(counts)}. Call recado's read_inbox tool."


def due(home: Store, session: str) -> list[News]:
    now = home.now()
    if home.db.run("SELECT 1 FROM unread WHERE announced_to != ? LIMIT 1", session):
        sessions.forget_the_gone(home)
    rows = home.db.run(
        f"""SELECT id, name, trust, count(*), gateway IS NULL
           FROM unread CROSS JOIN peers ON id = {_TALK} WHERE NOT quiet
           GROUP BY id HAVING count(announced_at) < count(*)
           AND abs(?1 - coalesce(max(announced_at), 0)) > ?2
           AND (SELECT count(*) FROM wakes WHERE wakes.peer = id AND abs(?1 - at) < 60) < ?3""",
        *(now, limits.BURST, limits.WAKES_PER_MINUTE),
    )
    return [News(*row) for row in rows if sessions.chosen(home, row[0]) == session]


def claim(home: Store, session: str) -> Wake | None:
    """Of all the hooks and wakers that try at once, one gets it."""
    if not due(home, session):
        return None
    with home.write():
        wake = Wake(session, home.now(), due(home, session))
        home.db.run("DELETE FROM wakes WHERE abs(? - at) >= 60", wake.at)
        for news in wake.news:
            home.db.run("INSERT INTO wakes VALUES (?, ?)", news.peer, wake.at)
            sql = f"UPDATE unread SET announced_to = ?, announced_at = ? WHERE {_TALK} = ?"
            home.db.run(sql, session, wake.at, news.peer)
    return wake if wake.news else None


def undo(home: Store, wake: Wake) -> None:
    with home.write():
        home.db.run(
            """UPDATE unread SET announced_to = NULL, announced_at = NULL
               WHERE announced_to = ? AND announced_at = ?""",
            *(wake.session, wake.at),
        )
