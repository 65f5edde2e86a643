"""Reading mail that comes again, after a crash, unless its reader has acknowledged it."""

import asyncio
from collections.abc import AsyncIterator, Iterable
from contextlib import suppress

from recado.errors import StorageError
from recado.messages.inbox import Inbox, InboxEntry, mark_read
from recado.policy import holds
from recado.results import Mail
from recado.store import conversations, inbox, process_ends, unacknowledged
from recado.store.home import Home
from recado.store.process_locks import ProcessLock, is_held
from recado.store.registry import Registry

_ABANDONED_LOOP = 0.01  # seconds in which asyncio closes a generator that was left by `break`


def register(registry: Registry) -> None:
    registry.on_erasing.append(_on_erasing)
    registry.still_needed.append(lambda home, rows: unacknowledged.among(home.db, rows))


class AcknowledgingReader:
    """What it is given is out of every inbox, and has no read receipt yet."""

    def __init__(self, home: Home, inbox: Inbox) -> None:
        self._home = home
        self._db = home.db
        self._inbox = inbox
        self._lock: ProcessLock | None = None

    async def stream(self) -> AsyncIterator[Mail]:
        lock = self._lock = self._lock or ProcessLock(self._home.path)
        given: set[int] = set()

        def record(home: Home, entries: list[InboxEntry]) -> None:
            inbox.remove(home.db, [entry.n for entry in entries])
            for entry in entries:
                unacknowledged.add(home.db, entry.n, entry.peer, lock.id)

        await asyncio.sleep(_ABANDONED_LOOP)
        put_back_for_the_ended(self._home)
        try:
            while True:
                entry = await self._inbox.take_one(record)
                given = {entry.n, *unacknowledged.among(self._db, given)}
                yield entry.mail
                await asyncio.sleep(0)  # a backlog must not starve delivery
        finally:
            if self._lock:
                with suppress(StorageError), self._home.write():
                    _put_back(self._home, given & unacknowledged.given_to(self._db, lock.id))

    def acknowledge(self, mail: Mail) -> None:
        db = self._db
        with self._home.write():
            found = unacknowledged.waiting_with_id(db, bytes.fromhex(mail.id))
            for n, peer in found:
                # A friend may copy the id of another's message.
                if len(found) == 1 or conversations.speaker(db, peer).name == mail.sender:
                    unacknowledged.remove(db, [n])
                    mark_read(self._home, [InboxEntry(n, peer, mail)])

    def close(self) -> None:
        if lock := self._lock:
            self._lock = None
            lock.close()
            with suppress(StorageError):  # then the next process does
                put_back_for_the_ended(self._home)


async def run_returns(home: Home) -> None:
    """Put mail back whenever the process that was given it ends."""
    while True:
        await process_ends.wait(home, put_back_for_the_ended(home), unacknowledged.TOPICS)


def put_back_for_the_ended(home: Home) -> list[str]:
    """Gives the locks of the readers that are left."""
    locks = unacknowledged.locks(home.db)
    ended = [lock for lock in locks if not is_held(home.path, lock)]
    for lock in ended:
        with home.write():
            _put_back(home, unacknowledged.given_to(home.db, lock))
    return [lock for lock in locks if lock not in ended]


def _put_back(home: Home, rows: Iterable[int]) -> None:
    for n, peer in unacknowledged.remove(home.db, rows):
        holds.put_back(home.db, peer, n)


def _on_erasing(home: Home, rows: list[int]) -> list[int]:
    unacknowledged.remove(home.db, rows)
    return []
