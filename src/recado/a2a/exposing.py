"""A local A2A agent as an agent on a bus, which can then be granted like any other."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import msgspec

from recado.a2a import methods, plain_text, stored_answers, wire
from recado.a2a.errors import A2aError, Json
from recado.a2a.friends_view import FriendsView
from recado.a2a.local_agent import LocalAgent, parse_url
from recado.a2a.open_calls import OpenCalls
from recado.a2a.ownership import Ownership, forget_past_friends
from recado.bus.agent import register_agent
from recado.bus.bus import MessageBus
from recado.bus.errors import ActionError
from recado.bus.message import Message
from recado.calls import grants
from recado.errors import RecadoError
from recado.limits import TICK
from recado.store import channels, messages
from recado.store.failing_loops import supervised
from recado.store.home import Home
from recado.store.peers import Person
from recado.transport.http import direct_session
from recado.util.tasks import background, tick


@asynccontextmanager
async def on_a_bus(home: Home, url: str, name: str, timeout: float) -> AsyncIterator[MessageBus]:
    """Give a bus whose one agent stands for the A2A agent at `url`. Raises if that has no card."""
    async with direct_session() as http:  # which uses no proxy, and follows no redirect
        agent = LocalAgent(http, parse_url(url), timeout)
        try:
            card = await agent.card()
        except A2aError as failure:
            raise _no_agent(failure) from None
        forget_past_friends(home)
        actions, bus = _Actions(home, name, agent, card), MessageBus()
        register_agent(bus, name, actions.by_name())
        try:
            async with background(supervised(home.path, "a2a", actions.tend)):
                yield bus
        finally:
            await actions.close()


class _Actions:
    def __init__(self, home: Home, name: str, agent: LocalAgent, card: Json) -> None:
        self._home = home
        self._name = name
        self._agent = agent
        self._card = card
        self._calls: defaultdict[str, OpenCalls] = defaultdict(OpenCalls)  # by fingerprint
        self._conversing: dict[asyncio.Task[Any] | None, str] = {}  # with whom

    def by_name(self) -> dict[str, Any]:
        async def message(payload: plain_text.Text, task: Message) -> Json:
            streams = bool(self._card["capabilities"].get("streaming"))
            self._conversing[work := asyncio.current_task()] = task.meta["friend"]
            try:
                return await plain_text.converse(self._view(task), payload, streams=streams)
            finally:
                del self._conversing[work]

        message.__doc__ = plain_text.description(self._card)
        return {plain_text.ACTION: message, wire.ACTION: self._carry}

    async def tend(self) -> None:
        """End the calls of whoever has lost their grant, and free the answers that have arrived."""
        home, db = self._home, self._home.db
        start, freed_upto = messages.newest(db), dict[int, int]()
        while True:
            for fingerprint in {*self._calls, *self._conversing.values()}:
                friend = Person.with_fingerprint(db, bytes.fromhex(fingerprint))
                assert friend
                after = freed_upto.get(friend.id, start)
                freed_upto[friend.id] = stored_answers.free_receipted(home, friend.id, after)
                if grants.refusal(db, friend.id, self._name, plain_text.ACTION):
                    for work, whose in self._conversing.items():
                        if work and whose == fingerprint and not work.cancelling():
                            work.cancel()
                is_out = grants.refusal(db, friend.id, self._name, wire.ACTION)
                if is_out and fingerprint in self._calls:
                    await self._calls.pop(fingerprint).close_all()
            await home.changes.wait(on=("grants", *channels.TOPICS))
            await tick(TICK)

    async def close(self) -> None:
        for calls in list(self._calls.values()):
            await calls.close_all()

    async def _carry(self, payload: Json, task: Message) -> Any:
        """Carries A2A for `recado a2a connect`. To talk to this agent, use `message`."""
        try:
            step = msgspec.convert(payload, wire.Step)
        except msgspec.ValidationError:
            refusal = "This action is for `recado a2a connect`. Use `message`."
            raise ActionError(refusal, "bad_payload") from None
        try:
            answer = await self._take(step, task)
        except A2aError as failure:
            answer = wire.Answer(error=failure.body)
        return msgspec.structs.asdict(answer)

    async def _take(self, step: wire.Step, task: Message) -> wire.Answer:
        calls = self._calls[task.meta["friend"]]
        if isinstance(step, wire.Card):
            self._card = await self._agent.card()
            return wire.Answer([self._card])
        if isinstance(step, wire.Close):
            calls.close(step.call)
            return wire.Answer()
        if isinstance(step, wire.Open):
            request = methods.checked(step.method, step.params, step.extensions)
            is_long = request.method in methods.LONG
            calls.open(step.call, self._view(task).perform(request), is_long=is_long)
        return await calls.read(step.call, step.wait)

    def _view(self, task: Message) -> FriendsView:
        friend = bytes.fromhex(task.meta["friend"])  # set by our own node, whatever they claimed
        return FriendsView(self._agent, Ownership(self._home, self._name, friend))


def _no_agent(failure: A2aError) -> RecadoError:
    what_happened = failure.body["message"].partition(". ")[0]
    return RecadoError(
        "no_a2a_agent",
        f"No A2A agent was found at that URL. {what_happened}.",
        "Start the agent, and give the URL that its /.well-known/agent-card.json is under.",
    )
