"""A real SQLite database on a disk that keeps only what was synced."""

import sqlite3

_connect = sqlite3.connect


class Disk:
    def __init__(self):
        self.commits = 0
        self.load(None)

    def load(self, image):
        """None is an empty disk."""
        self.db = _connect(":memory:", isolation_level=None)
        if image:
            self.db.deserialize(image)
        self.synced, self._unsynced = image, []

    def written(self, *, is_synced):
        self.commits += 1
        if is_synced:
            self.synced, self._unsynced = self.db.serialize(), []
        else:
            self._unsynced = [*self._unsynced[-3:], self.db.serialize()]

    def lose_power(self, chance):
        """Usually every commit since the last sync is gone, and sometimes only the later ones."""
        self.load(chance.choice([self.synced] * 4 + self._unsynced))


class Connection:
    """What `sqlite3.connect` gives a process. No transaction spans an `await`, so all share one."""

    def __init__(self, process):
        self._process, self._machine, self._disk = process, process.machine, process.machine.disk
        self._is_syncing, self._changes, self._own_commits = False, 0, 0

    @property
    def in_transaction(self):
        return not self._process.is_dead and self._disk.db.in_transaction

    def execute(self, sql, values=()):
        self._require_life()
        if sql.startswith("PRAGMA synchronous = "):
            self._is_syncing = sql.endswith("FULL")
        elif sql == "PRAGMA data_version":
            return self._disk.db.execute("SELECT ?", [self._disk.commits - self._own_commits])
        if sql == "BEGIN IMMEDIATE":
            self._changes = self._disk.db.total_changes
        elif sql == "COMMIT":
            return self._commit()
        elif sql.lstrip().startswith(("INSERT", "UPDATE", "DELETE")) and not self.in_transaction:
            self.execute("BEGIN IMMEDIATE")
            cursor = self._disk.db.execute(sql, values)
            rows = _Rows(cursor.fetchall(), cursor.rowcount)
            self._commit()
            return rows
        return self._disk.db.execute(sql, values)

    def executemany(self, sql, rows):
        return _Rows([], sum(self.execute(sql, row).rowcount for row in rows))

    def blobopen(self, *place, readonly):
        self._require_life()
        return self._disk.db.blobopen(*place, readonly=readonly)

    def backup(self, target):
        self._require_life()
        self._disk.db.backup(target)

    def close(self):
        pass

    def _commit(self):
        disk = self._disk
        if disk.db.total_changes == self._changes and disk.synced:  # SQLite syncs nothing then
            return disk.db.execute("COMMIT")
        crash = self._machine.crash_due()
        if crash and crash.is_before:
            disk.db.execute("ROLLBACK")
        else:
            disk.db.execute("COMMIT")
            disk.written(is_synced=self._is_syncing)
            self._own_commits += 1
            self._machine.committed(is_synced=self._is_syncing, is_last=bool(crash))
        if crash:
            self._machine.crash(self._process, crash)
        self._require_life()
        return _Rows()

    def _require_life(self):
        if self._process.is_dead:
            error = sqlite3.OperationalError("the process is dead")
            error.sqlite_errorcode = sqlite3.SQLITE_IOERR
            raise error


class _Rows(list):
    def __init__(self, rows=(), rowcount=-1):
        super().__init__(rows)
        self.rowcount = rowcount

    def fetchall(self):
        return self
