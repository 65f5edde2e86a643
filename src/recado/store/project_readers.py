"""The running processes that read for a project: MCP servers, listeners and Python agents."""

from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress

from recado.errors import StorageError
from recado.store.home import Home


@contextmanager
def present(
    home: Home, project: int, process: int | None = None, folder: str | None = None
) -> Iterator[None]:
    """Count this process as a reader of that project, for the length of the block."""
    from recado.store.process_locks import ProcessLock  # slow to load, and hooks load this module

    with closing(ProcessLock(home.path)) as lock:
        with suppress(StorageError), home.write_unsynced():  # a full disk must not stop a reader
            for each in set(_locks(home)) - set(_live(home)):
                home.db.run("DELETE FROM project_readers WHERE lock = ?", each)
            sql = "INSERT INTO project_readers VALUES (?, ?, ?, ?)"
            home.db.run(sql, lock.id, project, process, folder)
        try:
            yield
        finally:
            with suppress(StorageError), home.write_unsynced():
                home.db.run("DELETE FROM project_readers WHERE lock = ?", lock.id)


def active_projects(home: Home) -> set[int]:
    return set(_live(home).values())


def _locks(home: Home) -> dict[str, int]:
    return dict(home.db.run("SELECT lock, project FROM project_readers"))


def _live(home: Home) -> dict[str, int]:
    from recado.store.process_locks import is_held

    return {lock: project for lock, project in _locks(home).items() if is_held(home.path, lock)}
