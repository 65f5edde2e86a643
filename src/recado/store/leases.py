"""A role that one process of a home holds at a time."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager

from recado import limits
from recado.store.home import Home
from recado.util.tasks import Stop


class LeaseLost(Stop):
    """We were away too long, and another process has taken over."""


class Lease:
    def __init__(self, home: Home, name: str) -> None:
        self._home = home
        self._name = name
        self._holder = secrets.token_bytes(8)

    def held_elsewhere(self) -> bool:
        # `abs`: a clock that was set back must not make a dead holder's lease last.
        sql = "SELECT 1 FROM leases WHERE name = ? AND holder != ? AND abs(? - renewed_at) < ?"
        return bool(
            self._home.db.run(sql, self._name, self._holder, self._home.now(), limits.LEASE)
        )

    def acquire(self) -> bool:
        if self.held_elsewhere():
            return False
        with self._home.write():
            if self.held_elsewhere():
                return False
            self.renew()
        return True

    def renew(self) -> None:
        row = self._name, self._holder, self._home.now()
        self._home.db.run("INSERT OR REPLACE INTO leases VALUES (?, ?, ?)", *row)

    def release(self) -> None:
        if self.is_ours():
            sql = "DELETE FROM leases WHERE name = ? AND holder = ?"
            self._home.db.run(sql, self._name, self._holder)

    def check(self) -> None:
        if not self.is_ours():
            raise LeaseLost

    @contextmanager
    def write(self) -> Iterator[None]:
        """Safety rests on this check, not on clocks: a replaced holder can commit nothing."""
        with self._home.write():
            self.check()
            yield

    @contextmanager
    def jot(self) -> Iterator[None]:
        """The same without the sync, for what is only done again if a power cut undoes it."""
        with self._home.db.unsynced(), self._home.db.transaction():
            self.check()
            yield
        self._home.notify()

    def is_ours(self) -> bool:
        holder = self._home.db.value("SELECT holder FROM leases WHERE name = ?", self._name)
        return bool(holder == self._holder)
