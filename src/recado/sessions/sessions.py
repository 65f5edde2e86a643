"""The agents that are open on this identity, and which of them a friend's mail goes to."""

from recado import limits
from recado.store.paths import Store

_FORGOTTEN = 7 * limits.DAY  # a host that crashes reports no end


def start(home: Store, id: str, host: str) -> None:
    with home.write():
        old = "SELECT id FROM sessions WHERE active_at < ?"
        for (other,) in home.db.run(old, home.now() - _FORGOTTEN):
            if other not in reachable(home):
                end(home, other)
        _unannounce(home, id)
        forget_the_gone(home)
        touch(home, id, host, busy=False)


def forget_the_gone(home: Store) -> None:
    """What an agent was told and left unread is news again, once nothing can reach that agent."""
    for (other,) in home.db.run("SELECT DISTINCT announced_to FROM unread WHERE announced_at"):
        if other not in reachable(home):
            with home.write():
                _unannounce(home, other)


def touch(home: Store, id: str, host: str, *, busy: bool) -> None:
    now = home.now()
    with home.write():
        home.db.run(
            """INSERT INTO sessions (id, host, active_at, busy_until) VALUES (?1, ?2, ?3, ?4)
               ON CONFLICT DO UPDATE SET active_at = ?3, busy_until = ?4""",
            *(id, host, now, now + limits.BUSY if busy else 0),
        )


def end(home: Store, id: str) -> None:
    with home.write():
        home.db.run("DELETE FROM sessions WHERE id = ?", id)
        _unannounce(home, id)


def set_waker(home: Store, id: str, waker: str | None) -> None:
    with home.write():
        home.db.run("UPDATE sessions SET waker = ? WHERE id = ?", waker, id)


def set_process(home: Store, id: str, pid: int) -> None:
    with home.write():
        home.db.run("UPDATE sessions SET process = ? WHERE id = ?", pid, id)


def exists(home: Store, id: str) -> bool:
    return bool(home.db.run("SELECT 1 FROM sessions WHERE id = ?", id))


def waker_of(home: Store, id: str) -> str | None:
    waker: str | None = home.db.value("SELECT waker FROM sessions WHERE id = ?", id)
    return waker


def is_busy(home: Store, id: str) -> bool:
    return bool(home.db.value("SELECT busy_until > ? FROM sessions WHERE id = ?", home.now(), id))


def wrote(home: Store, id: str, message: bytes) -> None:
    sql = """INSERT OR REPLACE INTO writers
             SELECT peer, ? FROM messages WHERE id = ? AND outgoing ORDER BY n LIMIT 1"""
    with home.write():
        home.db.run(sql, id, message)


def reachable(home: Store) -> list[str]:
    """Those that can be woken, or are in a turn and will run a hook. The last active is first."""
    from recado.store.process_locks import is_held

    rows = home.db.run("SELECT id, busy_until, waker FROM sessions ORDER BY active_at DESC")
    return [
        id
        for id, busy_until, waker in rows
        if busy_until > home.now() or (waker and is_held(home.path, waker))
    ]


def chosen(home: Store, peer: int) -> str | None:
    """The one that last wrote to this friend, or else the last active."""
    candidates = reachable(home)
    writer: str | None = home.db.value("SELECT session FROM writers WHERE peer = ?", peer)
    return writer if writer in candidates else next(iter(candidates), None)


def _unannounce(home: Store, id: str) -> None:
    sql = "UPDATE unread SET announced_to = NULL, announced_at = NULL WHERE announced_to = ?"
    home.db.run(sql, id)
