"""What the connections of one relay process share."""

import asyncio
import logging
import time
from collections.abc import Hashable
from typing import Protocol

from recado import limits
from recado.errors import RecadoError
from recado.relay.metrics import Metrics
from recado.relay.options import RelayOptions
from recado.relay.rules import Refusal
from recado.relay.store import RelayStore
from recado.util.rate_limit import RateLimit

log = logging.getLogger(__name__)

_UPKEEP_BASE = 20  # tokens that a login, or an empty list, counts as


class Owner(Protocol):
    """A connection that is logged in."""

    session: int

    def notice_mail(self) -> None: ...

    def displace(self) -> None: ...


class RelayState:
    def __init__(self, store: RelayStore, options: RelayOptions) -> None:
        self.store = store
        self.options = options
        self.metrics = Metrics()
        self.owners: dict[bytes, Owner] = {}
        self.answering = 0  # frames
        self.is_stopping = False
        self._deposits = RateLimit(options.deposit_rate, 1)
        self._strangers = RateLimit(options.stranger_rate, limits.MINUTE)
        self._upkeep = RateLimit(options.stranger_rate and 10 * limits.TOKENS_PER_SECOND, 10)
        self._reports = RateLimit(1, 10)

    def report(self, fault: RecadoError) -> None:
        """Now and then, since an outage fails every request."""
        if not self._reports.spend(fault.code, time.monotonic()):
            log.error("%s", fault, extra={"event": fault.code})

    def notice_mail(self, owner: bytes) -> None:
        if connection := self.owners.get(owner):
            connection.notice_mail()

    def notice_login(self, owner: bytes, session: int) -> None:
        """A courier that was replaced must not publish its outdated tokens when it wakes up."""
        if (earlier := self.owners.get(owner)) and earlier.session < session:
            earlier.displace()

    def sessions(self) -> dict[bytes, int]:
        return {owner: connection.session for owner, connection in self.owners.items()}

    def end_session(self, owner: bytes, session: int) -> None:
        if (connection := self.owners.get(owner)) and connection.session == session:
            connection.displace()

    async def pace(self, customer: bytes, tokens: int = 0) -> None:
        """Logins and lists of tokens are heavy work, so a flood of them is made to wait."""
        while wait := self._upkeep.spend(customer, time.monotonic(), _UPKEEP_BASE + tokens):
            await asyncio.sleep(wait)

    def spend_deposit(self, token_hash: bytes) -> None:
        _spend(self._deposits, token_hash)

    def spend_call(self, call: str, customer: bytes) -> None:
        _spend(self._strangers, (call, customer))


def _spend(limit: RateLimit, key: Hashable) -> None:
    if wait := limit.spend(key, time.monotonic()):
        raise Refusal("rate_limited", wait)
