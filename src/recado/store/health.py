"""Checks of the core tables, for damage that leaves the database itself well-formed."""

from recado.store.record import load_problem
from recado.util.sqlite import Database

_IMPOSSIBLE = """
    SELECT 1 FROM peers WHERE trust NOT IN ('review', 'normal', 'trusted')
        OR state NOT IN ('invited', 'active', 'removed') OR id NOT IN (SELECT id FROM channels)
    UNION ALL
    SELECT 1 FROM channels WHERE NOT (delivered <= cursor AND max(cursor, sent) <= queued)
        OR queued > (SELECT coalesce(max(n), 0) FROM messages)
    UNION ALL
    SELECT 1 FROM (SELECT n FROM unread UNION ALL SELECT n FROM held) AS mail
        WHERE NOT EXISTS (SELECT 1 FROM messages WHERE n = mail.n AND NOT outgoing)
"""


def is_consistent(db: Database) -> bool:
    """Whether SQLite finds no fault, and no row holds what we never write. It may also raise."""
    for (problem,) in db.run("SELECT problem FROM channels UNION SELECT problem FROM errand"):
        load_problem(problem)
    return db.value("PRAGMA integrity_check") == "ok" and not db.run(_IMPOSSIBLE)
