"""The questions that have no reply yet, ours and others'. Hooks load this."""

from typing import NamedTuple

from recado.store import projects
from recado.store.projects import Selection
from recado.util.sqlite import Database

US = 0  # as an asker
_OPEN = """FROM questions CROSS JOIN messages USING (n)
           WHERE n NOT IN (SELECT n FROM damaged)
           AND (talk = 0 OR (SELECT state FROM peers WHERE peers.id = talk) != 'removed')"""
# Each asker's oldest first, so that one who floods hides nobody else's.
_FAIRLY = "ORDER BY row_number() OVER (PARTITION BY talk, asker ORDER BY n), n"


class OpenQuestions(NamedTuple):
    """Rows, oldest first."""

    on_us: list[int]
    on_them: list[int]


def add(db: Database, n: int, id: bytes, talk: int, asker: int) -> None:
    db.run("INSERT OR IGNORE INTO questions VALUES (?, ?, ?, ?)", n, id, talk, asker)


def close(db: Database, id: bytes, talk: int, replier: int) -> None:
    """Note a reply. An asker who only adds to their own question has not answered it."""
    db.run("DELETE FROM questions WHERE id = ? AND talk = ? AND asker != ?", id, talk, replier)


def open_for(db: Database, selection: Selection, limit: int) -> OpenQuestions:
    """Those that this reader owes an answer to, and those that it waits for."""
    if not db.run("SELECT 1 FROM questions LIMIT 1"):
        return OpenQuestions([], [])
    on_us = f"NOT outgoing AND {selection.condition(db)}"
    inboxes = ", ".join(map(str, selection.inboxes or ()))
    ours, own = "outgoing", "SELECT id FROM peers WHERE own_project IS NOT NULL"
    if selection.inboxes is not None:
        ours, own = (
            f"{ours} AND coalesce(project, 0) IN ({inboxes})",
            f"{own} AND own_project = {selection.inboxes[-1]}",
        )
    visible = "1"
    if (agent := selection.agent_of) is not None:
        barred = ", ".join(map(str, projects.barred(db, agent)))
        ours += f" AND (peer NOT IN ({barred}) OR project = nullif({agent}, 0))"
        visible = "n NOT IN (SELECT n FROM held)"
    found = (
        db.run(f"SELECT n {_OPEN} AND {visible} AND ({condition}) {_FAIRLY} LIMIT ?", limit)
        for condition in (on_us, f"{ours} OR peer IN ({own})")
    )
    return OpenQuestions(*(sorted(n for (n,) in rows) for rows in found))
