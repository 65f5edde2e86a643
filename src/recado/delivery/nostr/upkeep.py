"""Testing our own relays now and then, and replacing one that stays dead."""

import asyncio
import time
from contextlib import suppress

from recado import limits
from recado.contacts import own_card
from recado.errors import RecadoError
from recado.protocol.urls import is_private
from recado.store import nostr
from recado.store.home import Home
from recado.store.leases import Lease
from recado.store.nostr import RelayHealth
from recado.store.profile import Profile, ca_of
from recado.transport.nostr import candidates, probing


async def run(home: Home, lease: Lease, is_online: asyncio.Event) -> None:
    await is_online.wait()
    while True:
        relays = Profile.of(home.db).identity.card.nostr_relays
        ages = [abs(time.time() - RelayHealth.of(home.db, url).probed_at) for url in relays]
        if max(ages, default=0) >= limits.NOSTR_PROBE_INTERVAL:
            lease.check()
            await test_and_mend(home)
            with lease.write_unsynced():
                nostr.forget_expired(home.db)
        await asyncio.sleep(limits.HOUR)


async def test_and_mend(home: Home) -> None:
    """Test each of our relays. Replace any that has failed for a day, and fill any empty place."""
    db, profile = home.db, Profile.of(home.db)
    ours = profile.identity.card.nostr_relays
    allowed = [url for url in ours if profile.allow_http or is_private(url)]
    problems = await probing.probe(allowed, ca_of(db))
    with home.write_unsynced():
        for url, problem in problems.items():
            nostr.note_probe(db, url, problem)
    long_ago = time.time() - limits.NOSTR_PROBE_INTERVAL
    dead = [
        url for url in ours if (RelayHealth.of(db, url).failing_since or time.time()) < long_ago
    ]
    wanted = limits.NOSTR_RELAYS - len(ours) + len(dead)
    new: list[str] = []
    with suppress(RecadoError):  # none works either, as when it is this machine that is away
        if wanted > 0 and (others := [url for url in candidates.beside(ours) if url not in ours]):
            new = await probing.choose(profile.contactable(tuple(others)), wanted, ca_of(db))
    if new:
        leaving = dead[: max(len(ours) + len(new) - limits.NOSTR_RELAYS, 0)]
        with home.write():
            if Profile.of(db).identity.card.nostr_relays == ours:
                own_card.move(db, None, [*(url for url in ours if url not in leaving), *new])
