"""Sending a caller the progress of their task, no faster than they take it."""

import asyncio
import time
from contextlib import suppress

from recado import limits
from recado.calls import wire
from recado.errors import Malformed, StorageError
from recado.protocol.wire import decode
from recado.store import channels, messages, outbox, progress
from recado.store.home import Home
from recado.util.sqlite import Database


class ProgressFeed:
    """For one task. One report is on its way at a time, and only the latest waits behind it."""

    def __init__(self, home: Home, batcher: outbox.BatchedOutbox, peer: int, task: bytes) -> None:
        self._home = home
        self._batcher = batcher
        self._peer = peer
        self._task = task
        self._loop = asyncio.get_running_loop()
        self._began = time.monotonic()
        self._latest: str | None = None
        self._is_new = asyncio.Event()

    def report(self, value: str) -> None:
        """Any thread may call this."""
        self._latest = value
        self._loop.call_soon_threadsafe(self._is_new.set)

    async def run(self) -> None:
        """Send reports until cancelled. A quick task that makes none costs no message."""
        with suppress(TimeoutError):
            await asyncio.wait_for(self._is_new.wait(), limits.PROGRESS_INTERVAL)
        self._latest = self._latest or "null"
        while True:
            self._is_new.clear()
            with suppress(StorageError):  # a later report takes its place
                await self._batcher.submit(self.unsent)
                await self._wait_for_receipt()
            await self._is_new.wait()

    def unsent(self, result: str | None = None) -> outbox.Addressed:
        """The report to queue now, in the caller's transaction, if there is one but the result."""
        db, (value, self._latest) = self._home.db, (self._latest, None)
        if (
            value is None
            or value == result
            or not db.run("SELECT 1 FROM calls WHERE peer = ? LIMIT 1", self._peer)
        ):
            return []
        progress.empty_receipted(db)
        return [(self._peer, outbox.compose(wire.PROGRESS, wire.Progress(self._task, value)))]

    async def _wait_for_receipt(self) -> None:
        db, peer = self._home.db, self._peer
        n = channels.get(db, peer).queued_upto
        # Each report leaves a row on both sides, and counts against our quota there.
        slowed = min((time.monotonic() - self._began) / 100, limits.LONGEST_PROGRESS_INTERVAL)
        await asyncio.sleep(max(limits.PROGRESS_INTERVAL, slowed))
        await self._home.changes.until(
            lambda: channels.get(db, peer).delivered_upto >= n, on=channels.TOPICS
        )


def rows_about(db: Database, rows: list[int]) -> list[int]:
    """The reports that are still stored about the tasks among these messages."""
    found, erased = [], set(rows)
    for message in messages.load_intact(db, progress.rows(db)):
        with suppress(Malformed):
            task = decode(message.body, wire.Progress, "bad_message").task
            if messages.find(db, message.peer, task, is_outgoing=not message.is_outgoing) in erased:
                found.append(message.n)
    return found
