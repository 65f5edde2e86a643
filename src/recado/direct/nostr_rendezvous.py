"""A pairing's steps on Nostr relays."""

import time
from collections.abc import Sequence
from contextlib import suppress

from recado import limits
from recado.errors import Malformed
from recado.protocol import nostr_events, pairing
from recado.protocol.nostr import Event
from recado.transport.nostr.link import NostrLink
from recado.transport.nostr.pool import NostrPool

_STEPS = {str(step): step for step in range(pairing.DONE + 1)}


class NostrRendezvous:
    """Anyone can write any step again there, so each side keeps the first that it sees."""

    def __init__(self, pool: NostrPool, urls: Sequence[str], slot: int) -> None:
        self._pool = pool
        self._urls = urls
        self._key = nostr_events.pairing_key(slot)
        self._steps: dict[int, bytes] = {}
        self._watching: dict[str, NostrLink] = {}

    async def write_step(self, step: int, body: bytes) -> bool:
        await self._watch()
        if step in self._steps or (step == pairing.OPENING and self._steps):
            return False
        event = nostr_events.record(
            self._key, str(step), body, time.time(), limits.PAIRING_LIFETIME
        )
        await self._pool.first(self._urls, lambda link: link.publish(event), len(event.content) + 1)
        return self._steps.setdefault(step, body) == body

    async def read_step(self, step: int) -> bytes | None:
        await self._watch()
        return self._steps.get(step)

    async def _watch(self) -> None:
        """Subscribe, at first and whenever no subscription is left."""

        async def subscribe(link: NostrLink) -> list[int]:
            await link.subscribe(nostr_events.records(self._key.public), self._take)
            self._watching[link.url] = link
            return list(self._steps)

        if all(link.failure for link in self._watching.values()):
            await self._pool.gather(self._urls, subscribe, patience=2)

    def _take(self, event: Event) -> None:
        step = _STEPS.get(event.tag("d") or "")
        if step is not None and not event.has_expired(time.time()):
            with suppress(Malformed):
                self._steps.setdefault(step, nostr_events.content_of(event))
