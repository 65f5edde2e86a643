"""Words about messages."""

from recado.gateways import UNENCRYPTED
from recado.results import Mail

PERHAPS_NOT = "It names no message that it answers, so it may be about something else."


def wire_warning(mail: Mail) -> str | None:
    return None if mail.encrypted else f"({UNENCRYPTED})"


def reference(mail: Mail) -> str:
    """What names just this message. A sender chooses its ids, so an id alone may name another."""
    return mail.id if mail.direction == "out" else f"{mail.id}:{mail.sender}:{mail.room or ''}"
