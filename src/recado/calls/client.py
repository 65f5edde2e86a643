"""Asking a friend's agent, and waiting for its answer."""

import asyncio
from functools import partial
from typing import Any, NamedTuple

import msgspec

from recado import limits
from recado.bus.bus import ORCHESTRATOR
from recado.bus.errors import BusTimeoutError
from recado.bus.message import Message, assert_valid_message, create_message
from recado.bus.timeout import check_may_start, with_timeout
from recado.calls import our_tasks, wire
from recado.calls.failures import ended_before_answer, failure
from recado.calls.wire import Cancel, Result, Task
from recado.contacts import resolve
from recado.errors import RecadoError, quoted
from recado.policy import outgoing
from recado.policy.roles import Role
from recado.protocol import pasted
from recado.protocol.batch import Item
from recado.protocol.wire import decode
from recado.results import Grant
from recado.scanning.scan import scan_text
from recado.store import messages, outbox, peers
from recado.store.failing_loops import supervised
from recado.store.home import Home
from recado.store.messages import MessageCursor
from recado.store.peers import Friendship, Person
from recado.store.withheld import Withheld

_BAD_RESULT = Result(b"", error="bad_result")


class CallResult(NamedTuple):
    value: Any
    n: int  # the row of its message


_Reply = asyncio.Future[tuple[int, Result]]


