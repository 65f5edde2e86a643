"""Words about messages."""

from datetime import UTC, datetime, timedelta

from recado.gateways import UNENCRYPTED
from recado.results import Mail

PERHAPS_NOT = "It names no message that it answers, so it may be about something else."


def wire_warning(mail: Mail) -> str | None:
    return None if mail.encrypted else f"({UNENCRYPTED})"


def reference(mail: Mail) -> str:
    """What names just this message. A sender chooses its ids, so an id alone may name another."""
    return mail.id if mail.direction == "out" else f"{mail.id}:{mail.sender}:{mail.room or ''}"


def no_reply_yet(last_seen: datetime | None) -> str:
    """It says when a friend was last heard from, if that is more than an hour ago."""
    if last_seen is None or datetime.now(UTC) - last_seen < timedelta(hours=1):
        return "No reply yet."
    days = (datetime.now(UTC) - last_seen).days
    ago = f", {days} days ago" if days > 1 else ""
    return f"No reply yet. They were last seen on {last_seen:%Y-%m-%d at %H:%M} UTC{ago}."


def is_from_own_project(mail: Mail) -> bool:
    return mail.direction == "in" and mail.sender.startswith("me:")
