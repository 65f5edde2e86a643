"""One bus joined to one open node: its asks and events go out, and friends' come in."""

import asyncio
import logging
from collections.abc import AsyncIterator, Iterable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial
from typing import Any

from recado import limits
from recado.bus.agent import Agent
from recado.bus.bus import ORCHESTRATOR, MessageBus
from recado.bus.link import BusLink
from recado.bus.message import BROADCAST_TO, Message
from recado.calls import grants, task_queue, wire
from recado.calls.client import CallClient
from recado.calls.executor import TaskExecutor
from recado.contacts import resolve
from recado.errors import RecadoError, StorageError, whereabouts
from recado.policy.roles import Role
from recado.protocol.wire import decode
from recado.store import messages, outbox
from recado.store.failing_loops import supervised
from recado.store.home import Home
from recado.store.peers import Friendship, Person
from recado.store.process_locks import ProcessLock
from recado.util.tasks import background

log = logging.getLogger(__name__)

Names = str | Iterable[str]


class BusBridge:
    def __init__(
        self, home: Home, role: Role, client: CallClient, link: BusLink, lock: str
    ) -> None:
        self._home = home
        self._db = home.db
        self._role = role
        self._client = client
        self._link = link
        self._lock = lock
        self._shared: set[str] = set()
        self.repeatable: set[tuple[str, str]] = set()  # exposed agents and their actions
        self._events = messages.MessageCursor(home.db, wire.EVENT)
        self._events_running: dict[int, asyncio.Semaphore] = {}  # for each friend
        self._passing: set[asyncio.Task[None]] = set()

    def expose(self, agent: str | Agent, to: Names, actions: Names | None) -> None:
        """Grant friends the chosen actions of an agent, or all of them."""
        id = agent if isinstance(agent, str) else agent.id
        chosen = self._link.actions_of(id, None if actions is None else each(actions))
        offers = [grants.offer(wire.check_name(name), action) for name, action in chosen.items()]
        self.repeatable -= {(id, name) for name in chosen}
        self.repeatable |= {(id, name) for name, action in chosen.items() if action.is_repeatable}
        grants.give(self._home, self._lock, wire.check_name(id), offers, each(to))

    def share_event(self, event: str, to: Names) -> None:
        offer: grants.Offer = wire.check_name(event), "", {}
        grants.give(self._home, self._lock, grants.EVENTS, [offer], each(to))
        self._shared.add(event)

    # These four are what the bus calls.

    async def ask(self, task: Message, timeout: float | None) -> Any:
        return (await self._client.ask(task, timeout)).value

    async def share(self, event: Message) -> None:
        if event.action in self._shared and grants.audience(self._db, self._lock, event.action):
            await self._client.batcher.submit(
                partial(self._copies, wire.SharedEvent(*wire.pack(event)))
            )

    def forget(self, agent: str) -> None:
        grants.withdraw(self._home, self._lock, agent)

    def require_friend(self, name: str) -> None:
        resolve.person(self._db, name)

    def name_of(self, friend: Person) -> str:
        """A friend's name on our bus. One who is called `orchestrator` must not pass for ours."""
        is_taken = friend.name == ORCHESTRATOR or friend.name in self._link.bus.agents
        return friend.quote if is_taken else friend.name

    async def pass_events(self) -> None:
        """Start listeners in the order of their events. A slow one holds up only that friend's."""
        while True:
            for event in await self._home.changes.until(self._events.take, on=messages.TOPICS):
                task = asyncio.create_task(self._pass_in_turn(event.peer, event.n))
                self._passing.add(task)
                task.add_done_callback(self._passing.remove)
            await asyncio.sleep(0)

    async def stop_passing(self) -> None:
        for task in self._passing:
            task.cancel()
        await asyncio.gather(*self._passing, return_exceptions=True)

    def stop_sharing(self) -> None:
        if self._shared:
            with suppress(StorageError):
                self.forget(grants.EVENTS)

    def _copies(self, event: wire.SharedEvent) -> outbox.Addressed:
        audience = grants.audience(self._db, self._lock, event.action)
        return [(peer, outbox.compose(wire.EVENT, event)) for peer in audience]

    async def _pass_in_turn(self, peer: int, n: int) -> None:
        async with self._events_running.setdefault(peer, asyncio.Semaphore(limits.EVENTS_RUNNING)):
            try:
                await self._pass(Person.get(self._db, peer), n)
            except Exception as error:
                log.warning("A friend's event was dropped: %s", whereabouts(error))

    async def _pass(self, friend: Person, n: int) -> None:
        def is_sender(typed: str) -> bool:
            with suppress(RecadoError):
                return resolve.person(self._db, typed).id == friend.id
            return False

        if friend.state != Friendship.REMOVED and self._role.may_hear(friend.id):
            # Loaded only now, so that events which wait their turn take no memory.
            sent = decode(messages.load(self._db, n).body, wire.SharedEvent, "bad_message")
            event = wire.unpack(
                "event", self.name_of(friend), friend.fingerprint, BROADCAST_TO, sent
            )
            await self._link.pass_event(event, is_sender)


@asynccontextmanager
async def joined(
    home: Home, role: Role, client: CallClient, bus: MessageBus
) -> AsyncIterator[BusBridge]:
    """Join a bus to a home, and serve friends' tasks on it, for the length of the block."""
    link = BusLink(bus)
    async with AsyncExitStack() as stack:
        stack.callback(_answer_interrupted, home)  # last of all, once our lock is gone
        lock = ProcessLock(home.path)
        stack.callback(lock.close)
        bridge = BusBridge(home, role, client, link, lock.id)
        link.attach(bridge)
        for name in link.friends_listened_to():
            try:
                bridge.require_friend(name)
            except RecadoError as error:  # they may yet become one
                log.warning("A listener hears nothing for now. %s", error)
        stack.callback(bridge.stop_sharing)
        stack.callback(link.detach)
        stack.push_async_callback(link.finish_emitting, limits.CLOSE_TIMEOUT)
        executor = TaskExecutor(
            home, client.batcher, bus, lock.id, bridge.name_of, bridge.repeatable
        )
        stack.push_async_callback(executor.close)
        stack.push_async_callback(bridge.stop_passing)
        loops = background(
            supervised(home.path, "actions", executor.run),
            supervised(home.path, "events", bridge.pass_events),
        )
        await stack.enter_async_context(loops)
        yield bridge


def each(names: Names) -> list[str]:
    """One name or several, as a list."""
    return [names] if isinstance(names, str) else list(names)


def _answer_interrupted(home: Home) -> None:
    with suppress(StorageError):  # then the next process does
        task_queue.sweep(home)
