"""The tasks that we have started, from their submission to their end.

An `ask` is none of them: it ends with whoever waits for it.
"""

import json
import time
from contextlib import suppress
from typing import NamedTuple

from recado import limits
from recado.calls import wire
from recado.calls.wire import Cancel, Progress, Result
from recado.contacts import resolve
from recado.errors import Malformed, RecadoError
from recado.policy import holds
from recado.protocol.batch import Item
from recado.protocol.wire import decode
from recado.results import TaskState
from recado.store import history, messages, outbox, peers, process_ends
from recado.store.arrivals import Arrivals, refuse, well_formed
from recado.store.home import Home
from recado.store.peers import Friendship, Person
from recado.store.process_locks import is_held
from recado.store.registry import Kind, Registry
from recado.store.withheld import Withheld
from recado.util.sqlite import Database
from recado.util.tasks import tick

TOPICS = ("tasks",)
TIMEOUT, ENDED = "timeout", "not_a_friend"  # errors that come with no answer

_IS_OPEN = "state IN ('submitted', 'working')"
_AMONG = "IN (SELECT value FROM json_each(?1))"


class TaskRow(NamedTuple):
    id: bytes
    peer: int
    project: int
    agent: str
    action: str
    started_at: float
    deadline: float
    state: TaskState
    progress: str  # JSON
    error: str | None  # if it ended with no answer
    result: int | None  # the row of its answer
    is_told: bool  # that answer has reached a waiter, or the inbox


def register(registry: Registry) -> None:
    registry.add_kinds(
        Kind(wire.RESULT, _on_result, wire.summarize_result), Kind(wire.PROGRESS, _on_progress)
    )
    registry.on_erasing.append(_on_erasing)
    registry.still_needed.append(_still_needed)
    registry.on_release[wire.TASK] = _on_release
    registry.on_removal.append(_on_removal)
    registry.background_tasks["results"] = lambda home, *_: _run(home)


def add(db: Database, peer: int, project: int, item: Item, task: wire.Task) -> None:
    now = item.sent_at / 1000
    db.run(
        """INSERT INTO tasks (id, peer, project, agent, action, started_at, deadline, state)
           VALUES (?, ?, ?, ?, ?, ?, ?, 'submitted')""",
        *(item.id, peer, project, task.agent, task.action, now, now + task.timeout),
    )


def find(db: Database, id: bytes) -> TaskRow | None:
    return next(iter(_where(db, "id = ?", id)), None)


def latest(db: Database, limit: int, projects: tuple[int, ...] | None) -> list[TaskRow]:
    """The open ones first, and then the newest."""
    ours = f"project {_AMONG} OR ?1 = 'null'"
    order = f"{_IS_OPEN} DESC, rowid DESC"
    return _where(db, f"{ours} ORDER BY {order} LIMIT ?2", json.dumps(projects), limit)


def is_any_overdue(db: Database, at: float) -> bool:
    return bool(db.run(f"SELECT 1 FROM tasks WHERE {_IS_OPEN} AND deadline <= ? LIMIT 1", at))


def fail_overdue(db: Database, at: float) -> None:
    sql = f"UPDATE tasks SET state = 'failed', error = ? WHERE {_IS_OPEN} AND deadline <= ?"
    db.run(sql, TIMEOUT, at)


def cancel(db: Database, id: bytes) -> None:
    """End it, if it is open, and tell the friend to stop."""
    sql = f"UPDATE tasks SET state = 'cancelled' WHERE id = ? AND {_IS_OPEN} RETURNING peer"
    for (peer,) in db.run(sql, id):
        if peers.state_of(db, peer) != Friendship.REMOVED:
            outbox.post(db, peer, wire.CANCEL, Cancel(id))


def begin_wait(db: Database, id: bytes, lock: str) -> int:
    return int(db.value("INSERT INTO task_waits VALUES (?, ?) RETURNING rowid", id, lock))


def end_wait(home: Home, wait: int) -> None:
    """An answer that was left to this waiter, who has not taken it, becomes mail."""
    for (id,) in home.db.run("DELETE FROM task_waits WHERE rowid = ? RETURNING task", wait):
        _tell_unless_awaited(home, id)


def note_told(db: Database, task: TaskRow) -> None:
    """Its answer has reached whoever asked, and so is no longer mail."""
    if task.result:
        db.run("UPDATE tasks SET is_told = 1 WHERE id = ?", task.id)
        holds.take_out(db, task.result, task.peer)


def _where(db: Database, condition: str, *values: object) -> list[TaskRow]:
    sql = f"SELECT {', '.join(TaskRow._fields)} FROM tasks WHERE {condition}"
    return [TaskRow(*row) for row in db.run(sql, *values)]


def _on_result(home: Home, peer: int, arrivals: Arrivals) -> None:
    """Keep only the first answer to each task or ask of ours. An asker finds theirs by itself."""
    for n, _, result in well_formed(home.db, arrivals, Result):
        if outbox.mark_answered(home.db, peer, result.task, wire.TASK):
            _settle(home, peer, n, result)
        else:
            refuse(home.db, [n])


