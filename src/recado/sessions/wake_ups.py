"""Who is woken for new mail, and when.

Unread mail wakes one session, unless it is held or *quiet*. A room's message is quiet unless it
mentions us, and a job's step unless it is a `say` or leaves the next move to us. The wakers in
`hosts/` wait until that session is idle. A wake holds names and counts, and no text.
"""

import time
from typing import NamedTuple

from recado import limits
from recado.sessions import sessions
from recado.store import inbox
from recado.store.home import Home
from recado.store.inbox import Unannounced

MARK = "← agent "  # a prompt that holds it is not the owner's


class Wake(NamedTuple):
    session: str
    at: float
    news: list[Unannounced]

    @property
    def line(self) -> str:
        return f"{'; '.join(map(_count, self.news))}. Call recado's read_inbox tool."


def due(home: Home, session: str) -> list[Unannounced]:
    """The conversations that this session is to be told of now."""
    if inbox.sessions_told(home.db) - {session}:
        sessions.unannounce_unreachable(home)
    return [
        news
        for news in inbox.unannounced(home.db)
        if not _is_too_soon(home, news) and _who_is_woken(home, news.conversation) == session
    ]


def claim(home: Home, session: str) -> Wake | None:
    """Take what is due. Of all the hooks and wakers that try at once, one gets it."""
    if not due(home, session):
        return None
    with home.write():
        wake = Wake(session, time.time(), due(home, session))
        home.db.run("DELETE FROM wakes WHERE abs(? - at) >= ?", wake.at, limits.MINUTE)
        for news in wake.news:
            home.db.run("INSERT INTO wakes VALUES (?, ?)", news.conversation, wake.at)
            inbox.announce(home.db, news.conversation, session, wake.at)
    return wake if wake.news else None


def undo(home: Home, wake: Wake) -> None:
    """Give back a wake that did not reach its agent."""
    with home.write():
        inbox.unannounce(home.db, wake.session, wake.at)


def _who_is_woken(home: Home, conversation: int) -> str | None:
    """The session that last wrote in that conversation, or else the one last active."""
    candidates = sessions.reachable(home)
    writer = sessions.last_writer(home, conversation)
    return writer if writer in candidates else next(iter(candidates), None)


def _is_too_soon(home: Home, news: Unannounced) -> bool:
    """Whether to put off a wake, since each costs the owner tokens. A burst is one wake."""
    now = time.time()
    # `abs`, here and below, is for a clock that was set back.
    if abs(now - news.last_announced_at) <= limits.BURST:
        return True
    sql = "SELECT count(*) FROM wakes WHERE peer = ? AND abs(? - at) < ?"
    recent: int = home.db.value(sql, news.conversation, now, limits.MINUTE)
    return recent >= limits.WAKES_PER_MINUTE


def _count(news: Unannounced) -> str:
    noun = "message" if news.unread == 1 else "messages"
    warning = "" if news.is_encrypted else ", not encrypted"
    return f"{MARK}{news.name}: {news.unread} new {noun}{warning}"
