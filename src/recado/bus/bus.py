"""The bus itself: agents by id, middleware around each message, and the way out to friends."""

import asyncio
import inspect
import logging
import time
from collections.abc import Awaitable, Callable, Iterable, Mapping
from types import MappingProxyType
from typing import Any, Protocol

from recado.bus import context, events
from recado.bus.action import Action, Handler
from recado.bus.message import (
    BROADCAST_TO,
    Message,
    assert_valid_message,
    create_message,
)
from recado.bus.timeout import check_may_start, gave_up, with_timeout
from recado.errors import RecadoError, listed, quoted, whereabouts

log = logging.getLogger(__name__)

ORCHESTRATOR = "orchestrator"
_YIELD_EVERY = 128  # asks that never suspend let the event loop run after so many
_HOOKS = "before_handle", "after_handle", "on_error"


class BusMember(Protocol):
    """What a bus needs of an agent: an id, and a way to hand it a message."""

    id: str

    async def handle(self, message: Message) -> Any:
        """Deal with a message, and return the result if it is a task."""


class NodeGateway(Protocol):
    """An open node, as its bus sees it."""

    async def ask(self, task: Message, timeout: float | None) -> Any:
        """Send a task to a friend's agent, and return its result."""

    async def share(self, event: Message) -> None:
        """Send an event to the friends whom it is shared with."""

    def forget(self, agent: str) -> None:
        """Revoke every grant of an agent that has left the bus."""

    def require_friend(self, name: str) -> None:
        """Raise unless that name means a friend."""


