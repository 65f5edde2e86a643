"""Testing Nostr relays by using them: write, read back, delete."""

import asyncio
import secrets
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress

from recado import limits
from recado.errors import RelayError
from recado.protocol import fragments, nostr_events
from recado.protocol.nostr import Event, Filter, Key
from recado.transport.http import CaSource
from recado.transport.nostr.errors import forgetful, none_works, unreachable
from recado.transport.nostr.link import NostrLink
from recado.transport.nostr.pool import NostrPool
from recado.transport.relay import Relays

_PATIENCE = 2 * limits.CONNECT_TIMEOUT
_SECOND_LOOK = 0.5  # seconds; some relays say OK a moment before they can answer with the event


async def probe(urls: Iterable[str], ca: CaSource) -> dict[str, RelayError | None]:
    """Test each relay, and give what is wrong with it."""
    urls = list(urls)
    async with Relays(ca) as relays:
        found = await asyncio.gather(*(_problem_of(relays.nostr, url) for url in urls))
    return dict(zip(urls, found, strict=True))


async def choose(candidates: Sequence[str], count: int, ca: CaSource) -> list[str]:
    """The first `count` candidates to pass a test, or as many as do. Raises if none does."""
    working: list[str] = []
    async with Relays(ca) as relays:
        tests = {relays.nostr.start(_problem_of(relays.nostr, url)): url for url in candidates}
        pending = set(tests)
        while pending and len(working) < count:
            _, pending = await asyncio.wait(pending, return_when=asyncio.FIRST_COMPLETED)
            working = [url for test, url in tests.items() if test.done() and not test.result()]
        if tests and not working:
            raise none_works([problem for test in tests if (problem := test.result())])
    return working[:count]


async def _problem_of(pool: NostrPool, url: str) -> RelayError | None:
    """Use a relay as a mailbox does, under keys that are made for this alone."""
    secret, now = secrets.token_bytes(32), time.time()
    try:
        inbox, drop = nostr_events.inbox_key(secret), nostr_events.drop_key(secret)
        pool.logins[url] = inbox
        filler = secrets.token_bytes(fragments.BLOCK_BYTES)
        mail = nostr_events.deposit(drop, inbox.public, filler, now)
        record = nostr_events.record(drop, secrets.token_hex(32), filler, now, limits.HOUR)
        async with asyncio.timeout(_PATIENCE):
            link = await pool.link(url)
            outcomes = await asyncio.gather(
                _write_and_read(link, mail, nostr_events.deposits(inbox.public, [drop.public], 2)),
                _write_and_read(link, record, nostr_events.records(drop.public, record.tags[0][1])),
            )
    except RelayError as error:
        return error
    except TimeoutError:
        return unreachable(url, "it is too slow")
    pool.finish_before_closing(_delete(link, drop, mail, record))
    return next(filter(None, outcomes), None)


async def _write_and_read(link: NostrLink, event: Event, wanted: Filter) -> RelayError | None:
    try:
        await link.publish(event)
        for pause in (0, _SECOND_LOOK):
            await asyncio.sleep(pause)
            if event in await link.query(wanted):
                return None
            await link.log_in()  # some hide mail from a stranger, and do not say so
    except RelayError as error:
        return error
    return forgetful(link.url)


async def _delete(link: NostrLink, key: Key, mail: Event, record: Event) -> None:
    with suppress(RelayError):  # they expire too
        await link.publish(nostr_events.deletion(key, [mail.id, record.id], time.time()))
