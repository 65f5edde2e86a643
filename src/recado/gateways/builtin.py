"""The gateways that come with recado."""

from recado.gateways.base import PairingGateway
from recado.gateways.sento.gateway import SentoGateway
from recado.store.registry import Registry

GATEWAYS: dict[str, PairingGateway] = {SentoGateway.name: SentoGateway()}


def register(registry: Registry) -> None:
    for gateway in GATEWAYS.values():
        gateway.register(registry)
