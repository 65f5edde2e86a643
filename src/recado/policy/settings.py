"""What the owner has set for a conversation: its turns, what may leave, and what is kept."""

from recado import limits
from recado.errors import RecadoError, quoted
from recado.results import Policy
from recado.store import policies
from recado.store.policies import DEFAULT, Overrides
from recado.util.sqlite import Database

EVERYONE = "*"
FREE, SCAN, REVIEW = "free", "scan", "review"
OUTGOING = {  # from the least strict to the most
    FREE: "what your agent writes leaves unchecked",
    SCAN: "what seems to hold a secret waits for you",
    REVIEW: "all that your agent writes waits for you",
}


def of(db: Database, conversation: int, name: str = "") -> Policy:
    own, default = policies.get(db, conversation), policies.get(db, DEFAULT)
    return Policy(
        name=name,
        turns=own.turns or default.turns or limits.TURNS,
        outgoing=own.outgoing or default.outgoing or SCAN,
        keep_days=(default.keep_days if own.keep_days is None else own.keep_days) or None,
    )


def checked(turns: int | None, outgoing: str | None, keep_days: int | None) -> Overrides:
    """Raise unless each value that is given is one that a policy can have."""
    if turns is not None and not (type(turns) is int and 1 <= turns <= limits.MOST_TURNS):
        raise _bad(f"A budget has 1 to {limits.MOST_TURNS:,} turns.", "Give a whole number.")
    if keep_days is not None and not (
        type(keep_days) is int and 0 <= keep_days <= limits.MOST_DAYS
    ):
        raise _bad(
            f"Mail is kept for 1 to {limits.MOST_DAYS:,} days.", "Give 0 to keep it for good."
        )
    level = None if outgoing is None else str(outgoing).strip().lower()
    if level is not None and level not in OUTGOING:
        raise _bad(f"{quoted(str(outgoing))} is no outgoing rule.", f"Use: {', '.join(OUTGOING)}.")
    return Overrides(turns, level, keep_days)


def change(db: Database, conversation: int, changes: Overrides, *, reset: bool) -> None:
    """Set what is given. With `reset`, the rest goes back to the default."""
    before = Overrides() if reset else policies.get(db, conversation)
    given = {name: value for name, value in changes._asdict().items() if value is not None}
    policies.save(db, conversation, before._replace(**given))


def _bad(message: str, hint: str) -> RecadoError:
    return RecadoError("bad_policy", message, f"Nothing was changed. {hint}")
