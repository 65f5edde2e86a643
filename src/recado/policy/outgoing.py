"""When what an agent writes waits for the owner: it seems to hold a secret, or all is reviewed."""

import logging

from recado import limits
from recado.errors import RecadoError, listed
from recado.policy import settings
from recado.policy.settings import FREE, OUTGOING, REVIEW
from recado.scanning.scan import Scan
from recado.store import conversations, withheld
from recado.store.home import Home
from recado.store.withheld import Withheld
from recado.util.sqlite import Database

log = logging.getLogger(__name__)


def level(db: Database, conversation: int) -> str:
    """The rule for a conversation. In a room, a member's or an invitee's stricter one counts."""
    found = conversations.get(db, conversation)
    if found.own_project is not None:  # nothing leaves
        return FREE
    members = [id for id, *_ in conversations.recipients_in(db, found.id)] if found.is_room else []
    friends = filter(None, (conversations.speaker(db, id).friend for id in members))
    guests = conversations.guests_of(db, found.id) if found.is_room else []
    levels = [settings.of(db, id).outgoing for id in (conversation, *friends, *guests)]
    return max(levels, key=lambda each: list(OUTGOING).index(each if each in OUTGOING else REVIEW))


def objection(db: Database, conversation: int, scan: Scan) -> str | None:
    """Why an agent's words may not leave without the owner, if they may not."""
    rule = level(db, conversation)
    if scan.hits and rule != FREE:
        return suspicion(scan)
    if rule not in (FREE, settings.SCAN):
        return "The owner reviews all that is written there."
    return None


def suspicion(scan: Scan) -> str:
    return f"It seems to hold {_found(scan)}."


def warning(db: Database, conversation: int, scan: Scan, *, is_owner: bool) -> str | None:
    """What the writer of something that does leave should know."""
    if not (scan.hits or (scan.skipped and not is_owner)) or level(db, conversation) == FREE:
        return None
    if scan.hits:
        return f"It seems to hold {_found(scan)}, and is sent all the same."
    return f"Not scanned for secrets: {listed(scan.skipped, 3)}."


def log_warning(db: Database, conversation: int, scan: Scan) -> None:
    """The same for the owner's call or job step, whose result has no place for it."""
    if words := warning(db, conversation, scan, is_owner=True):
        log.warning("%s", words)


def keep(db: Database, message: Withheld) -> None:
    """Keep a message for the owner. It raises, if at all, before it has written."""
    if len(withheld.ids(db, message.conversation)) >= limits.WITHHELD:
        raise RecadoError(
            "too_many_withheld",
            f"{limits.WITHHELD} of your messages there wait for the owner already.",
            "Nothing was sent. Stop, and tell the owner.",
        )
    withheld.add(db, message)


def explain(home: Home, message: Withheld) -> str:
    return (
        f"{message.reason} It has not left, and waits for the owner. Do not send it again, in any "
        f"form. Tell the owner, who can run: {home.command(f'release {message.id.hex()}')}"
    )


def withheld_error(home: Home, message: Withheld) -> RecadoError:
    """For a call or a job step, whose result has no status to say so."""
    return RecadoError("withheld", f"It is queued as {message.id.hex()}.", explain(home, message))


def refusal(objection: str) -> RecadoError:
    """For words that are no message, and so cannot wait."""
    return RecadoError(
        "withheld", f"{objection} Nothing was sent.", "Leave it out, or ask the owner to send it."
    )


def together(scans: list[Scan]) -> Scan:
    hits = tuple(hit for scan in scans for hit in scan.hits)
    return Scan(hits, tuple(what for scan in scans for what in scan.skipped))


def _found(scan: Scan) -> str:
    return listed((hit.describe() for hit in scan.hits), 3)
