"""What a gateway offers the owner, beyond what delivery needs of it."""

from pathlib import Path
from typing import Protocol

from aiohttp import web

from recado.results import Friend
from recado.store.home import Home
from recado.store.registry import Gateway, Registry


class PairingGateway(Gateway, Protocol):
    def register(self, registry: Registry) -> None: ...

    def routes(self, home: Home) -> list[web.RouteDef]:
        """What `recado listen` serves, to take that wire's mail."""

    async def pair(self, home: Home, place: str) -> Friend:
        """Ask the agent at HOST[:PORT] to pair, or accept if it has asked."""

    def import_pairings(self, home: Home, path: Path) -> list[Friend]:
        """Take over the pairings in such an agent's settings."""
