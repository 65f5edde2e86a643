"""Which projects are shared with which friends, and what friends have said of theirs."""

from typing import NamedTuple

from recado.util.sqlite import Database

PROJECTS = "projects"  # the kind of message that lists what its sender shares with us

_THEIR_LISTS = f"FROM messages INDEXED BY project_lists WHERE kind = '{PROJECTS}' AND NOT outgoing"


class Share(NamedTuple):
    friend: str
    is_only: bool


def share(db: Database, peer: int, project: int, *, is_only: bool) -> None:
    """With `is_only`, it takes the place of all others."""
    if is_only:
        db.run("DELETE FROM project_shares WHERE peer = ?", peer)
    db.run("INSERT OR REPLACE INTO project_shares VALUES (?, ?, ?, 0)", peer, project, is_only)


def unshare(db: Database, peer: int, project: int) -> bool:
    sql = "DELETE FROM project_shares WHERE peer = ? AND project = ? RETURNING 1"
    return bool(db.run(sql, peer, project))


def shared_with(db: Database, peer: int) -> dict[str, int]:
    """The ids of the projects that a friend may address, by name."""
    sql = "SELECT name, id FROM project_shares JOIN projects ON id = project WHERE peer = ?"
    return dict(db.run(f"{sql} ORDER BY name", peer))


def shares_of(db: Database, project: int) -> list[Share]:
    sql = "SELECT name, is_only FROM project_shares JOIN peers ON id = peer WHERE project = ?"
    return [Share(*row) for row in db.run(f"{sql} ORDER BY name_key", project)]


def has_untold(db: Database, peer: int) -> bool:
    return bool(db.run("SELECT 1 FROM project_shares WHERE peer = ? AND NOT is_told", peer))


def set_told(db: Database, peer: int, *, is_told: bool) -> None:
    db.run("UPDATE project_shares SET is_told = ? WHERE peer = ?", is_told, peer)


def their_lists(db: Database, peer: int, limit: int = -1) -> list[int]:
    """The rows of a friend's lists, newest first."""
    sql = f"SELECT n {_THEIR_LISTS} AND peer = ? ORDER BY n DESC LIMIT ?"
    return [n for (n,) in db.run(sql, peer, limit)]
