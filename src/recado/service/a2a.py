"""Both ends of the A2A bridge, for the faces."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from recado import limits
from recado.a2a import endpoint, exposing
from recado.a2a.bus_agent import BusAgent
from recado.a2a.connecting import FriendsAgent
from recado.calls.bus_bridge import Names
from recado.calls.client import split_address
from recado.contacts import resolve
from recado.errors import RecadoError, quoted
from recado.service.owner import OwnerService


@asynccontextmanager
async def expose(
    owner: OwnerService, url: str, agent: str, to: Names, timeout: float
) -> AsyncIterator[None]:
    """Grant friends the A2A agent at `url`, and serve them for the length of the block."""
    async with (
        exposing.on_a_bus(owner.home, url, agent, _checked(timeout)) as bus,
        owner.joined(bus) as bridge,
    ):
        bridge.expose(agent, to, None)
        yield


@asynccontextmanager
async def connect(owner: OwnerService, to: str, port: int, timeout: float) -> AsyncIterator[str]:
    """Present a friend's agent on loopback for the length of the block, and give its URL."""
    typed, agent = split_address(to)
    if not agent:
        raise RecadoError(
            "bad_address",
            f"{quoted(to)} does not name both a friend and their agent.",
            "Write FRIEND/AGENT. `recado call FRIEND` lists what they grant you.",
        )
    # By quote, so that a rename meanwhile cannot send the calls to someone else.
    address = f"{resolve.keyed_friend(owner.home.db, typed).quote}/{agent}"
    bus_agent = BusAgent(owner.tasks, address)
    friends_agent = FriendsAgent(owner.calls, bus_agent, address, _checked(timeout))
    async with endpoint.serving(friends_agent, port) as url:
        yield url


def _checked(timeout: float) -> float:
    if not 0 < timeout <= limits.RETENTION:
        hint = "Give seconds: more than 0, and at most 30 days."
        raise RecadoError("bad_timeout", f"{timeout} cannot be a time-out.", hint)
    return timeout
