"""How far delivery to and from one peer has got, and when the courier should act next."""

import random

from recado import limits
from recado.errors import RecadoError
from recado.store.record import Record, dump_problem
from recado.util.sqlite import Database

_BUSY = "(cursor < queued OR owed OR check_at IS NOT NULL)"  # as in the index `busy_channels`


class Channel(Record):
    table = "channels"

    id: int  # the peer's

    # Marks in our messages to the peer, by row number.
    queued: int = 0  # the newest
    cursor: int = 0  # the next batch starts after this one
    sent: int = 0
    delivered: int = 0
    round: int = 0  # rises with each rewind, which a deposit still under way must not undo

    # What we have to tell the peer. These are counts, so that a reason which comes up
    # during a deposit is still there after it.
    got: bytes | None = None
    owed: int = 0  # reasons to send a batch even if it holds no message
    owed_at: float = 0.0
    gaps: int = 0  # reasons to ask for a resend

    new_ratchet: bool = False
    healed_at: float = 0.0

    # The last deposit, while anything lacks its receipt.
    digest: bytes | None = None
    deposited_at: float = 0.0
    check_at: float | None = None  # when to ask the relay whether it still holds it
    resends: int = 0

    retry_at: float = 0.0
    failures: int = 0
    problem: str | None = None
    last_contact: float | None = None

    def owe(self, when: float = 0.0) -> None:
        self.owed_at = min(self.owed_at, when) if self.owed else when
        self.owed += 1

    def ask_for_resend(self) -> None:
        self.gaps += 1
        self.owe()

    def rewind(self) -> None:
        """Send again everything that has no receipt."""
        self.cursor, self.check_at = self.delivered, None
        self.round += 1

    def start_over(self) -> None:
        """A new ratchet, and a resend in both directions."""
        self.new_ratchet = True
        self.rewind()
        self.ask_for_resend()

    def receipted(self, upto: int) -> None:
        if upto > self.delivered:
            self.delivered, self.resends = upto, 0
            self.cursor = max(self.cursor, upto)
            if self.cursor == upto:
                self.check_at = None

    def succeeded(self) -> None:
        self.retry_at, self.failures, self.problem = 0.0, 0, None

    def failed(self, error: RecadoError, now: float, retry_after: float = 0.0) -> None:
        self.failures += 1
        self.problem = dump_problem(error)
        # Taken at its word once, so that a relay cannot keep us in a tight loop.
        floor = 0.0 if retry_after and self.failures == 1 else back_off(self.failures)
        self.retry_at = now + max(retry_after, floor)

    def receipt_due(self) -> float:
        wait = limits.RESEND_FLOOR << min(self.resends, 20)
        return self.deposited_at + min(wait, limits.RESEND_CEILING)


def back_off(failures: int) -> float:
    """Jittered, so that a relay which comes back is not met by everyone at once."""
    return min(0.2 * 1.5 ** min(failures, 20), limits.RETRY_CEILING) * random.uniform(0.5, 1)


def schedule(db: Database) -> list[tuple[int, float]]:
    """Each peer that the courier has business with, and the time when it falls due."""
    return db.run(
        f"""SELECT id, max(retry_at, min(
                iif(cursor < queued AND state = 'active', 0, 1e99),
                iif(owed, owed_at, 1e99),
                coalesce(check_at, 1e99)))
            FROM channels CROSS JOIN peers USING (id) WHERE {_BUSY} AND hall IS NOT id"""
    )


def busy(db: Database) -> list[Channel]:
    return Channel.where(db, _BUSY)


def hurry(db: Database, now: float) -> None:
    """Someone is waiting, the network is back, or the clock was set back: cut the waits short."""
    for channel in busy(db):
        channel.retry_at = 0.0
        channel.owed_at = min(channel.owed_at, now + limits.RECEIPT_DELAY)
        channel.deposited_at = min(channel.deposited_at, now)
        if channel.check_at is not None:
            channel.check_at = min(channel.check_at, channel.receipt_due())
        channel.save(db)


def start_all_over(db: Database) -> None:
    """This home was put back in time, so its ratchets must not be used again."""
    db.run("DELETE FROM ratchets")
    for channel in Channel.where(db, "id IN (SELECT id FROM peers WHERE state != 'removed')"):
        channel.start_over()
        channel.save(db)
