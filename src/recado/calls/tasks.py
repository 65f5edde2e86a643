"""`node.tasks`: starting tasks that outlive their caller, and coming back for them."""

import asyncio
import math
import time
from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from contextlib import aclosing, contextmanager, suppress
from typing import Any

from recado import limits
from recado.bus.errors import ActionError
from recado.bus.timeout import gave_up
from recado.calls import our_tasks, wire
from recado.calls.client import CallClient
from recado.calls.failures import ended_before_answer, failure
from recado.calls.our_tasks import TaskRow
from recado.errors import RecadoError, StorageError
from recado.policy import outgoing
from recado.policy.roles import Role
from recado.protocol import pasted
from recado.protocol.wire import decode
from recado.results import Task, TaskError, moment
from recado.store import conversations, messages, sync_requests, withheld
from recado.store.home import Home
from recado.store.process_locks import ProcessLock
from recado.util.sqlite import Database

_RETRY = 2  # seconds


class Tasks:
    """`node.tasks`: work for friends' agents that goes on whether or not anyone waits for it.

    The result of a task that nobody waits for is mail, for the project that started it.
    """

    def __init__(self, home: Home, role: Role, client: CallClient) -> None:
        self._home = home
        self._db = home.db
        self._role = role
        self._client = client
        self._lock: ProcessLock | None = None
        self._waits: set[int] = set()

    async def start(
        self, to: str, action: str, payload: Any = None, *, timeout: float = limits.TASK_TIMEOUT
    ) -> Task:
        """Give `friend/agent` a task, and return once it is on our disk.

        `payload` is a dict or a pydantic model. After `timeout` seconds the friend stops it.
        """
        id = await self._client.start(to, action, payload, timeout)
        return self._present(self._own(id.hex()))

    async def get(self, id: str) -> Task:
        """Give a task as it stands."""
        await self._end_overdue()
        return self._present(self._row(id))

    async def wait(self, id: str, *, timeout: float | None = None) -> Task:
        """Give a task once it has ended, or as it stands after `timeout`. That cancels nothing."""
        async with aclosing(self._changes(id, timeout)) as changes:
            async for latest in changes:
                task = latest
        return task

    def watch(self, id: str) -> AsyncIterator[Task]:
        """Yield a task as it stands, and again at each change, until it has ended."""
        return self._changes(id, None)

    async def cancel(self, id: str) -> Task:
        """Tell the friend to stop. It may have been done in part. One that has ended stays so."""
        with self._home.write():
            our_tasks.cancel(self._db, self._own(id).id)
        return self._present(self._own(id))

    async def all(self, *, limit: int = 100) -> list[Task]:
        """List the open tasks and then the others, each newest first."""
        await self._end_overdue()
        rows = our_tasks.latest(self._db, max(limit, 0), self._role.selection().inboxes)
        return [self._present(row) for row in rows if self._is_readable(row)]

    def _close(self) -> None:
        for wait in list(self._waits):
            self._end_wait(wait)
        if self._lock:
            self._lock.close()

    async def _changes(self, id: str, timeout: float | None) -> AsyncGenerator[Task, None]:
        ends_at, row = time.monotonic() + (math.inf if timeout is None else timeout), self._row(id)
        with self._waiting(row):
            seen = None
            while True:
                await self._end_overdue()
                if (row := self._row(id)) != seen:
                    seen, task = row, self._present(row)
                    if not task.is_open:
                        with self._home.write_unsynced():
                            our_tasks.note_told(self._db, row)
                    yield task
                    if not task.is_open:
                        return
                elif (left := ends_at - time.monotonic()) > 0:
                    to_deadline = row.deadline + limits.RESULT_GRACE - time.time()
                    if to_deadline > 0:
                        await self._home.changes.wait(min(left, to_deadline), our_tasks.TOPICS)
                    else:  # our relay is away, and each try at it is a change
                        await asyncio.sleep(min(left, _RETRY))
                else:
                    return

    @contextmanager
    def _waiting(self, row: TaskRow) -> Iterator[None]:
        """Keep the task's answer out of the inbox, for as long as we would take it."""
        self._lock = self._lock or ProcessLock(self._home.path)
        with self._home.write_unsynced():
            self._waits.add(wait := our_tasks.begin_wait(self._db, row.id, self._lock.id))
        try:
            yield
        finally:
            self._end_wait(wait)

    def _end_wait(self, wait: int) -> None:
        if wait in self._waits:
            self._waits.remove(wait)
            with suppress(StorageError), self._home.write_unsynced():
                our_tasks.end_wait(self._home, wait)

    async def _end_overdue(self) -> None:
        """Give up on tasks past their deadline, once we know that no answer waits at the relay."""
        if our_tasks.is_any_overdue(self._db, at := time.time() - limits.RESULT_GRACE):
            if await sync_requests.sync_now(self._home):
                return
            with self._home.write():
                our_tasks.fail_overdue(self._db, at)

    def _row(self, id: str) -> TaskRow:
        if not self._is_readable(row := self._own(id)):
            self._role.check_hear(row.peer)
        return row

    def _is_readable(self, row: TaskRow) -> bool:
        """Whether we may hear its friend, or the owner has released its result."""
        role = self._role
        is_released = bool(row.result and row.is_told and role.may_read([row.result]))
        return role.may_hear(row.peer) or (is_released and row.peer not in role.barred())

    def _own(self, id: str) -> TaskRow:
        digits = pasted.hex_id(id)
        key = bytes.fromhex(digits) if len(digits) == 32 else b""
        if row := our_tasks.find(self._db, key):
            inboxes = self._role.selection().inboxes
            if self._role.is_owner or inboxes is None or row.project in inboxes:
                return row
            raise RecadoError("other_project", "Another project started it.", "Leave it to that.")
        if (kept := withheld.find(self._db, key)) and kept.project == self._role.project:
            raise outgoing.withheld_error(self._home, kept)
        raise RecadoError(
            "unknown_task", f"There is no task {pasted.shown(id)}.", "See `recado task list`."
        )

    def _present(self, row: TaskRow) -> Task:
        friend = conversations.speaker(self._db, row.peer).name
        value, error = outcome(self._db, row) if self._is_readable(row) else (None, None)
        progress = row.progress if self._role.may_hear(row.peer) else "null"
        return Task(
            id=row.id.hex(),
            state=row.state,
            progress=wire.read_json(progress, "progress"),
            result=value,
            error=None
            if error is None
            else TaskError(error.code, error.message, error.hint, isinstance(error, ActionError)),
            to=f"{friend}/{row.agent}",
            action=row.action,
            started_at=moment(row.started_at),
            deadline=moment(row.deadline),
        )


def outcome(db: Database, row: TaskRow) -> tuple[Any, RecadoError | None]:
    """What an ask would have given, or raised. Neither, for a task that is open or cancelled."""
    if row.result:
        answer = decode(messages.load(db, row.result).body, wire.Result, "bad_message")
        if row.state == "completed":
            return wire.read_json(answer.value, "result"), None
        answer.error = answer.error or "bad_result"
        return None, failure(
            answer, conversations.speaker(db, row.peer).name, row.agent, row.action
        )
    if row.error == our_tasks.TIMEOUT:
        return None, gave_up(round(row.deadline - row.started_at, 3), None)
    return None, ended_before_answer() if row.error else None
