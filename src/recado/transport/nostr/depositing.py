"""Writing an envelope to one Nostr relay, in events of a size that it takes."""

import asyncio
import time
from collections.abc import Iterator

from recado import limits
from recado.errors import RelayError
from recado.protocol import fragments, nostr_events
from recado.protocol.nostr import Key
from recado.transport.nostr.link import NostrLink
from recado.transport.nostr.pool import NostrPool

_ALWAYS_SMALL = 2  # blocks, for which one more event costs less than asking for a relay's limits


async def deposit(
    pool: NostrPool, link: NostrLink, key: Key, inbox: str, envelope: bytes, sequence: int
) -> None:
    """Return once the relay has said OK to every fragment."""

    def cut(blocks: int) -> Iterator[bytes]:
        return fragments.split(envelope, sequence, blocks)

    if fragments.count_blocks(len(envelope)) <= _ALWAYS_SMALL:
        await _publish(link, key, inbox, cut(1), cost=1)
        return
    await pool.ask_limits(link.url)
    if is_guess := pool.takes_large[link.url]:
        try:
            await _publish(link, key, inbox, cut(fragments.MOST_BLOCKS), cost=1)
            return
        except RelayError as error:
            if error.code != "relay_refused":  # relays have no word for "too large"
                raise
        # At once, since another large event could cost the link that the small ones are on.
        pool.takes_large[link.url] = False
    try:
        # A relay that wants small events is given as many bytes a minute as any other.
        link = await pool.link(link.url)
        await _publish(link, key, inbox, cut(1), cost=1 / fragments.MOST_BLOCKS)
    except RelayError as error:
        if is_guess and error.code == "relay_refused":  # so it was not for their size
            pool.takes_large[link.url] = True
        raise


async def _publish(
    link: NostrLink, key: Key, inbox: str, waiting: Iterator[bytes], cost: float
) -> None:
    numbered, failures, now = enumerate(waiting), list[RelayError](), time.time()

    async def publish_each() -> None:
        for index, fragment in numbered:
            # Relays page by the second, so no two fragments claim the same one.
            event = nostr_events.deposit(key, inbox, fragment, now - index)
            try:
                await link.publish(event, cost if index else 1)
            except RelayError as error:
                failures.append(error)
            if failures:
                return

    await asyncio.gather(*(publish_each() for _ in range(limits.NOSTR_WINDOW)))
    if failures:
        raise failures[0]
