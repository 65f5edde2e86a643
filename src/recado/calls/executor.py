"""Running friends' tasks on our bus. A task is claimed on the disk before it starts."""

import asyncio
import contextvars
import logging
import re
import time
from collections import Counter
from collections.abc import Callable, Container, Iterator
from functools import partial
from typing import NamedTuple

from recado import limits
from recado.bus import context, json_value, progress
from recado.bus.bus import MessageBus
from recado.bus.errors import ActionError, BadPayload, BusTimeoutError
from recado.bus.message import Message
from recado.calls import task_queue
from recado.calls.progress import ProgressFeed
from recado.calls.task_queue import Claimable, QueuedTask
from recado.calls.wire import Result, Task, unpack
from recado.errors import RecadoError, StorageError, whereabouts
from recado.protocol import wire
from recado.store import messages, outbox, sync_requests
from recado.store.home import Home
from recado.store.peers import Person
from recado.util.tasks import background

log = logging.getLogger(__name__)

_GRACE = 1  # seconds that a closing node gives its cancelled actions


class _Running(NamedTuple):
    peer: int
    work: asyncio.Task[None]


class TaskExecutor:
    def __init__(
        self,
        home: Home,
        batcher: outbox.BatchedOutbox,
        bus: MessageBus,
        lock: str,
        name_of: Callable[[Person], str],
        repeatable: Container[tuple[str, str]],
    ) -> None:
        self._home = home
        self._db = home.db
        self._batcher = batcher
        self._bus = bus
        self._lock = lock
        self._name_of = name_of
        self._running: dict[int, _Running] = {}
        self._is_open = True
        self._is_closing = False
        self._held_before = time.time() * 1000
        self._repeatable = repeatable  # agents and their actions
        self._context = contextvars.copy_context()  # not that of whichever commit claims a task
        self._context.run(context.handling.set, None)
        self._context.run(progress.listener.set, None)
        self._context.run(context.serving_loop.set, asyncio.get_running_loop())

    async def run(self) -> None:
        """Start and stop tasks, until cancelled. Those that run go on if this fails."""
        task_queue.sweep(self._home)  # before anything that waited for us is started
        with self._home.before_commit(self._claim):
            async with background(self._collect_cancellations()):
                while True:
                    self._stop_the_cancelled()
                    if self._next():
                        self._home.run_commit_steps()
                    await self._home.changes.wait(on=task_queue.TOPICS)

    async def _collect_cancellations(self) -> None:
        """A task that was sent before we began waits for this: it may have been cancelled since."""
        try:
            await sync_requests.sync_now(self._home)
        finally:
            self._held_before = 0
            self._home.changes.notify(task_queue.TOPICS)

    async def close(self) -> None:
        """Cancel what runs. What is still claimed after this is left to the next sweep."""
        self._is_closing = True
        for patience in (_GRACE, 0):  # the second time lets go of threads
            if works := [running.work for running in self._running.values()]:
                for work in works:
                    work.cancel()
                await asyncio.wait(works, timeout=patience)
            self._is_open = False

    def _stop_the_cancelled(self) -> None:
        if self._running:
            for n in self._running.keys() - task_queue.claimed_by(self._db, self._lock):
                work = self._running[n].work
                if not work.cancelling():
                    work.cancel()

    def _claim(self) -> Iterator[Callable[[], None]]:
        for task in self._next():
            task_queue.claim(self._db, task, self._lock, is_repeatable=self._may_repeat(task))
            yield partial(self._start, task)

    def _may_repeat(self, task: Claimable) -> bool:
        return (task.agent, task.action) in self._repeatable

    def _next(self) -> list[Claimable]:
        """The tasks to start now, within each friend's share."""
        load, chosen = Counter(running.peer for running in self._running.values()), []
        for task in task_queue.claimable(self._db, self._lock):
            if self._held_before and messages.id_and_time(self._db, task.n)[1] < self._held_before:
                continue
            if load[task.peer] < limits.CALLS_RUNNING:
                load[task.peer] += 1
                chosen.append(task)
        return chosen

    def _start(self, task: Claimable) -> None:
        def ended(_: object) -> None:
            del self._running[task.n]
            self._home.changes.notify(task_queue.TOPICS)

        work = asyncio.create_task(self._run_and_answer(task), context=self._context.copy())
        work.add_done_callback(ended)
        self._running[task.n] = _Running(task.peer, work)

    async def _run_and_answer(self, claimed: Claimable) -> None:
        queued = task_queue.find(self._db, claimed.n)
        if queued is None:  # cancelled since the claim
            return
        id, _ = messages.id_and_time(self._db, queued.n)
        feed = ProgressFeed(self._home, self._batcher, queued.peer, id)
        result = Result(id, error="interrupted")
        try:
            if self._may_repeat(claimed) or not claimed.starts:  # its code may have changed
                result = await self._perform(id, queued, feed)
        except (asyncio.CancelledError, StorageError):
            if self._is_closing and self._may_repeat(claimed):
                return

        def answer() -> outbox.Addressed:
            last_report, ending = (
                feed.unsent(result.value),
                task_queue.finish(self._db, queued.n, result),
            )
            return ending and last_report + ending

        while self._is_open:
            try:
                await self._batcher.submit(answer)
                return
            except StorageError:
                await asyncio.sleep(1)

    async def _perform(self, id: bytes, queued: QueuedTask, feed: ProgressFeed) -> Result:
        friend = Person.get(self._db, queued.peer)
        try:
            task = wire.decode(messages.load(self._db, queued.n).body, Task, "bad_message")
            message = unpack("task", self._name_of(friend), friend.fingerprint, task.agent, task)
        except StorageError:
            raise
        except RecadoError:
            return Result(id, error="invalid_message")
        if task.agent not in self._bus.agents:
            return Result(id, error="unknown_agent")
        if not task.progress:
            return await self._ask(id, message, queued.deadline)
        progress.listener.set((message, feed.report))
        reporting = asyncio.create_task(feed.run())
        try:
            return await self._ask(id, message, queued.deadline)
        finally:
            reporting.cancel()

    async def _ask(self, id: bytes, message: Message, deadline: float) -> Result:
        try:
            value = await self._bus.send(message, timeout=deadline - time.time())
        except (asyncio.CancelledError, KeyboardInterrupt, GeneratorExit):
            raise
        except BaseException as error:
            if isinstance(error, BusTimeoutError) and deadline - time.time() < 0.01:
                return Result(id, error="expired")
            return _failure(id, message, error)
        try:
            return Result(id, json_value.encode(value, "result").decode())
        except RecadoError as error:
            log.warning(
                "The result of %s %s was not sent: %s", message.to, message.action, error.code
            )
            return Result(id, error="bad_result")


def _failure(id: bytes, task: Message, error: BaseException) -> Result:
    """An action's exception as a result. Only its own ActionError's words reach the friend."""
    is_nested = isinstance(error, BadPayload) and error.task is not task  # of an agent behind it
    if isinstance(error, ActionError) and error.friend is None and not is_nested:
        reason = str(error.message)[: limits.REFUSAL_CHARS].encode(errors="replace").decode()
        return Result(id, error="refused", cause=_code(str(error.code)), reason=reason)
    log.warning("%s %s failed with %s", task.to, task.action, whereabouts(error))
    return Result(id, error="handler_failed", cause=_code(type(error).__name__))


def _code(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_]", "_", name)[:60] or "_"
