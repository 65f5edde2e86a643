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
    Payload,
    assert_valid_message,
    create_message,
)
from recado.bus.timeout import check_may_start, gave_up, with_timeout
from recado.errors import RecadoError, listed, quoted, whereabouts

log = logging.getLogger(__name__)

ORCHESTRATOR = "orchestrator"
_TURN = 128  # asks that never suspend let the event loop run after so many
_HOOKS = "before_handle", "after_handle", "on_error"


class Member(Protocol):
    id: str

    async def handle(self, message: Message) -> Any: ...


class Gateway(Protocol):
    """An open node, as its bus sees it."""

    async def ask(self, task: Message, timeout: float | None) -> Any: ...

    async def share(self, event: Message) -> None: ...

    def forget(self, agent: str) -> None: ...


class MessageBus:
    def __init__(self, middleware: Iterable[object] = ()) -> None:
        self._agents: dict[str, Member] = {}
        self._hooks: dict[str, list[Handler]] = {name: [] for name in _HOOKS}
        self._listeners = events.Listeners()
        self._emitting: set[asyncio.Task[Any]] = set()
        self._gateway: Gateway | None = None
        self._sent = 0
        for each in middleware:
            self.use(each)

    @property
    def agents(self) -> Mapping[str, Member]:
        return MappingProxyType(self._agents)

    def register(self, agent: Member) -> None:
        """An `Agent` does this as it is made."""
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
        """Friends lose their grants of it too."""
        del self._agents[self._agent(id).id]
        if self._gateway:
            self._gateway.forget(id)

    def use(self, middleware: object) -> None:
        """An object, or a dict, with any of `before_handle`, `after_handle` and `on_error`."""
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
        payload: Payload | None = None,
        *,
        timeout: float | None = None,
        signal: asyncio.Event | None = None,
        meta: Mapping[str, Any] | None = None,
    ) -> Any:
        """What the action returns. `to` is an agent's id, or `friend/id`."""
        task = create_message("task", ORCHESTRATOR, to, action, payload, context.traced(meta))
        return await self.send(task, timeout=timeout, signal=signal)

    def on(self, event: str, listener: Handler, *, friend: str | None = None) -> Callable[[], None]:
        """Gives a function that unsubscribes. With `friend`, or "*", it hears shared events."""
        return self._listeners.add(events.Listener(event, Action(event, listener), False, friend))

    def once(
        self, event: str, listener: Handler, *, friend: str | None = None
    ) -> Callable[[], None]:
        return self._listeners.add(events.Listener(event, Action(event, listener), True, friend))

    def emit(self, event: str, payload: Payload | None = None) -> Awaitable[None]:
        """It is on its way at once. Await it to know that every listener has finished."""
        return self._emit(ORCHESTRATOR, event, payload)

    async def send(
        self, message: Message, *, timeout: float | None = None, signal: asyncio.Event | None = None
    ) -> Any:
        """Deliver any message. For a task, gives what the action returns."""
        if not isinstance(message, Message):
            message = Message.from_json(message)
        assert_valid_message(message)
        self._sent += 1
        if self._sent % _TURN == 0 and message.type == "task":
            await asyncio.sleep(0)
        check_may_start(timeout, signal)
        work = self._handle(message, self._deliver, timeout)
        if timeout is None and signal is None:
            return await work
        return await with_timeout(work, timeout, signal)

    def _emit(self, sender: str, event: str, payload: Payload | None) -> Awaitable[None]:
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
        if self._emitting:
            await asyncio.wait(self._emitting, timeout=patience)

    async def _hear(self, event: Message, is_sender: Callable[[str], bool]) -> None:
        """A friend's event reaches only the listeners that asked for that friend's."""

        def hears(friend: str | None) -> bool:
            return friend is not None and (friend == BROADCAST_TO or is_sender(friend))

        await self._handle(event, lambda *_: events.run_all(self._listeners.calls(event, hears)))

    async def _handle(
        self, message: Message, deliver: Handler, timeout: float | None = None
    ) -> Any:
        try:
            if self._hooks["before_handle"]:
                await self._admit(message, timeout)
            token = context.handling.set(current := context.Handling(message))
            try:
                result = await deliver(message, timeout)
            finally:
                context.handling.reset(token)
        except BaseException as error:
            if not isinstance(error, GeneratorExit):
                await self._tell("on_error", message, error)
            raise
        if current.response is not None:
            result = current.response
        if self._hooks["after_handle"]:
            await self._tell("after_handle", message, result)
        return result

    async def _admit(self, message: Message, timeout: float | None) -> None:
        started = time.monotonic()
        for hook in self._hooks["before_handle"]:
            if inspect.isawaitable(outcome := hook(message)):
                await outcome
        if timeout is not None and time.monotonic() - started >= timeout:
            raise gave_up(timeout, None)  # a hook that blocks keeps the timer from firing

    async def _tell(self, name: str, message: Message, outcome: object) -> None:
        for hook in self._hooks[name]:
            try:
                if inspect.isawaitable(told := hook(message, outcome)):
                    await told
            except Exception as error:
                log.warning("A middleware's %s failed with %s", name, whereabouts(error))

    def _deliver(self, message: Message, timeout: float | None) -> Awaitable[Any]:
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
        try:
            if self._gateway:
                await self._gateway.share(event)
        finally:
            await self._tell_listeners(event)

    async def _tell_listeners(self, event: Message) -> None:
        others = [agent for id, agent in self._agents.items() if id != event.sender]
        calls = self._listeners.calls(event, lambda friend: friend is None)
        await events.run_all([*calls, *(agent.handle(event) for agent in others)])

    async def _pass_response(self, response: Message) -> None:
        if asker := self._agents.get(response.to):
            await asker.handle(response)

    def _agent(self, id: str) -> Member:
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
    """A bus whose own `ask` and `emit` speak as `orchestrator`."""
    return MessageBus(middleware)