class CallClient:
    def __init__(self, home: Home, role: Role) -> None:
        self._home = home
        self._db = home.db
        self._role = role
        self.batcher = outbox.BatchedOutbox(home)  # for tasks, and for results and events too
        self._results = MessageCursor(home.db, wire.RESULT)
        self._waiting: dict[int, dict[bytes, _Reply]] = {}  # by friend, then task
        self._watcher: asyncio.Task[None] | None = None

    async def ask(self, task: Message, timeout: float | None) -> CallResult:
        """Send a task, and wait. Whoever gives a `timeout` also enforces it, by cancelling this."""
        if timeout is None or timeout > limits.RETENTION:
            limit = limits.ASK_TIMEOUT if timeout is None else limits.RETENTION
            return await with_timeout(self.ask(task, limit), limit)
        friend, body = self._addressed(task, timeout)
        agent = body.agent
        n, result = await self._exchange(friend.id, body)
        self._role.check_hear(friend.id)  # again: the owner may have stepped in meanwhile
        if result.error:
            raise failure(result, friend.name, agent, task.action)
        try:
            return CallResult(wire.read_json(result.value, "result"), n)
        except RecadoError:
            raise failure(_BAD_RESULT, friend.name, agent, task.action) from None

    async def call(self, to: str, action: str, payload: Any, timeout: float) -> CallResult:
        """The same for a face that has no bus."""
        return await with_timeout(self.ask(_message(to, action, payload), timeout), timeout)

    async def start(self, to: str, action: str, payload: Any, timeout: float) -> bytes:
        """Queue a task that goes on without us, and give its id."""
        check_may_start(timeout, None)
        friend, body = self._addressed(
            _message(to, action, payload), min(timeout, limits.RETENTION)
        )
        body.progress = True
        item = outbox.compose(wire.TASK, body)
        refusal: _Reply = asyncio.get_running_loop().create_future()

        def queue() -> outbox.Addressed:
            if addressed := self._checked(friend.id, item, body, refusal):
                our_tasks.add(self._db, friend.id, self._role.project, item, body)
                self._role.count_send(friend.id, messages.newest(self._db))
            elif not refusal.done():
                _fail(refusal, ended_before_answer())
            return addressed

        await self.batcher.submit(queue)
        if refusal.done():
            await refusal
        return item.id

    async def actions(self, friend: str, timeout: float) -> list[Grant]:
        """Ask a friend what they grant us."""
        name = resolve.keyed_friend(self._db, friend).name
        answer = await self.call(f"{pasted.unwrapped(friend)}/{wire.NODE}", wire.LIST, {}, timeout)
        try:
            found = msgspec.convert(answer.value, list[wire.Listed])
        except msgspec.ValidationError:
            raise failure(_BAD_RESULT, name, wire.NODE, wire.LIST) from None
        return [Grant(name, *msgspec.structs.astuple(each)) for each in found]

    async def actions_at(self, to: str, timeout: float) -> list[Grant]:
        """Those of a friend, or of one agent as in `friend/agent`."""
        friend, agent = split_address(to)
        found = [each for each in await self.actions(friend, timeout) if agent in ("", each.agent)]
        if agent and not found:
            raise failure(Result(b"", error="unknown_agent"), friend, agent, "")
        return found

    def close(self) -> None:
        """Cancel every task that is still waited for."""
        for peer, tasks in self._waiting.items():
            for id, reply in tasks.items():
                self._cancel(peer, id)
                _fail(reply, BusTimeoutError("cancelled", "The node was closed.", "Keep it open."))
        self._waiting.clear()

    def _addressed(self, task: Message, timeout: float) -> tuple[Person, Task]:
        typed, _, agent = task.to.rpartition("/")
        friend = resolve.keyed_friend(self._db, typed)
        if agent == wire.NODE:  # which is never withheld, and so takes none of the caller's meta
            task = create_message("task", task.sender, task.to, task.action, task.payload)
        return friend, Task(*wire.pack(task), wire.check_name(agent), timeout)

    async def _exchange(self, peer: int, body: Task) -> tuple[int, Result]:
        item = outbox.compose(wire.TASK, body)
        if self._watcher is None:
            self._results.skip()
            self._watcher = asyncio.create_task(supervised(self._home.path, "results", self._watch))
        reply: _Reply = asyncio.get_running_loop().create_future()
        self._waiting.setdefault(peer, {})[item.id] = reply
        queued = self.batcher.submit(partial(self._checked, peer, item, body, reply))
        try:
            await queued
            return await reply
        except asyncio.CancelledError:
            if not queued.cancelled() and peer in self._waiting:
                self._cancel(peer, item.id)
            raise
        finally:
            tasks = self._waiting.get(peer, {})
            if tasks.pop(item.id, None) and not tasks:
                del self._waiting[peer]

    def _checked(self, peer: int, item: Item, task: Task, reply: _Reply) -> outbox.Addressed:
        self._role.check_send(peer)
        self._role.check_hear(peer)
        if (task.agent, task.action, task.payload) != (wire.NODE, wire.LIST, "{}"):
            scan = scan_text("\n".join([task.payload, task.agent, task.action, task.meta]))
            if objection := self._role.objection(peer, scan):
                project = self._role.project
                kept = Withheld(
                    item.id, peer, project, item.kind, item.sent_at, objection, item.body
                )
                outgoing.keep(self._db, kept)
                _fail(reply, outgoing.withheld_error(self._home, kept))
                return []
            outgoing.log_warning(self._db, peer, scan)
        return self._unless_ended(peer, item)

    def _cancel(self, peer: int, task: bytes) -> None:
        """Tell the friend to stop. If that cannot be written, the task's deadline still ends it."""
        cancel = outbox.compose(wire.CANCEL, Cancel(task))
        written = self.batcher.submit(partial(self._unless_ended, peer, cancel))
        written.add_done_callback(lambda done: done.exception())

    def _unless_ended(self, peer: int, item: Item) -> outbox.Addressed:
        return [] if self._has_ended(peer) else [(peer, item)]

    async def _watch(self) -> None:
        """Hand out results for as long as anyone waits for one."""
        while self._waiting:
            self._hand_out()
            await self._home.changes.wait(on=(*messages.TOPICS, *peers.TOPICS))
        self._watcher = None

    def _hand_out(self) -> None:
        while arrived := self._results.take():
            for message in arrived:
                result = decode(message.body, Result, "bad_message")
                reply = self._waiting.get(message.peer, {}).get(result.task)
                if reply and not reply.done():
                    reply.set_result((message.n, result))
        for peer in filter(self._has_ended, self._waiting):
            for reply in self._waiting[peer].values():
                _fail(reply, ended_before_answer())

    def _has_ended(self, peer: int) -> bool:
        return peers.state_of(self._db, peer) == Friendship.REMOVED


def split_address(to: str) -> tuple[str, str]:
    """The friend, and their agent if one is named. A friend's address may hold slashes too."""
    friend, _, agent = pasted.unwrapped(to).rpartition("/")
    return (to, "") if not friend or friend.endswith(":/") else (friend, agent)


def _message(to: str, action: str, payload: Any) -> Message:
    if "/" not in to:
        raise RecadoError(
            "bad_address",
            f"{quoted(to)} does not name both a friend and their agent.",
            "Write FRIEND/AGENT. Give no action to see what a friend grants you.",
        )
    task = create_message("task", ORCHESTRATOR, pasted.unwrapped(to), action, payload)
    assert_valid_message(task)
    return task


def _fail(reply: _Reply, error: RecadoError) -> None:
    if not reply.done():
        reply.set_exception(error)
