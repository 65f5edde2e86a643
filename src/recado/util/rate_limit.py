"""Rate limits, one bucket for each key."""

from collections import OrderedDict
from collections.abc import Hashable


class RateLimit:
    """Allows `count` calls in `period` seconds, all at once if need be. Zero means no limit."""

    def __init__(self, count: float, period: float) -> None:
        self._cost = period / count if count else 0.0
        self._credit = max(period - self._cost, 0.0)
        self._full_at: OrderedDict[Hashable, float] = OrderedDict()

    def spend(self, key: Hashable, now: float, calls: int = 1) -> float:
        """Count `calls` against a key and return 0, or if it is over its limit, the wait.

        The wait is in seconds, and a call that must wait is not counted.
        """
        # A bucket that is full again needs no memory, so invented keys cannot pile up.
        while self._full_at and next(iter(self._full_at.values())) <= now:
            self._full_at.popitem(last=False)
        full_at = max(self._full_at.get(key, now), now)
        wait = full_at - self._credit - now
        if wait > 1e-6:
            return wait
        self._full_at[key] = full_at + calls * self._cost
        self._full_at.move_to_end(key)
        return 0.0
