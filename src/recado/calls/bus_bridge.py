"""One bus joined to one open node."""

import asyncio
import logging
from collections.abc import AsyncIterator, Iterable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial
from typing import Any

from recado import limits
from recado.bus.agent import Agent
from recado.bus.bus import ORCHESTRATOR, MessageBus
from recado.bus.message import BROADCAST_TO, Message
from recado.calls import grants
from recado.calls import wire as bodies
from recado.calls.client import CallClient
from recado.calls.executor import Server
from recado.calls.task_queue import TaskQueue
from recado.errors import RecadoError, StorageError, quoted, whereabouts
from recado.protocol import wire
from recado.store import outbox
from recado.store.home import Home
from recado.store.messages import MessageCursor
from recado.store.peers import REMOVED, Peer
from recado.store.process_locks import ProcessLock
from recado.util.tasks import background

log = logging.getLogger(__name__)

Names = str | Iterable[str]


class BusBridge:
    def __init__(self, home: Home, caller: CallClient, bus: MessageBus, id: str) -> None:
        self._home = home
        self._bus = bus
        self._id = id
        self._shared: set[str] = set()
        self._events = MessageCursor(home.db, bodies.EVENT)
        self._turns: dict[int, asyncio.Semaphore] = {}
        self._caller = caller

    def expose(self, agent: str | Agent, to: Names, actions: Names | None) -> None:
        found = self._bus._agent(agent if isinstance(agent, str) else agent.id)
        if not isinstance(found, Agent) or not found._actions:
            raise RecadoError(
                "no_actions",
                f"The agent {quoted(found.id)} declares no actions.",
                "Give them to `Agent` or `register_agent`; only those can be granted.",
            )
        chosen = {
            n: found._action(n) for n in (found._actions if actions is None else each(actions))
        }
        offers = [(bodies.check_name(n), a.description, a.schema) for n, a in chosen.items()]
        grants.give(self._home, self._id, bodies.check_name(found.id), offers, each(to))

    def share_event(self, event: str, to: Names) -> None:
        offer: grants.Offer = bodies.check_name(event), "", {}
        grants.give(self._home, self._id, grants.EVENTS, [offer], each(to))
        self._shared.add(event)

    async def ask(self, task: Message, timeout: float | None) -> Any:
        return (await self._caller.ask(task, timeout)).value

    async def share(self, event: Message) -> None:
        if event.action in self._shared and grants.audience(self._home.db, self._id, event.action):
            await self._home.together(partial(self._post, bodies.Event(*bodies.pack(event))))

    def forget(self, agent: str) -> None:
        grants.withdraw(self._home, self._id, agent)

    def name_of(self, peer: Peer) -> str:
        """A friend who calls themselves `orchestrator` must not pass for ours."""
        is_taken = peer.name == ORCHESTRATOR or peer.name in self._bus.agents
        return peer.quote if is_taken else peer.name

    async def listen(self) -> None:
        """Listeners start in the order of their events. A slow one holds up only that friend's."""
        async with asyncio.TaskGroup() as hearing:
            while True:
                with suppress(StorageError):
                    for peer, id, _ in await self._home.until(self._events.take):
                        hearing.create_task(self._hear_in_turn(peer, id))
                await asyncio.sleep(0)

    def stop_sharing(self) -> None:
        if self._shared:
            with suppress(StorageError):
                self.forget(grants.EVENTS)

    def _post(self, event: bodies.Event) -> None:
        for peer in grants.audience(self._home.db, self._id, event.action):
            outbox.post(self._home, peer, bodies.EVENT, event)

    async def _hear_in_turn(self, peer: int, id: bytes) -> None:
        async with self._turns.setdefault(peer, asyncio.Semaphore(limits.EVENTS_RUNNING)):
            await self._hear(peer, id)

    async def _hear(self, peer_id: int, id: bytes) -> None:
        def is_sender(typed: str) -> bool:
            with suppress(RecadoError):
                return Peer.named(self._home.db, typed).id == peer_id
            return False

        try:
            peer = Peer.get(self._home.db, peer_id)
            if peer.state != REMOVED:
                sql = "SELECT body FROM messages WHERE id = ? AND peer = ? AND NOT outgoing"
                body = self._home.db.value(sql, id, peer_id)
                sent = wire.decode(body, bodies.Event, "bad_message")
                event = bodies.unpack(
                    "event", self.name_of(peer), peer.fingerprint, BROADCAST_TO, sent
                )
                await self._bus._hear(event, is_sender)
        except Exception as error:
            log.warning("A friend's event was dropped: %s", whereabouts(error))


@asynccontextmanager
async def joined(
    home: Home, desk: TaskQueue, caller: CallClient, bus: MessageBus
) -> AsyncIterator[BusBridge]:
    if bus._gateway is not None:
        raise RecadoError(
            "bus_in_use", "This bus belongs to another open node.", "Give each node its own bus."
        )
    async with AsyncExitStack() as stack:
        stack.callback(_sweep, desk)
        presence = ProcessLock(home.path)
        stack.callback(presence.close)
        bus._gateway = bridge = BusBridge(home, caller, bus, presence.id)
        stack.callback(bridge.stop_sharing)
        stack.callback(setattr, bus, "_gateway", None)
        stack.push_async_callback(bus._finish_emitting, limits.CLOSE_TIMEOUT)
        server = Server(home, desk, bus, presence.id, bridge.name_of)
        stack.push_async_callback(server.close)
        loops = home.supervise("actions", server.serve), home.supervise("events", bridge.listen)
        await stack.enter_async_context(background(*loops))
        yield bridge


def each(names: Names) -> list[str]:
    """One name is not a list of its letters."""
    return [names] if isinstance(names, str) else list(names)


def _sweep(desk: TaskQueue) -> None:
    with suppress(StorageError):
        desk.sweep()
