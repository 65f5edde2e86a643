"""Asking a friend's agent, and waiting for its answer."""

import asyncio
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import msgspec

from recado import limits
from recado.bus.bus import ORCHESTRATOR
from recado.bus.errors import BusTimeoutError, RemoteError
from recado.bus.message import Message, assert_valid_message, create_message
from recado.bus.timeout import with_timeout
from recado.calls import wire as bodies
from recado.calls.failures import failure
from recado.calls.wire import Cancel, Result, Task
from recado.errors import RecadoError, StorageError, quoted
from recado.protocol import pasted, wire
from recado.protocol.batch import Item
from recado.results import Grant
from recado.store import outbox
from recado.store.home import Home
from recado.store.messages import MessageCursor
from recado.store.peers import REMOVED, Peer


class _Listed(msgspec.Struct):
    agent: bodies.Name
    action: bodies.Name
    description: str = ""
    schema: dict[str, Any] = {}


class Answer(NamedTuple):
    value: Any
    message_id: str


_Reply = asyncio.Future[tuple[bytes, Result]]


class CallClient:
    def __init__(self, home: Home) -> None:
        self._home = home
        self._db = home.db
        self._results = MessageCursor(home.db, bodies.RESULT)
        self._waiting: dict[int, dict[bytes, _Reply]] = {}  # by peer, then task
        self._watcher: asyncio.Task[None] | None = None

    async def ask(self, task: Message, timeout: float | None) -> Answer:
        """Whoever gives a `timeout` also enforces it, by cancelling this."""
        if timeout is None or timeout > limits.RETENTION:
            limit = limits.ASK_TIMEOUT if timeout is None else limits.RETENTION
            return await with_timeout(self.ask(task, limit), limit)
        friend, _, agent = task.to.rpartition("/")
        peer = Peer.keyed_friend(self._db, friend)
        body = Task(*bodies.pack(task), bodies.check_name(agent), timeout)
        id, result = await self._exchange(peer, body)
        if result.error:
            raise failure(result, peer.name, agent, task.action)
        try:
            return Answer(bodies.read_json(result.value, "result"), id.hex())
        except RecadoError:
            raise failure(Result(b"", error="bad_result"), peer.name, agent, task.action) from None

    async def call(self, to: str, action: str, payload: Any, timeout: float) -> Answer:
        """For a face that has no bus."""
        if "/" not in to:
            raise RecadoError(
                "bad_address",
                f"{quoted(to)} does not name both a friend and their agent.",
                "Write FRIEND/AGENT. Give no action to see what a friend grants you.",
            )
        task = create_message("task", ORCHESTRATOR, pasted.unwrapped(to), action, payload)
        assert_valid_message(task)
        return await with_timeout(self.ask(task, timeout), timeout)

    async def actions(self, friend: str, timeout: float) -> list[Grant]:
        name = Peer.keyed_friend(self._db, friend).name
        answer = await self.call(
            f"{pasted.unwrapped(friend)}/{bodies.NODE}", bodies.LIST, {}, timeout
        )
        try:
            found = msgspec.convert(answer.value, list[_Listed])
        except msgspec.ValidationError:
            raise failure(Result(b"", error="bad_result"), name, "*", bodies.LIST) from None
        return [Grant(name, *msgspec.structs.astuple(each)) for each in found]

    async def actions_at(self, to: str, timeout: float) -> list[Grant]:
        """Those of a friend, or of one agent as in `friend/agent`."""
        friend, agent = split_address(to)
        found = [each for each in await self.actions(friend, timeout) if agent in ("", each.agent)]
        if agent and not found:
            raise failure(Result(b"", error="unknown_agent"), friend, agent, "")
        return found

    def close(self) -> None:
        for peer, tasks in self._waiting.items():
            for id, answer in tasks.items():
                self._withdraw(peer, id)
                _fail(answer, BusTimeoutError("cancelled", "The node was closed.", "Keep it open."))
        self._waiting.clear()

    async def _exchange(self, peer: Peer, body: Task) -> tuple[bytes, Result]:
        item = outbox.compose(self._home, bodies.TASK, body)
        if self._watcher is None:
            self._results.skip()
            self._watcher = asyncio.create_task(self._watch())
        answer: _Reply = asyncio.get_running_loop().create_future()
        self._waiting.setdefault(peer.id, {})[item.id] = answer
        queued = self._home.together(partial(self._enqueue, peer.id, item))
        try:
            await queued
            return await answer
        except asyncio.CancelledError:
            if not queued.cancelled() and peer.id in self._waiting:
                self._withdraw(peer.id, item.id)
            raise
        finally:
            tasks = self._waiting.get(peer.id, {})
            if tasks.pop(item.id, None) and not tasks:
                del self._waiting[peer.id]

    def _enqueue(self, peer: int, item: Item) -> None:
        if not self._has_ended(peer):
            outbox.enqueue(self._db, peer, [item])

    def _withdraw(self, peer: int, task: bytes) -> None:
        """If this cannot be written, the task's deadline still ends it."""
        cancel = outbox.compose(self._home, bodies.CANCEL, Cancel(task))
        written = self._home.together(partial(self._enqueue, peer, cancel))
        written.add_done_callback(lambda done: done.exception())

    async def _watch(self) -> None:
        try:
            while self._waiting:
                with suppress(StorageError):
                    self._hand_out()
                await self._home.changed(limits.HOUR)
        finally:
            self._watcher = None

    def _hand_out(self) -> None:
        while arrived := self._results.take():
            for peer, id, body in arrived:
                result = wire.decode(body, Result, "bad_message")
                answer = self._waiting.get(peer, {}).get(result.task)
                if answer and not answer.done():
                    answer.set_result((id, result))
        for peer in filter(self._has_ended, self._waiting):
            for answer in self._waiting[peer].values():
                ended = "The friendship ended before an answer came."
                _fail(answer, RemoteError("not_a_friend", ended, "It may have been done in part."))

    def _has_ended(self, peer: int) -> bool:
        return bool(self._db.value("SELECT state = ? FROM peers WHERE id = ?", REMOVED, peer))


def split_address(to: str) -> tuple[str, str]:
    """The friend, and their agent if one is named. A friend's address may hold slashes too."""
    friend, _, agent = pasted.unwrapped(to).rpartition("/")
    return (to, "") if not friend or friend.endswith(":/") else (friend, agent)


def _fail(answer: _Reply, error: RecadoError) -> None:
    if not answer.done():
        answer.set_exception(error)