def _settle(home: Home, peer: int, n: int, result: Result) -> None:
    """An answer that comes after we gave up on it still counts."""
    db = home.db
    for task in _where(db, "id = ? AND peer = ? AND result IS NULL", result.task, peer):
        if task.state != "cancelled":
            sql = "UPDATE tasks SET state = ?, error = NULL, result = ? WHERE id = ?"
            db.run(sql, _state_after(result), n, task.id)
            _tell_unless_awaited(home, task.id)


def _state_after(result: Result) -> TaskState:
    if result.error is None:
        return "completed" if _is_json(result.value) else "failed"
    return "interrupted" if result.error == "interrupted" else "failed"


def _tell_unless_awaited(home: Home, id: bytes) -> None:
    db = home.db
    for task in _where(db, "id = ? AND result AND NOT is_told", id):
        for (lock,) in db.run("SELECT DISTINCT lock FROM task_waits WHERE task = ?", id):
            if is_held(home.path, lock):
                return
        db.run("DELETE FROM task_waits WHERE task = ?", id)
        db.run("UPDATE tasks SET is_told = 1 WHERE id = ?", id)
        history.place(db, task.result or 0, task.project, task.id)
        holds.put_back(db, task.peer, task.result or 0)


def _on_progress(home: Home, peer: int, arrivals: Arrivals) -> None:
    db = home.db
    latest = {report.task: report.value for _, _, report in well_formed(db, arrivals, Progress)}
    theirs = f"id = ? AND peer = ? AND {_IS_OPEN}"
    sql = f"UPDATE tasks SET state = 'working', progress = ? WHERE {theirs}"
    db.run_many(sql, [(value, id, peer) for id, value in latest.items() if _is_json(value)])
    messages.empty(db, [n for n, _ in arrivals])


def _is_json(text: str) -> bool:
    with suppress(RecadoError):
        wire.read_json(text, "value")
        return True
    return False


async def _run(home: Home) -> None:
    """Make mail of each answer whose waiter is killed before they take it."""
    _take_missed_results(home)
    sql = (
        "SELECT id, lock FROM task_waits CROSS JOIN tasks ON id = task WHERE result AND NOT is_told"
    )
    while True:
        for id in {id for id, lock in home.db.run(sql) if not is_held(home.path, lock)}:
            with home.write():
                _tell_unless_awaited(home, id)
        await process_ends.wait(home, [lock for _, lock in home.db.run(sql)], TOPICS)
        await tick(limits.TICK)


def _take_missed_results(home: Home) -> None:
    """Settle what was answered while only the first release ran."""
    db = home.db
    oldest = _where(db, f"{_IS_OPEN} ORDER BY rowid LIMIT 1")
    first = oldest and messages.find(db, oldest[0].peer, oldest[0].id, is_outgoing=True)
    for n in messages.unplaced_after(db, first, wire.RESULT) if first else ():
        for message in messages.load_intact(db, [n]):
            with suppress(Malformed):
                if find(db, (result := decode(message.body, Result, "bad_message")).task):
                    with home.write():
                        _settle(home, message.peer, n, result)


def _among(db: Database, rows: list[int]) -> list[tuple[TaskRow, set[int]]]:
    """The tasks that these messages begin or end, each with all its rows."""
    ours = filter(None, (find(db, id) for id in messages.ids_of_ours(db, rows, wire.TASK)))
    found = {*ours, *_where(db, f"result {_AMONG}", json.dumps(rows))}
    begun = (messages.find(db, task.peer, task.id, is_outgoing=True) for task in found)
    return [
        (task, {n for n in (first, task.result) if n})
        for task, first in zip(found, begun, strict=True)
    ]


def _on_erasing(home: Home, rows: list[int]) -> list[int]:
    """A task goes whole, and an open one is cancelled."""
    db, more = home.db, list[int]()
    for task, its_rows in _among(db, rows):
        cancel(db, task.id)
        db.run("DELETE FROM tasks WHERE id = ?", task.id)
        more += its_rows
    return more


def _still_needed(home: Home, rows: list[int]) -> list[int]:
    """Those of a task that is open, or whose answer is not old yet."""
    old, needed = set(rows), list[int]()
    for task, its_rows in _among(home.db, rows):
        is_open = task.state in ("submitted", "working") and task.deadline > time.time()
        needed += its_rows if is_open or not its_rows <= old else ()
    return needed


def _on_removal(home: Home, peer: int) -> None:
    sql = f"UPDATE tasks SET state = 'failed', error = ? WHERE peer = ? AND {_IS_OPEN}"
    home.db.run(sql, ENDED, peer)


def _on_release(home: Home, kept: Withheld) -> None:
    """Its time counts from now. Whoever asked no longer waits, so it becomes a task."""
    friend = resolve.require_friend(Person.get(home.db, kept.conversation))
    item = Item(kept.id, kept.kind, int(time.time() * 1000), kept.body)
    add(home.db, friend.id, kept.project, item, decode(kept.body, wire.Task, "bad_message"))
    outbox.enqueue(home.db, friend.id, [item], kept.project)
