"""Friends' tasks, from their arrival to their one answer. Every process of a home keeps it."""

import asyncio

import msgspec

from recado import limits
from recado.calls import grants, wire
from recado.calls.wire import Cancel, Result, Task
from recado.store import key_values, outbox
from recado.store.home import Home
from recado.store.process_locks import is_held
from recado.store.registry import Arrivals, well_formed

_SWEEP = 0.5  # seconds between looks for tasks that will never be run or finished


class TaskQueue:
    def __init__(self, home: Home) -> None:
        self._home = home
        self._db = db = home.db
        home.kinds.on_arrival |= {
            wire.TASK: self._admit,
            wire.CANCEL: self._cancel,
            wire.RESULT: lambda _, arrivals: well_formed(db, arrivals, Result),
            wire.EVENT: lambda _, arrivals: well_formed(db, arrivals, wire.Event),
        }
        home.kinds.shown |= {wire.TASK: wire.show_task, wire.RESULT: wire.show_result}
        home.kinds.on_removal.append(self._forget)

    def answer(self, n: int, result: Result) -> None:
        """Nothing is sent if the task was cancelled or answered meanwhile."""
        if peer := self._db.value("DELETE FROM calls WHERE n = ? RETURNING peer", n):
            outbox.post(self._home, peer, wire.RESULT, result)

    async def keep(self) -> None:
        while True:
            self.sweep()
            await asyncio.sleep(_SWEEP)

    def sweep(self) -> None:
        grants.drop_superseded(self._home)
        if self._hopeless():
            with self._home.write():
                for n, id, error in self._hopeless():
                    self.answer(n, Result(id, error=error))

    def _hopeless(self) -> list[tuple[int, bytes, str]]:
        rows = self._db.run(
            """SELECT n, id, sent_at, calls.peer, agent, action, deadline, runner
               FROM calls CROSS JOIN messages USING (n)"""
        )
        runners = {row[-1] for row in rows} - {None}
        gone = {runner for runner in runners if not is_held(self._home.path, runner)}
        found = []
        for n, id, sent_at, peer, agent, action, deadline, runner in rows:
            if runner is not None:
                error = "interrupted" if runner in gone else None
            else:
                error = self._objection(peer, agent, action, sent_at, deadline)
            if error:
                found.append((n, id, error))
        return found

    def _objection(
        self, peer: int, agent: str, action: str, sent_at: int, deadline: float
    ) -> str | None:
        if sent_at / 1000 < (key_values.get(self._db, key_values.RESTORED_AT) or 0):
            return "interrupted"  # the home that was lost may have run it
        if deadline <= self._home.now():
            return "expired"
        return grants.refusal(self._db, peer, agent, action)

    def _admit(self, peer: int, arrivals: Arrivals) -> None:
        db, now = self._db, self._home.now()
        room = limits.CALLS_WAITING - db.value("SELECT count(*) FROM calls WHERE peer = ?", peer)
        for n, item, task in well_formed(db, arrivals, Task):
            # A caller's clock that runs ahead must not lengthen its time.
            deadline = min(item.sent_at / 1000, now) + task.timeout
            if (task.agent, task.action) == (wire.NODE, wire.LIST):
                result = self._listing(peer, item.id)
            elif error := self._objection(peer, task.agent, task.action, item.sent_at, deadline):
                result = Result(item.id, error=error)
            elif room <= 0:
                result = Result(item.id, error="busy")
            else:
                row = n, peer, task.agent, task.action, deadline
                db.run("INSERT INTO calls VALUES (?, ?, ?, ?, ?, NULL)", *row)
                room -= 1
                continue
            outbox.post(self._home, peer, wire.RESULT, result)

    def _listing(self, peer: int, task: bytes) -> Result:
        """Without `friend`: what we call them is our own business."""
        listing = msgspec.json.encode(
            [
                {
                    "agent": g.agent,
                    "action": g.action,
                    "description": g.description,
                    "schema": g.schema,
                }
                for g in grants.given(self._db, peer)
                if g.agent != grants.EVENTS
            ]
        )
        if len(listing) > limits.TEXT_BYTES:
            return Result(task, error="bad_result")
        return Result(task, listing.decode())

    def _cancel(self, peer: int, arrivals: Arrivals) -> None:
        self._db.run_many(
            """DELETE FROM calls WHERE n =
               (SELECT n FROM messages WHERE id = ? AND peer = ? AND outgoing = 0)""",
            [(cancel.task, peer) for _, _, cancel in well_formed(self._db, arrivals, Cancel)],
        )

    def _forget(self, peer: int) -> None:
        self._db.run("DELETE FROM grants WHERE peer = ?", peer)
        self._db.run("DELETE FROM calls WHERE peer = ?", peer)
