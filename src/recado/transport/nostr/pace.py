"""How fast one connection writes, so that its relay has no cause to refuse."""

import asyncio
import time

from recado import limits

_SLOWEST = 30  # seconds between events
_RECOVERY = 0.95  # of the interval, with each event that is taken


class Pace:
    """Allows a burst of events, then one in each interval. A refusal doubles the interval.

    Only whole intervals between two events earn credit, because that is how some relays count.
    """

    def __init__(self) -> None:
        self._credit = float(limits.NOSTR_BURST)
        self._interval = limits.NOSTR_INTERVAL
        self._last_at = time.monotonic()
        self._refused_at: float | None = None
        self._queue = asyncio.Lock()

    async def wait(self, cost: float) -> None:
        """Wait for an event's turn. One may cost less than 1, until the relay has objected."""
        cost = cost if self._refused_at is None else 1.0
        async with self._queue:
            while self._available() < cost:
                await asyncio.sleep(max(self._last_at + self._interval - time.monotonic(), 0.001))
            self._credit, self._last_at = self._available() - cost, time.monotonic()

    def has_spare(self) -> bool:
        """Whether half the burst is left, so that a chore would hold up no mail."""
        return self._available() >= limits.NOSTR_BURST / 2

    def on_taken(self) -> None:
        self._interval = max(self._interval * _RECOVERY, limits.NOSTR_INTERVAL)

    def on_refused(self) -> None:
        now = time.monotonic()
        # The first refusal only ends the burst, and those that come together count once.
        if self._refused_at is not None and now - self._refused_at >= self._interval:
            self._interval = min(2 * self._interval, _SLOWEST)
        self._credit, self._last_at, self._refused_at = 0.0, now, now

    def _available(self) -> float:
        earned = (time.monotonic() - self._last_at) // self._interval
        return min(self._credit + earned, limits.NOSTR_BURST)
