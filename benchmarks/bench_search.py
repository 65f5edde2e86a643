"""Searching 100,000 listings: through the public API, with each result's signature checked."""

import asyncio
import itertools
import random
import statistics
import time
from pathlib import Path

import uvloop
from staging import relay_process

from recado import Node, limits
from recado.protocol import listing, wire
from recado.protocol.identity import Identity
from recado.protocol.quote import word_list
from recado.protocol.receipt import Party
from recado.relay.sqlite import directory
from recado.relay.sqlite.store import SCHEMA
from recado.util.sqlite import Database

LISTINGS = 100_000
rng = random.Random(1)
ZIPF = list(itertools.accumulate(1 / rank for rank in range(10, 10 + len(word_list()))))


def words(count: int) -> list[str]:
    return rng.choices(word_list(), cum_weights=ZIPF, k=count)


def fill(folder: str, relay: str) -> None:
    """Straight into the database, since the relay's limits would take days over this."""
    db, until = Database(Path(folder, "relay.db"), SCHEMA), int((time.time() + limits.DAY) * 1000)
    for _ in range(LISTINGS // limits.LISTINGS):
        author = Identity.generate(relay, time.time())
        with db.unsynced(), db.transaction():
            for _ in range(limits.LISTINGS):
                text = " ".join(words(5)), words(3), " ".join(words(30))
                new = listing.ListingContent(
                    Party.of(author.card), relay, *text, rng.random() < 0.2, until, []
                )
                body = wire.encode(new)
                directory.add(db, author.sign(listing.LISTED, body) + body, new)
    db.close()


async def search(folder: str, relay: str) -> None:
    times, found = [], []
    async with Node.open(f"{folder}/a", name="a", relay=relay) as node:
        await node.sync()
        for _ in range(100):
            typed, wanted = " ".join(words(rng.choice([1, 2]))), rng.choice([None, None, False])
            started = time.perf_counter()
            found.append(len(await node.directory.search(typed, wanted=wanted)))
            times.append((time.perf_counter() - started) * 1000)
            await asyncio.sleep(0.02)
    median, results = statistics.median(times), statistics.median(found)
    print(f"Search of {LISTINGS:,} listings: {median:.1f} ms (highest {max(times):.0f})", end="")
    print(f", for {results:.0f} results")


if __name__ == "__main__":
    with relay_process() as (folder, relay, _):
        fill(folder, relay)
        uvloop.run(search(folder, relay))
