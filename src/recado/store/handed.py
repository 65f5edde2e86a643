"""Replies that an MCP server has just handed out, until a hook says who took them. Hooks load this.

A host's subagents share their parent's server, which cannot tell them apart.
"""

import json
import time

from recado import limits
from recado.util.sqlite import Database


def add(db: Database, rows: list[int], project: int) -> None:
    now = time.time()
    db.run("DELETE FROM handed WHERE session IS NULL AND abs(? - at) > ?", now, limits.MINUTE)
    db.run_many(
        "INSERT OR REPLACE INTO handed VALUES (?, ?, ?, NULL)", [(n, project, now) for n in rows]
    )


def remove(db: Database, rows: list[int]) -> None:
    db.run("DELETE FROM handed WHERE n IN (SELECT value FROM json_each(?))", json.dumps(rows))


def taken_by_agent(db: Database, project: int) -> None:
    db.run("DELETE FROM handed WHERE project = ? AND session IS NULL", project)


def taken_by_subagent(db: Database, project: int, session: str) -> None:
    sql = "UPDATE handed SET session = ? WHERE project = ? AND session IS NULL AND abs(? - at) < ?"
    db.run(sql, session, project, time.time(), limits.MINUTE)


def missed_by(db: Database, session: str) -> list[tuple[int, int]]:
    """Take out what a session's subagents have read. Gives each row with its sender."""
    sender = "(SELECT peer FROM messages WHERE messages.n = handed.n)"
    return db.run(f"DELETE FROM handed WHERE session = ? RETURNING n, {sender}", session)
