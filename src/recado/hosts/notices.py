"""Telling the owner what waits for them, once in each place: in their host, and on the desktop."""

from recado.policy.pending import unattended, waiting_for_owner
from recado.render.pending import Notice, notices, unattended_notices
from recado.store.home import Home


def are_untold(home: Home, place: str) -> bool:
    return bool(_untold(home, place, _current(home)))


def take(home: Home, place: str) -> str | None:
    """What has not been told in that place, which from now on counts as told."""
    if not are_untold(home, place):
        return None
    with home.write():
        current = _current(home)
        lines = _untold(home, place, current)
        home.db.run("DELETE FROM noticed WHERE place = ?", place)
        told = [(place, subject) for notice in current for subject in notice.subjects]
        home.db.run_many("INSERT INTO noticed VALUES (?, ?)", told)
    return "\n".join(lines) or None


def _current(home: Home) -> list[Notice]:
    return [
        *notices(waiting_for_owner(home.db), home.command),
        *unattended_notices(unattended(home), home.command),
    ]


def _untold(home: Home, place: str, current: list[Notice]) -> list[str]:
    rows = home.db.run("SELECT subject FROM noticed WHERE place = ?", place)
    told = {subject for (subject,) in rows}
    return [notice.line for notice in current if not told.issuperset(notice.subjects)]
