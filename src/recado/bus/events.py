"""Who listens to which event."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass

from recado.bus.action import Action
from recado.bus.message import Message
from recado.errors import whereabouts

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Listener:
    """One subscription to an event."""

    event: str
    action: Action
    once: bool
    friend: str | None  # None for this process's own events


class Listeners:
    """A bus's subscriptions, by event, in the order they were made."""

    def __init__(self) -> None:
        self._by_event: dict[str, dict[Listener, None]] = {}  # sets that keep their order

    def add(self, listener: Listener) -> Callable[[], None]:
        """Subscribe, and return a function that unsubscribes."""
        self._by_event.setdefault(listener.event, {})[listener] = None
        return lambda: self._remove(listener)

    def friends(self) -> set[str]:
        """All that the listeners have given as `friend`."""
        return {each.friend for all in self._by_event.values() for each in all if each.friend}

    def calls(self, event: Message, hears: Callable[[str | None], bool]) -> list[Awaitable[object]]:
        """Return an awaitable for each listener of this event, and drop the `once` ones.

        `hears` says whether a listener's `friend` covers the event's origin.
        """
        found = [each for each in self._by_event.get(event.action, ()) if hears(each.friend)]
        for listener in found:
            if listener.once:
                self._remove(listener)
        return [listener.action.run(event, may_block=True) for listener in found]

    def _remove(self, listener: Listener) -> None:
        others = self._by_event.get(listener.event, {})
        others.pop(listener, None)
        if not others:
            self._by_event.pop(listener.event, None)


async def run_all(calls: Iterable[Awaitable[object]]) -> None:
    """Run calls side by side, started in order. One that fails is logged, and stops no other."""
    for outcome in await asyncio.gather(*calls, return_exceptions=True):
        if isinstance(outcome, BaseException):
            log.warning("An event listener failed with %s", whereabouts(outcome))
