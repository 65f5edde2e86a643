"""Signs that recado has acted or decided, for a test to wait on where it would otherwise sleep."""

import sqlite3
import time
from contextlib import closing

import psutil

from support import eventually


def value(home, sql, *parameters):
    """The first value of a query on the database in that home folder, or None."""
    with closing(sqlite3.connect(f"{(home / 'home.db').as_uri()}?mode=ro", uri=True)) as db:
        row = db.execute(sql, parameters).fetchone()
    return row and row[0]


async def next_receipt_check(home):
    """Wait for a check on a missing receipt that begins after now, and for its outcome."""
    later = "SELECT max(check_at) FROM channels WHERE check_at > ?"
    due = await eventually(lambda: value(home, later, time.time()))
    await eventually(lambda: value(home, later, due))


async def tasks_sent(home, count):
    """Wait until so many tasks have left that home."""
    sql = """SELECT count(*) FROM messages JOIN channels ON channels.id = peer
             WHERE outgoing AND kind = 'task' AND n <= sent"""
    await eventually(lambda: value(home, sql) == count)


async def all_settled(*homes):
    """Wait until none of these homes has anything to send, to open or to hear back about."""
    sql = """SELECT 1 FROM channels WHERE cursor < queued OR owed OR check_at IS NOT NULL
             UNION ALL SELECT 1 FROM doorstep"""
    await eventually(lambda: not any(value(home, sql) for home in homes))


async def turn_ended(home):
    """Wait until the hooks have reported the end of every agent's turn."""
    await eventually(lambda: value(home, "SELECT max(busy_until) FROM sessions") == 0, 50)


def has_socket(port, peer_port=None):
    """Whether this process listens on the port or, given a peer's, still has that connection."""
    return any(
        each.laddr.port == port and (each.raddr.port if each.raddr else None) == peer_port
        for each in psutil.Process().net_connections("tcp")
    )
