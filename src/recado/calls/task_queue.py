"""Friends' tasks, from their arrival to their one answer. Every process of a home tends it."""

import json
import math
import time
from itertools import starmap
from typing import NamedTuple

import msgspec

from recado import limits
from recado.calls import grants, progress, wire
from recado.calls.wire import Cancel, Result, SharedEvent, Task
from recado.store import key_values, messages, outbox, process_ends
from recado.store.arrivals import Arrivals, refuse, well_formed
from recado.store.home import Home
from recado.store.process_locks import is_held
from recado.store.registry import Kind, Registry
from recado.util.sqlite import Database
from recado.util.tasks import tick

TOPICS = "calls", "grants"


class QueuedTask(NamedTuple):
    n: int  # the row of its message
    peer: int
    agent: str
    action: str
    deadline: float
    runner: str | None  # the lock of the process that has claimed it


class Claimable(NamedTuple):
    n: int
    peer: int
    agent: str
    action: str
    starts: int  # so far, if its action was safe to repeat


def register(registry: Registry) -> None:
    registry.add_kinds(
        Kind(wire.TASK, _on_task, wire.summarize_task),
        Kind(wire.CANCEL, _on_cancel),
        # It is only checked here. Whichever process listens for one then finds it.
        Kind(wire.EVENT, lambda home, _, new: well_formed(home.db, new, SharedEvent)),
    )
    registry.on_erasing.append(_on_erasing)
    registry.still_needed.append(_unfinished)
    registry.on_removal += [grants.on_removal, _on_removal]


def find(db: Database, n: int) -> QueuedTask | None:
    row = db.row("SELECT n, peer, agent, action, deadline, runner FROM calls WHERE n = ?", n)
    return QueuedTask(*row) if row else None


def claimable(db: Database, runner: str) -> list[Claimable]:
    """The waiting tasks that this process has exposed, oldest first."""
    rows = db.run(
        """SELECT n, peer, agent, action, coalesce(starts, 0)
           FROM calls CROSS JOIN grants USING (peer, agent, action) LEFT JOIN call_starts USING (n)
           WHERE runner IS NULL AND deadline > ? AND server = ? ORDER BY n""",
        *(time.time(), runner),
    )
    return list(starmap(Claimable, rows))


def claim(db: Database, task: Claimable, runner: str, *, is_repeatable: bool) -> None:
    db.run("UPDATE calls SET runner = ? WHERE n = ?", runner, task.n)
    if is_repeatable:
        db.run("INSERT OR REPLACE INTO call_starts VALUES (?, ?)", task.n, task.starts + 1)


def claimed_by(db: Database, runner: str) -> set[int]:
    return {n for (n,) in db.run("SELECT n FROM calls WHERE runner = ?", runner)}


def finish(db: Database, n: int, result: Result) -> outbox.Addressed:
    """End a task, and give its result to queue: none if it was cancelled or answered meanwhile."""
    item = outbox.compose(wire.RESULT, result)
    return [(peer, item) for (peer,) in db.run("DELETE FROM calls WHERE n = ? RETURNING peer", n)]


async def run_sweeps(home: Home) -> None:
    """Sweep after each change, at each deadline, and when a process that matters has ended."""
    db = home.db
    while True:
        sweep(home)
        due = db.value("SELECT min(deadline) FROM calls WHERE runner IS NULL") or math.inf
        locks = {*_runners(db), *grants.rival_servers(db)}
        await process_ends.wait(home, locks, TOPICS, due - time.time())
        await tick(limits.TICK)


def sweep(home: Home) -> None:
    """Answer the tasks that will never be run. Queue again those that are safe to repeat."""
    db = home.db
    grants.drop_superseded(home)
    ended = json.dumps([runner for runner in _runners(db) if not is_held(home.path, runner)])
    if _hopeless(db, ended):
        with home.write():
            db.run(
                """UPDATE calls SET runner = NULL WHERE runner IN (SELECT value FROM json_each(?))
                   AND n IN (SELECT n FROM call_starts WHERE starts < ?)""",
                *(ended, limits.CALL_STARTS),
            )
            for n, result in _hopeless(db, ended):
                for peer, item in finish(db, n, result):
                    outbox.enqueue(db, peer, [item])


