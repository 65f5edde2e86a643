"""What an open node may do with a bus, beyond what the bus offers to everyone."""

from collections.abc import Callable, Iterable

from recado.bus.action import Action
from recado.bus.agent import Agent
from recado.bus.bus import MessageBus, NodeGateway
from recado.bus.message import BROADCAST_TO, Message
from recado.errors import RecadoError, quoted


class BusLink:
    """The one way from a node into its bus, so that `MessageBus` itself stays small."""

    def __init__(self, bus: MessageBus) -> None:
        if bus._gateway is not None:
            raise RecadoError(
                "bus_in_use",
                "This bus belongs to another open node.",
                "Give each node its own bus.",
            )
        self.bus = bus

    def attach(self, gateway: NodeGateway) -> None:
        """Route the bus's asks of friends, and its events, through `gateway`."""
        self.bus._gateway = gateway

    def friends_listened_to(self) -> set[str]:
        return self.bus._listeners.friends() - {BROADCAST_TO}

    def detach(self) -> None:
        self.bus._gateway = None

    def actions_of(self, agent_id: str, names: Iterable[str] | None) -> dict[str, Action]:
        """The named actions of an agent, or all of them."""
        agent = self.bus._agent(agent_id)
        if not isinstance(agent, Agent) or not agent._actions:
            raise RecadoError(
                "no_actions",
                f"The agent {quoted(agent.id)} declares no actions.",
                "Give them to `Agent` or `register_agent`; only those can be granted.",
            )
        return {name: agent._action(name) for name in (agent._actions if names is None else names)}

    async def pass_event(self, event: Message, is_sender: Callable[[str], bool]) -> None:
        """Give a friend's event to the listeners that asked for that friend's."""
        await self.bus._hear(event, is_sender)

    async def finish_emitting(self, patience: float) -> None:
        """Wait for the events that are on their way."""
        await self.bus._finish_emitting(patience)
