"""Leases: roles that one process of a home holds at a time, for as long as it renews them."""

import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from recado import limits
from recado.store.home import Home
from recado.util.tasks import Stop

# As they are stored, which processes of every release must agree on.
DELIVERY, PREFETCH = "courier", "reader"
TOPICS = ("leases",)
_HOLDER_BYTES = 9  # the first release's holders have 8, which tells them from ours


class LeaseLost(Stop):
    """We were away too long, and another process has taken over."""


class Lease:
    def __init__(self, home: Home, name: str) -> None:
        self._home = home
        self._name = name
        self._holder = secrets.token_bytes(_HOLDER_BYTES)

    def is_ours(self) -> bool:
        return any(holder == self._holder for holder, _ in self._row())

    def is_held_elsewhere(self) -> bool:
        # `abs`: a clock that was set back must not make a dead holder's lease last.
        return any(
            holder != self._holder and abs(time.time() - renewed_at) < limits.LEASE
            for holder, renewed_at in self._row()
        )

    def is_held_by_first_release(self) -> bool:
        return any(len(holder) < _HOLDER_BYTES for holder, _ in self._row())

    def acquire(self, may_displace: Callable[[], bool] | None = None) -> bool:
        """Take the lease if it is free, or `may_displace` its holder. Says whether we have it."""

        def is_barred() -> bool:
            return self.is_held_elsewhere() and not (may_displace and may_displace())

        if is_barred():
            return False
        with self._home.write():
            if is_barred():
                return False
            self.renew()
        return True

    def renew(self) -> None:
        row = self._name, self._holder, time.time()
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
        """A transaction that only the holder can commit. Safety rests on this, not on clocks."""
        with self._home.write():
            self.check()
            yield

    @contextmanager
    def write_unsynced(self) -> Iterator[None]:
        """The same, for what is only done again if a power cut undoes it."""
        with self._home.write_unsynced():
            self.check()
            yield

    def _row(self) -> list[tuple[bytes, float]]:
        sql = "SELECT holder, renewed_at FROM leases WHERE name = ?"
        return self._home.db.cached(sql, self._name)
