"""Running friends' tasks on our bus. A task is claimed on the disk before it starts."""

import asyncio
import contextvars
import logging
import re
import time
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from recado import limits
from recado.bus import context, json_value
from recado.bus.bus import MessageBus
from recado.bus.errors import ActionError, BadPayload, BusTimeoutError
from recado.bus.message import Message
from recado.calls import task_queue
from recado.calls.task_queue import QueuedTask
from recado.calls.wire import Result, Task, unpack
from recado.errors import RecadoError, StorageError, whereabouts
from recado.protocol import wire
from recado.store import messages, outbox
from recado.store.home import Home
from recado.store.peers import Person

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
    ) -> None:
        self._home = home
        self._db = home.db
        self._batcher = batcher
        self._bus = bus
        self._lock = lock
        self._name_of = name_of
        self._running: dict[int, _Running] = {}
        self._is_open = True
        self._context = contextvars.copy_context()  # not that of whichever commit claims a task
        self._context.run(context.handling.set, None)
        self._context.run(context.serving_loop.set, asyncio.get_running_loop())

    async def run(self) -> None:
        """Start and stop tasks, until cancelled. Those that run go on if this fails."""
        task_queue.sweep(self._home)  # before anything that waited for us is started
        with self._home.before_commit(self._claim):
            while True:
                self._stop_the_cancelled()
                if self._next():
                    self._home.run_commit_steps()
                await self._home.changes.wait(on=task_queue.TOPICS)

    async def close(self) -> None:
        """Cancel what runs. What is still claimed after this is reported as interrupted."""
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
        for n, peer in self._next():
            task_queue.claim(self._db, n, self._lock)
            yield partial(self._start, n, peer)

    def _next(self) -> list[tuple[int, int]]:
        """The tasks to start now, within each friend's share."""
        load, chosen = Counter(running.peer for running in self._running.values()), []
        for n, peer in task_queue.claimable(self._db, self._lock):
            if load[peer] < limits.CALLS_RUNNING:
                load[peer] += 1
                chosen.append((n, peer))
        return chosen

    def _start(self, n: int, peer: int) -> None:
        def ended(_: object) -> None:
            del self._running[n]
            self._home.changes.notify(task_queue.TOPICS)

        work = asyncio.create_task(self._run_and_answer(n), context=self._context.copy())
        work.add_done_callback(ended)
        self._running[n] = _Running(peer, work)

    async def _run_and_answer(self, n: int) -> None:
        queued = task_queue.find(self._db, n)
        if queued is None:  # cancelled since the claim
            return
        id, _ = messages.id_and_time(self._db, n)
        try:
            result = await self._perform(id, queued)
        except (asyncio.CancelledError, StorageError):
            result = Result(id, error="interrupted")
        while self._is_open:
            try:
                await self._batcher.submit(partial(task_queue.finish, self._db, n, result))
                return
            except StorageError:
                await asyncio.sleep(1)

    async def _perform(self, id: bytes, queued: QueuedTask) -> Result:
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
        try:
            value = await self._bus.send(message, timeout=queued.deadline - time.time())
        except (asyncio.CancelledError, KeyboardInterrupt, GeneratorExit):
            raise
        except BaseException as error:
            if isinstance(error, BusTimeoutError) and queued.deadline - time.time() < 0.01:
                return Result(id, error="expired")
            return _failure(id, message, error)
        try:
            return Result(id, json_value.encode(value, "result").decode())
        except RecadoError as error:
            log.warning("The result of %s %s was not sent: %s", task.agent, task.action, error.code)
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