def _runners(db: Database) -> list[str]:
    return [id for (id,) in db.run("SELECT DISTINCT runner FROM calls WHERE runner IS NOT NULL")]


def _hopeless(db: Database, ended: str) -> list[tuple[int, Result]]:
    """`ended` lists runners, as JSON. The query only spares `_objection` the many sound ones."""
    suspects = db.run(
        """SELECT n, peer, agent, action, deadline, runner FROM calls
           WHERE runner IN (SELECT value FROM json_each(?1)) OR runner IS NULL AND (
               deadline <= ?2 OR deadline < ?3
               OR (peer, agent, action) NOT IN (SELECT peer, agent, action FROM grants))""",
        *(ended, time.time(), (key_values.get(db, key_values.RESTORED_AT) or 0) + limits.RETENTION),
    )
    found = []
    for task in starmap(QueuedTask, suspects):
        id, sent_at = messages.id_and_time(db, task.n)
        if error := "interrupted" if task.runner else _objection(db, task, sent_at):
            found.append((task.n, Result(id, error=error)))
    return found


def _objection(db: Database, task: QueuedTask, sent_at: int) -> str | None:
    """The error for a task that must not be started, if it must not."""
    if sent_at / 1000 < (key_values.get(db, key_values.RESTORED_AT) or 0):
        return "interrupted"  # the home that was lost may have run it
    if task.deadline <= time.time():
        return "expired"
    return grants.refusal(db, task.peer, task.agent, task.action)


def _on_task(home: Home, peer: int, arrivals: Arrivals) -> None:
    db = home.db
    room = limits.CALLS_WAITING - db.value("SELECT count(*) FROM calls WHERE peer = ?", peer)
    for n, item, body in well_formed(db, arrivals, Task):
        # A caller's clock that runs ahead must not lengthen its time.
        deadline = min(item.sent_at / 1000, time.time()) + body.timeout
        task = QueuedTask(n, peer, body.agent, body.action, deadline, runner=None)
        if (task.agent, task.action) == (wire.NODE, wire.LIST):
            result = _listing(db, peer, item.id)
        elif error := _objection(db, task, item.sent_at):
            result = Result(item.id, error=error)
        elif room <= 0:
            result = Result(item.id, error="busy")
        else:
            db.run("INSERT INTO calls VALUES (?, ?, ?, ?, ?, ?)", *task)
            room -= 1
            continue
        refuse(db, [n])
        outbox.post(db, peer, wire.RESULT, result)


def _on_erasing(home: Home, rows: list[int]) -> list[int]:
    """Answer the tasks among these that have not ended. That also stops one that runs."""
    for n in _unfinished(home, rows):
        id, _ = messages.id_and_time(home.db, n)
        for peer, item in finish(home.db, n, Result(id, error="interrupted")):
            outbox.enqueue(home.db, peer, [item])
    return progress.rows_about(home.db, rows)


def _unfinished(home: Home, rows: list[int]) -> set[int]:
    return {n for (n,) in home.db.run("SELECT n FROM calls")}.intersection(rows)


def _listing(db: Database, peer: int, task: bytes) -> Result:
    """A friend's grants, without `friend`: what we call them is our own business."""
    listing = msgspec.json.encode(
        [
            wire.Listed(g.agent, g.action, g.description, g.schema, g.result_schema)
            for g in grants.given(db, peer)
            if g.agent != grants.EVENTS
        ]
    )
    if len(listing) > limits.TEXT_BYTES:
        return Result(task, error="bad_result")
    return Result(task, listing.decode())


def _on_cancel(home: Home, peer: int, arrivals: Arrivals) -> None:
    db = home.db
    for _, _, cancel in well_formed(db, arrivals, Cancel):
        n = messages.find(db, peer, cancel.task, is_outgoing=False)
        db.run("DELETE FROM calls WHERE n = ?", n)


def _on_removal(home: Home, peer: int) -> None:
    home.db.run("DELETE FROM calls WHERE peer = ?", peer)
