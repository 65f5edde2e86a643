"""A friend's agent for a local A2A client, whichever kind of agent it turns out to be."""

from collections.abc import AsyncGenerator
from contextlib import aclosing

from recado.a2a import wire
from recado.a2a.bus_agent import BusAgent
from recado.a2a.errors import Json
from recado.a2a.methods import Request
from recado.a2a.remote_agent import RemoteAgent
from recado.calls.client import CallClient


class FriendsAgent:
    """The friend is first asked at the first request, so they need not be there when we start."""

    def __init__(self, client: CallClient, bus_agent: BusAgent, to: str, timeout: float) -> None:
        self._client = client
        self._to = to
        self._timeout = timeout
        self._a2a_agent = RemoteAgent(client, to, timeout)
        self._bus_agent = bus_agent
        self._chosen: RemoteAgent | BusAgent | None = None

    async def card(self) -> Json:
        """Give the card as it is now. Grants may have changed since the last one."""
        return await (await self._choose()).card()

    async def perform(self, request: Request) -> AsyncGenerator[Json]:
        agent = self._chosen or await self._choose()
        async with aclosing(agent.perform(request)) as results:
            async for result in results:
                yield result

    async def finish(self) -> None:
        await self._bus_agent.finish()
        await self._a2a_agent.finish()

    async def _choose(self) -> RemoteAgent | BusAgent:
        granted = await self._client.actions_at(self._to, self._timeout)
        self._bus_agent.granted = granted
        speaks_a2a = any(grant.action == wire.ACTION for grant in granted)
        self._chosen = self._a2a_agent if speaks_a2a else self._bus_agent
        return self._chosen
