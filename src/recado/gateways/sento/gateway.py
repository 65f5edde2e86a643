"""Sentō as a gateway."""

from aiohttp import web

from recado.gateways.sento import incoming, outgoing, pairing, wire
from recado.store.home import Home
from recado.store.registry import Registry


class SentoGateway:
    name = wire.GATEWAY
    label = "Sentō"

    check_text = staticmethod(outgoing.check_text)
    deliver = staticmethod(outgoing.deliver)
    pair = staticmethod(pairing.pair)
    import_pairings = staticmethod(pairing.import_config)

    def register(self, registry: Registry) -> None:
        registry.gateways[self.name] = self
        registry.on_removal.append(pairing.on_removal)

    def routes(self, home: Home) -> list[web.RouteDef]:
        return incoming.SentoRoutes(home).routes()
