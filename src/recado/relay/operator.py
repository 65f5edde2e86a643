"""What the operator's commands need to know of addresses and identities."""

from recado.protocol.quote import quote_of
from recado.protocol.urls import is_loopback, parse_relay
from recado.relay.store import RelayStore


def public_urls(typed: list[str]) -> tuple[str, ...]:
    return tuple(map(parse_relay, typed))


def is_reached_by_address_alone(host: str, urls: tuple[str, ...]) -> bool:
    """Whether other machines can reach the relay, but would be refused if they used a name."""
    return not urls and not is_loopback(host)


async def banned(store: RelayStore) -> list[dict[str, str]]:
    return [{"quote": quote_of(each), "fingerprint": each.hex()} for each in await store.bans()]
