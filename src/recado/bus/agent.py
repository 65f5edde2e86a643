"""Agents: an id on a bus, and the actions behind it."""

import asyncio
from collections.abc import Awaitable, Mapping
from typing import Any

from recado.bus import context
from recado.bus.action import Action, Handler
from recado.bus.bus import ORCHESTRATOR, MessageBus
from recado.bus.message import Message, Payload, create_message
from recado.errors import RecadoError, listed, quoted


class Agent:
    """An id on a bus, and the actions that others can ask it for. Making one registers it.

    Use it as a base class, or through `register_agent`, which describes `actions`.
    """

    def __init__(
        self, id: str, bus: MessageBus, actions: Mapping[str, Handler] | None = None
    ) -> None:
        self.id = id
        self.bus = bus
        self._actions = {name: Action(name, handler) for name, handler in (actions or {}).items()}
        bus.register(self)

    async def handle(self, message: Message) -> Any:
        """Run the action that a task names. Override it to see events and responses too."""
        if message.type != "task":
            return None
        return await self._action(message.action).run(message)

    async def task(
        self,
        to: str,
        action: str,
        payload: Any = None,
        *,
        timeout: float | None = None,
        signal: asyncio.Event | None = None,
        meta: Mapping[str, Any] | None = None,
    ) -> Any:
        """Ask another agent in this one's name. The arguments are those of `MessageBus.ask`."""
        task = create_message("task", self.id, to, action, payload, context.traced(meta))
        return await self.bus.send(task, timeout=timeout, signal=signal)

    async def respond(self, task: Message, payload: Payload) -> Message:
        """Answer a task with a `response` message, and return that message.

        Once the action ends, the asker gets `payload` in place of what the action returns.
        """
        meta = {"requestId": task.meta["requestId"], "traceId": context.trace_of(task)}
        response = create_message("response", self.id, task.sender, task.action, payload, meta)
        await self.bus.send(response)
        current = context.handling.get()
        if current and current.message is task:
            current.response = payload
        return response

    def emit(self, event: str, payload: Any = None) -> Awaitable[None]:
        """Send an event in this agent's name, as `MessageBus.emit` does."""
        return self.bus._emit(self.id, event, payload)

    def _action(self, name: str) -> Action:
        try:
            return self._actions[name]
        except KeyError:
            known = f"It has: {listed(self._actions)}." if self._actions else "It has none."
            raise RecadoError(
                "unknown_action",
                f"The agent {quoted(self.id)} has no action {quoted(str(name))}. {known}",
                "Use one of its actions.",
            ) from None


class Orchestrator(Agent):
    """An agent that has no actions and only asks. `ask` and `dispatch` are both `Agent.task`."""

    def __init__(self, bus: MessageBus, id: str = ORCHESTRATOR) -> None:
        super().__init__(id, bus)

    ask = dispatch = Agent.task


def register_agent(bus: MessageBus, id: str, actions: Mapping[str, Handler]) -> Agent:
    """Put an agent on the bus, with a function for each action's name, and return it.

    Each function is sync or async, and takes `(payload)` or `(payload, message)`. If its payload is
    annotated with a pydantic model, a `TypedDict`, a dataclass or a `msgspec.Struct`, that is
    checked before it runs. Friends whom it is exposed to are shown that schema, and the docstring.
    An async generator's yields are its progress, and the last is its result.
    """
    return Agent(id, bus, actions)
