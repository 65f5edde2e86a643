"""Running friends' tasks on our bus. A task is claimed on the disk before it starts."""

import asyncio
import contextvars
import logging
import re
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from recado import limits
from recado.bus import context, json_value
from recado.bus.bus import MessageBus
from recado.bus.errors import ActionError, BadPayload, BusTimeoutError
from recado.bus.message import Message
from recado.calls import wire as bodies
from recado.calls.task_queue import TaskQueue
from recado.calls.wire import Result, Task
from recado.errors import Malformed, RecadoError, StorageError, whereabouts
from recado.messages import damage
from recado.protocol import wire
from recado.store.home import Home
from recado.store.peers import Peer

log = logging.getLogger(__name__)

_LAST_WORDS = 1  # seconds that a closing node gives its cancelled actions


class _Running(NamedTuple):
    peer: int
    work: asyncio.Task[None]


class Server:
    def __init__(
        self, home: Home, desk: TaskQueue, bus: MessageBus, id: str, name_of: Callable[[Peer], str]
    ) -> None:
        self._home = home
        self._db = home.db
        self._desk = desk
        self._bus = bus
        self._id = id
        self._name_of = name_of
        self._running: dict[int, _Running] = {}
        self._is_open = True
        self._context = contextvars.copy_context()  # not that of whichever commit claims a task
        self._context.run(context.handling.set, None)
        self._context.run(context.serving_loop.set, asyncio.get_running_loop())

    async def serve(self) -> None:
        """Start and stop tasks, until cancelled. Those that run go on if this fails."""
        self._desk.sweep()  # before anything that waited for us is started
        with self._home.riding(self._claim):
            while True:
                self._stop_the_unwanted()
                if self._next():
                    with self._home.write():
                        pass  # `_claim` rides on it
                await self._home.changed(limits.HOUR)

    def _stop_the_unwanted(self) -> None:
        if self._running:
            wanted = {n for (n,) in self._db.run("SELECT n FROM calls WHERE runner = ?", self._id)}
            for n in self._running.keys() - wanted:
                if not (work := self._running[n].work).cancelling():
                    work.cancel()

    def _claim(self) -> Iterator[Callable[[], None]]:
        for n, peer in self._next():
            self._db.run("UPDATE calls SET runner = ? WHERE n = ?", self._id, n)
            yield partial(self._start, n, peer)

    def _next(self) -> list[tuple[int, int]]:
        waiting = self._db.run(
            """SELECT n, peer FROM calls CROSS JOIN grants USING (peer, agent, action)
               WHERE runner IS NULL AND deadline > ? AND server = ? ORDER BY n""",
            *(self._home.now(), self._id),
        )
        load, chosen = Counter(running.peer for running in self._running.values()), []
        for n, peer in waiting:
            if load[peer] < limits.CALLS_RUNNING:
                load[peer] += 1
                chosen.append((n, peer))
        return chosen

    def _start(self, n: int, peer: int) -> None:
        def ended(_: object) -> None:
            del self._running[n]
            self._home.notify()

        work = asyncio.create_task(self._run(n), context=self._context.copy())
        work.add_done_callback(ended)
        self._running[n] = _Running(peer, work)

    async def _run(self, n: int) -> None:
        row = self._db.row(
            """SELECT id, calls.peer, deadline, body, checksum
               FROM calls CROSS JOIN messages USING (n) WHERE n = ?""",
            n,
        )
        if row is None:  # cancelled since the claim
            return
        id, peer, deadline, body, checksum = row
        try:
            damage.verify(id, body, checksum)
            task = wire.decode(body, Task, "bad_message")
            result = await self._perform(id, Peer.get(self._db, peer), task, deadline)
        except (asyncio.CancelledError, StorageError):
            result = Result(id, error="interrupted")
        except (damage.Damaged, Malformed):
            result = Result(id, error="invalid_message")
        while self._is_open:
            try:
                await self._home.together(lambda: self._desk.answer(n, result))
                return
            except StorageError:
                await asyncio.sleep(1)

    async def _perform(self, id: bytes, peer: Peer, task: Task, deadline: float) -> Result:
        try:
            message = bodies.unpack("task", self._name_of(peer), peer.fingerprint, task.agent, task)
        except RecadoError:
            return Result(id, error="invalid_message")
        if task.agent not in self._bus.agents:
            return Result(id, error="unknown_agent")
        try:
            value = await self._bus.send(message, timeout=deadline - self._home.now())
        except (asyncio.CancelledError, KeyboardInterrupt, GeneratorExit):
            raise
        except BaseException as error:
            if isinstance(error, BusTimeoutError) and deadline - self._home.now() < 0.01:
                return Result(id, error="expired")
            return _failure(id, message, error)
        try:
            return Result(id, json_value.encode(value, "result").decode())
        except RecadoError as error:
            log.warning("The result of %s %s was not sent: %s", task.agent, task.action, error.code)
            return Result(id, error="bad_result")

    async def close(self) -> None:
        """What is still claimed after this is reported as interrupted, as after a crash."""
        for patience in (_LAST_WORDS, 0):  # the second time lets go of threads
            if works := [running.work for running in self._running.values()]:
                for work in works:
                    work.cancel()
                await asyncio.wait(works, timeout=patience)
            self._is_open = False


def _failure(id: bytes, task: Message, error: BaseException) -> Result:
    is_nested = isinstance(error, BadPayload) and error.task is not task  # of an agent behind it
    if isinstance(error, ActionError) and error.friend is None and not is_nested:
        reason = str(error.message)[: limits.REFUSAL_CHARS].encode(errors="replace").decode()
        return Result(id, error="refused", cause=_code(str(error.code)), reason=reason)
    log.warning("%s %s failed with %s", task.to, task.action, whereabouts(error))
    return Result(id, error="handler_failed", cause=_code(type(error).__name__))


def _code(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_]", "_", name)[:60] or "_"
