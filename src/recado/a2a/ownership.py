"""Which of an exposed agent's tasks and contexts are one friend's."""

from typing import Literal

from recado.store.home import Home
from recado.store.peers import Friendship, Person

Kind = Literal["task", "context"]

_NOBODY = b""


class Ownership:
    def __init__(self, home: Home, agent: str, friend: bytes) -> None:
        self._home = home
        self._agent = agent
        self._friend = friend

    def agents_id(self, kind: Kind, id: str) -> str | None:
        """Give the agent's name for something of this friend's, or None if it is not theirs."""
        sql = (
            "SELECT agents_id FROM owned_ids WHERE agent = ? AND kind = ? AND friend = ? AND id = ?"
        )
        found: str | None = self._home.db.value(sql, self._agent, kind, self._friend, id)
        return found

    def tasks(self) -> set[str]:
        sql = "SELECT id FROM owned_ids WHERE agent = ? AND kind = 'task' AND friend = ?"
        return {id for (id,) in self._home.db.run(sql, self._agent, self._friend)}

    def claim(self, kind: Kind, agents_id: str, id: str | None = None) -> str | None:
        """Make something this friend's, and give their name for it: None if it was another's."""
        db, key = self._home.db, (self._agent, kind, agents_id)
        sql = "SELECT friend, id FROM owned_ids WHERE agent = ? AND kind = ? AND agents_id = ?"
        if not (row := db.row(sql, *key)):
            # The commit of the answer that tells the friend this id syncs it too.
            with self._home.write_unsynced():
                insert = "INSERT OR IGNORE INTO owned_ids VALUES (?, ?, ?, ?, ?)"
                db.run(insert, *key, self._friend, id or agents_id)
                row = db.row(sql, *key)
        if row[0] == self._friend:
            return str(row[1])
        # The agent has used an id twice, as after a restart, so it is safe with neither.
        with self._home.write():
            sql = "UPDATE owned_ids SET friend = ? WHERE agent = ? AND kind = ? AND agents_id = ?"
            db.run(sql, _NOBODY, *key)
        return None


def forget_past_friends(home: Home) -> None:
    """Drop the ids of friends who were removed. Their tasks are then nobody's."""
    with home.write():
        for (fingerprint,) in home.db.run("SELECT DISTINCT friend FROM owned_ids"):
            friend = Person.with_fingerprint(home.db, fingerprint)
            if friend is None or friend.state == Friendship.REMOVED:
                home.db.run("DELETE FROM owned_ids WHERE friend = ?", fingerprint)
