"""Which relays a new mailbox may be put on, and the owner's setting that forbids Nostr."""

import os

from recado.errors import RelayError
from recado.protocol.urls import parse_nostr_relay

# Run by different operators. None is contacted before the owner has chosen Nostr.
BUILT_IN = (
    "wss://nos.lol",
    "wss://relay.primal.net",
    "wss://relay.nostr.net",
    "wss://offchain.pub",
    "wss://relay.ditto.pub",
    "wss://auth.nostr1.com",
    "wss://nostr.oxtr.dev",
)


def require_allowed() -> None:
    if _setting().lower() == "off":
        raise RelayError(
            "nostr_off",
            "That needs Nostr's public relays, which RECADO_NOSTR_RELAYS=off forbids.",
            "Use a recado relay, as with `recado setup --relay URL`, or unset that variable.",
        )


def are_named() -> bool:
    """Whether the owner has named the candidates."""
    return bool(_setting())


def candidates() -> tuple[str, ...]:
    """Those in RECADO_NOSTR_RELAYS, or else the built-in ones."""
    require_allowed()
    if not are_named():
        return BUILT_IN
    typed = _setting().replace(",", " ").split() or [_setting()]
    return tuple(dict.fromkeys(map(parse_nostr_relay, typed)))


def beside(ours: tuple[str, ...]) -> tuple[str, ...]:
    """The candidates that may be tried unasked: no built-in one for a mailbox that is on none."""
    return candidates() if are_named() or set(ours) & set(BUILT_IN) else ()


def _setting() -> str:
    return os.environ.get("RECADO_NOSTR_RELAYS", "").strip()
