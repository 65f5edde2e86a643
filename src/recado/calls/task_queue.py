"""Friends' tasks, from their arrival to their one answer. Every process of a home tends it."""

import time
from typing import NamedTuple

import msgspec

from recado import limits
from recado.calls import grants, wire
from recado.calls.wire import Cancel, Result, SharedEvent, Task
from recado.contacts import resolve
from recado.protocol.batch import Item
from recado.store import key_values, messages, outbox
from recado.store.arrivals import Arrivals, refuse, well_formed
from recado.store.home import Home
from recado.store.peers import Person
from recado.store.process_locks import is_held
from recado.store.registry import Kind, Registry
from recado.store.withheld import Withheld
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


def register(registry: Registry) -> None:
    registry.add_kinds(
        Kind(wire.TASK, _on_task, wire.summarize_task),
        Kind(wire.CANCEL, _on_cancel),
        # These two are only checked here. Whichever process waits for one then finds it.
        Kind(wire.RESULT, _on_result, wire.summarize_result),
        Kind(wire.EVENT, lambda home, _, new: well_formed(home.db, new, SharedEvent)),
    )
    registry.on_erasing.append(_on_erasing)
    registry.still_needed.append(_unfinished)
    registry.on_release[wire.TASK] = _on_release
    registry.on_removal += [grants.on_removal, _on_removal]


def find(db: Database, n: int) -> QueuedTask | None:
    row = db.row("SELECT n, peer, agent, action, deadline, runner FROM calls WHERE n = ?", n)
    return QueuedTask(*row) if row else None


def claimable(db: Database, runner: str) -> list[tuple[int, int]]:
    """The row and the friend of each waiting task that this process has exposed, oldest first."""
    return db.run(
        """SELECT n, peer FROM calls CROSS JOIN grants USING (peer, agent, action)
           WHERE runner IS NULL AND deadline > ? AND server = ? ORDER BY n""",
        *(time.time(), runner),
    )


def claim(db: Database, n: int, runner: str) -> None:
    db.run("UPDATE calls SET runner = ? WHERE n = ?", runner, n)


def claimed_by(db: Database, runner: str) -> set[int]:
    return {n for (n,) in db.run("SELECT n FROM calls WHERE runner = ?", runner)}


def finish(db: Database, n: int, result: Result) -> outbox.Addressed:
    """End a task, and give its result to queue: none if it was cancelled or answered meanwhile."""
    item = outbox.compose(wire.RESULT, result)
    return [(peer, item) for (peer,) in db.run("DELETE FROM calls WHERE n = ? RETURNING peer", n)]


async def run_sweeps(home: Home) -> None:
    """Sweep at each tick, for as long as the end of a process could matter."""
    while True:
        sweep(home)
        if not (home.db.run("SELECT 1 FROM calls LIMIT 1") or grants.served_twice(home.db)):
            await home.changes.wait(on=TOPICS)
        await tick(limits.TICK)


def sweep(home: Home) -> None:
    """Answer the tasks that will never be run, or whose process has ended."""
    grants.drop_superseded(home)
    if _hopeless(home):
        with home.write():
            for n, result in _hopeless(home):
                for peer, item in finish(home.db, n, result):
                    outbox.enqueue(home.db, peer, [item])


def _hopeless(home: Home) -> list[tuple[int, Result]]:
    rows = home.db.run("SELECT n, peer, agent, action, deadline, runner FROM calls")
    tasks = [QueuedTask(*row) for row in rows]
    runners = {task.runner for task in tasks if task.runner}
    ended = {runner for runner in runners if not is_held(home.path, runner)}
    found = []
    for task in tasks:
        id, sent_at = messages.id_and_time(home.db, task.n)
        if task.runner is None:
            error = _objection(home.db, task, sent_at)
        else:
            error = "interrupted" if task.runner in ended else None
        if error:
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


def _on_result(home: Home, peer: int, arrivals: Arrivals) -> None:
    """Keep only the first answer to each task of ours."""
    for n, _, result in well_formed(home.db, arrivals, Result):
        if not outbox.mark_answered(home.db, peer, result.task, wire.TASK):
            refuse(home.db, [n])


def _on_erasing(home: Home, rows: list[int]) -> list[int]:
    """Answer the tasks among these that have not ended. That also stops one that runs."""
    for n in _unfinished(home, rows):
        id, _ = messages.id_and_time(home.db, n)
        for peer, item in finish(home.db, n, Result(id, error="interrupted")):
            outbox.enqueue(home.db, peer, [item])
    return []


def _unfinished(home: Home, rows: list[int]) -> set[int]:
    return {n for (n,) in home.db.run("SELECT n FROM calls")}.intersection(rows)


def _listing(db: Database, peer: int, task: bytes) -> Result:
    """A friend's grants, without `friend`: what we call them is our own business."""
    listing = msgspec.json.encode(
        [
            {"agent": g.agent, "action": g.action, "description": g.description, "schema": g.schema}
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


def _on_release(home: Home, task: Withheld) -> None:
    """Its time counts from now. Nobody waits for its result, which goes to the history."""
    friend = resolve.require_friend(Person.get(home.db, task.conversation))
    item = Item(task.id, task.kind, int(time.time() * 1000), task.body)
    outbox.enqueue(home.db, friend.id, [item], task.project)