class MessageBus:
    """Carries tasks and events between agents in one process.

    It needs no identity, disk or network. Give it to `Node.open(bus=…)` to reach friends' agents
    too. Its own `ask` and `emit` speak as `orchestrator`. Each of `middleware` is passed to `use`.
    """

    def __init__(self, middleware: Iterable[object] = ()) -> None:
        self._agents: dict[str, BusMember] = {}
        self._hooks: dict[str, list[Handler]] = {name: [] for name in _HOOKS}
        self._listeners = events.Listeners()
        self._emitting: set[asyncio.Task[Any]] = set()
        self._gateway: NodeGateway | None = None
        self._sent = 0
        for each in middleware:
            self.use(each)

    @property
    def agents(self) -> Mapping[str, BusMember]:
        """The registered agents by id, as a read-only view."""
        return MappingProxyType(self._agents)

    def register(self, agent: BusMember) -> None:
        """Add an agent: any object with an `id` and an async `handle(message)`.

        An `Agent` registers itself as it is made. Raises `duplicate_agent` if the id is taken, and
        `bad_agent_id` if it is blank, is `"*"` or holds a `/`.
        """
        id = agent.id
        if not isinstance(id, str) or not id.strip() or id == BROADCAST_TO or "/" in id:
            raise RecadoError(
                "bad_agent_id",
                f"{quoted(str(id))} cannot be an agent's id.",
                'Choose a name: "*" is where events go, and "/" follows a friend\'s name.',
            )
        if self._agents.setdefault(id, agent) is not agent:
            raise RecadoError(
                "duplicate_agent",
                f"There is an agent {quoted(id)} already. The agents are: {listed(self._agents)}.",
                "Choose another id, or unregister that one first.",
            )

    def unregister(self, id: str) -> None:
        """Remove an agent, or raise `unknown_agent`. Friends lose their grants of it too."""
        del self._agents[self._agent(id).id]
        if self._gateway:
            self._gateway.forget(id)

    def use(self, middleware: object) -> None:
        """Add middleware: an object or a dict with any of these functions, sync or async.

        - `before_handle(message)`: if it raises, the message is refused.
        - `after_handle(message, result)`, `on_error(message, error)`: a failure is only logged.
        """
        hooks = {
            name: middleware.get(name)
            if isinstance(middleware, Mapping)
            else getattr(middleware, name, None)
            for name in _HOOKS
        }
        if not any(hooks.values()):
            raise RecadoError(
                "bad_middleware",
                f"This {type(middleware).__name__} has none of {', '.join(_HOOKS)}.",
                "Give an object with at least one of those methods.",
            )
        for name, hook in hooks.items():
            if hook:
                self._hooks[name].append(hook)

    async def ask(
        self,
        to: str,
        action: str,
        payload: Any = None,
        *,
        timeout: float | None = None,
        signal: asyncio.Event | None = None,
        meta: Mapping[str, Any] | None = None,
    ) -> Any:
        """Ask an agent to run an action. Returns what it returns, or raises what it raises.

        `to` is an agent's id, or `friend/id` for a friend's agent, whose failures come as
        `ActionError` or `RemoteError`. After `timeout` seconds, or once `signal` is set, the work
        is cancelled and this raises `BusTimeoutError`. Without `timeout`, a friend has 10 minutes
        and a local agent has no limit. `meta` is added to the task's own.
        """
        task = create_message("task", ORCHESTRATOR, to, action, payload, context.traced(meta))
        return await self.send(task, timeout=timeout, signal=signal)

    def on(self, event: str, listener: Handler, *, friend: str | None = None) -> Callable[[], None]:
        """Call `listener` for each event of that name. Returns a function that unsubscribes.

        A listener is sync or async, takes `(payload)` or `(payload, message)`, and its failure is
        only logged. With `friend`, a name or `"*"` for any, it hears the events that this friend
        shares instead of local ones. With an open node, a name that nobody has is `unknown_friend`.
        """
        return self._listen(events.Listener(event, Action(event, listener), False, friend))

    def once(
        self, event: str, listener: Handler, *, friend: str | None = None
    ) -> Callable[[], None]:
        """Call `listener` as `on` does, but only for the next such event."""
        return self._listen(events.Listener(event, Action(event, listener), True, friend))

    def emit(self, event: str, payload: Any = None) -> Awaitable[None]:
        """Send an event to its listeners, to the agents, and to friends whom it is shared with.

        It is on its way at once. Await the result to know that every local listener has finished.
        """
        return self._emit(ORCHESTRATOR, event, payload)

    async def send(
        self, message: Message, *, timeout: float | None = None, signal: asyncio.Event | None = None
    ) -> Any:
        """Check and deliver any message. For a task, returns what the action returns.

        `timeout` and `signal` are as in `ask`.
        """
        if not isinstance(message, Message):
            message = Message.from_json(message)
        assert_valid_message(message)
        self._sent += 1
        if self._sent % _YIELD_EVERY == 0 and message.type == "task":
            await asyncio.sleep(0)
        check_may_start(timeout, signal)
        work = self._handle(message, self._deliver, timeout)
        if timeout is None and signal is None:
            return await work
        return await with_timeout(work, timeout, signal)

    def _listen(self, listener: events.Listener) -> Callable[[], None]:
        if self._gateway and listener.friend is not None and listener.friend != BROADCAST_TO:
            self._gateway.require_friend(listener.friend)
        return self._listeners.add(listener)

    def _emit(self, sender: str, event: str, payload: Any) -> Awaitable[None]:
        """Start sending an event in the name of `sender`."""
        message = create_message("event", sender, BROADCAST_TO, event, payload, context.traced())
        assert_valid_message(message)
        if loop := context.serving_loop.get():  # we may be in an action's thread
            sending = asyncio.run_coroutine_threadsafe(self.send(message), loop)
            return asyncio.wrap_future(sending, loop=loop)
        task = asyncio.create_task(self.send(message))
        self._emitting.add(task)
        task.add_done_callback(self._emitting.remove)
        return task

    async def _finish_emitting(self, patience: float) -> None:
        """Wait up to `patience` seconds for the events that are on their way."""
        if self._emitting:
            await asyncio.wait(self._emitting, timeout=patience)

    async def _hear(self, event: Message, is_sender: Callable[[str], bool]) -> None:
        """Deliver a friend's event, only to the listeners that asked for that friend's."""

        def hears(friend: str | None) -> bool:
            return friend is not None and (friend == BROADCAST_TO or is_sender(friend))

        await self._handle(event, lambda *_: events.run_all(self._listeners.calls(event, hears)))

    async def _handle(
        self, message: Message, deliver: Handler, timeout: float | None = None
    ) -> Any:
        """Run `deliver` between the middleware's hooks, with the message as the current one."""
        try:
            if self._hooks["before_handle"]:
                await self._run_before_hooks(message, timeout)
            current = context.Handling(message)
            token = context.handling.set(current)
            try:
                result = await deliver(message, timeout)
            finally:
                context.handling.reset(token)
        except BaseException as error:
            if not isinstance(error, GeneratorExit):
                await self._run_hooks("on_error", message, error)
            raise
        if current.response is not None:
            result = current.response
        if self._hooks["after_handle"]:
            await self._run_hooks("after_handle", message, result)
        return result

    async def _run_before_hooks(self, message: Message, timeout: float | None) -> None:
        """Run each `before_handle`. One that raises refuses the message."""
        started = time.monotonic()
        for hook in self._hooks["before_handle"]:
            outcome = hook(message)
            if inspect.isawaitable(outcome):
                await outcome
        if timeout is not None and time.monotonic() - started >= timeout:
            raise gave_up(timeout, None)  # a hook that blocks keeps the timer from firing

    async def _run_hooks(self, name: str, message: Message, outcome: object) -> None:
        """Run each `after_handle` or `on_error`. One that raises is only logged."""
        for hook in self._hooks[name]:
            try:
                returned = hook(message, outcome)
                if inspect.isawaitable(returned):
                    await returned
            except Exception as error:
                log.warning("A middleware's %s failed with %s", name, whereabouts(error))

    def _deliver(self, message: Message, timeout: float | None) -> Awaitable[Any]:
        """Route a message: to everyone, to a local agent, or through the node to a friend."""
        if message.type == "event":
            return self._broadcast(message)
        if message.type == "response":
            return self._pass_response(message)
        if "/" not in message.to:
            return self._agent(message.to).handle(message)
        if self._gateway is None:
            raise RecadoError(
                "no_node",
                f"{quoted(message.to)} is a friend's agent, and this bus has no open node.",
                "Ask inside `async with Node.open(bus=bus)`.",
            )
        return self._gateway.ask(message, timeout)

    async def _broadcast(self, event: Message) -> None:
        """Share an event with friends, then deliver it here even if that failed."""
        try:
            if self._gateway:
                await self._gateway.share(event)
        finally:
            await self._tell_listeners(event)

    async def _tell_listeners(self, event: Message) -> None:
        """Give a local event to its listeners, and to every agent but its sender."""
        others = [agent for id, agent in self._agents.items() if id != event.sender]
        calls = self._listeners.calls(event, lambda friend: friend is None)
        await events.run_all([*calls, *(agent.handle(event) for agent in others)])

    async def _pass_response(self, response: Message) -> None:
        if asker := self._agents.get(response.to):
            await asker.handle(response)

    def _agent(self, id: str) -> BusMember:
        try:
            return self._agents[id]
        except KeyError:
            known = f"The agents are: {listed(self._agents)}." if self._agents else "It has none."
            raise RecadoError(
                "unknown_agent",
                f"This bus has no agent {quoted(str(id))}. {known}",
                "Use one of those, or register it first.",
            ) from None


def create_bus(middleware: Iterable[object] = ()) -> MessageBus:
    """Make a `MessageBus` with no agents. Each of `middleware` is passed to its `use`."""
    return MessageBus(middleware)
