"""What size costs: idle connections, a long history, and a million mailboxes."""

import asyncio
import os
import random
import statistics
import subprocess
import sys
import time
from collections import defaultdict
from contextlib import AsyncExitStack, closing
from pathlib import Path

import aiohttp
import asyncpg
import psutil
import uvloop
from bench_recado import conversation
from bench_relay import call, dial, settle
from common import ROUNDS, figures_of, scratch
from staging import database, relay_on

from recado import limits
from recado.protocol import frames
from recado.protocol.identity import Identity
from recado.relay.server import allow_many_sockets
from recado.relay.sqlite.store import SCHEMA
from recado.util.sqlite import Database

IDLE, MILLION = 10_000, 1_000_000
FRIENDS, ONE_IN = 5, 10  # each mailbox has so many, and one in so many has an envelope waiting


async def idle(store: str) -> None:
    """Each is logged in to a mailbox of its own, and waits for mail."""
    with database(store) as (db, _), relay_on(db) as (url, pid):
        memory, sockets = psutil.Process(pid).memory_info, []
        async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as http:

            async def wait_for_mail() -> None:
                me = Identity.generate(url, time.time())
                login = frames.Login(1, me.fingerprint, await settle(http, url, me))
                sockets.append(socket := await dial(http, url))
                assert await call(socket, login) == [frames.Done(1)]
                assert await call(socket, frames.Collect(1, [])) == [frames.Mail(1, [])]
                listening.append(asyncio.create_task(socket.receive()))  # it answers pings

            before, listening = memory().rss, []
            for _ in range(IDLE // 20):
                await asyncio.gather(*(wait_for_mail() for _ in range(20)))
            assert f"recado_logins {IDLE}.0" in await (await http.get(f"{url}/metrics")).text()
            each = (memory().rss - before) / IDLE / limits.KIB
            cpu = await asyncio.to_thread(psutil.Process(pid).cpu_percent, 2 * limits.HEARTBEAT)
            print(f"{IDLE:,} idle connections, {store}: {each:.1f} KiB each, {cpu:.0f}% of a core")
            await asyncio.gather(*(socket.close() for socket in sockets))


def fill(path: str) -> None:
    """Straight into the database. They share one card, which is of the usual size."""
    card = Identity.generate("https://relay.example.com", time.time()).signed_card
    with closing(Database(Path(path), SCHEMA)) as db, db.transaction():
        db.run("PRAGMA cache_size = -1000000")
        for id in range(1, MILLION + 1):
            db.run("INSERT INTO mailboxes VALUES (?, randomblob(32), randomblob(32), ?)", id, card)
            for token_hash in (b"", *(os.urandom(32) for _ in range(FRIENDS))):
                db.run("INSERT INTO slots (mailbox, token_hash) VALUES (?, ?)", id, token_hash)
            if id % ONE_IN == 0:
                waiting = "NULL, ?, last_insert_rowid(), randomblob(32), ?, randomblob(2200)"
                db.run(f"INSERT INTO envelopes VALUES ({waiting})", id, time.time())


async def compare(title: str, empty_db: str, full_db: str, history: int = 0) -> None:
    """Two conversations take turns, so that both meet the same noise."""
    async with AsyncExitStack() as stack:
        talks, runs = {}, defaultdict(list)
        for name, db in {"empty": empty_db, "full": full_db}.items():
            url, _ = stack.enter_context(relay_on(db))
            folder = stack.enter_context(scratch())
            talks[name] = await stack.enter_async_context(conversation(folder, url))
        while history > 0:
            history -= await talks["full"][1](2)
        for _ in range(ROUNDS):
            for name in random.sample(list(talks), 2):
                runs[name].append(await figures_of(*talks[name]))

    def ratio(figure: str) -> float:
        empty, full = (statistics.median(run[figure] for run in runs[name]) for name in talks)
        return full / empty

    trip, message = ratio("p50_ms"), 1 / ratio("per_second")
    print(f"{title}: a round trip takes {trip:.2f} times as long, a streamed message {message:.2f}")


async def main() -> None:
    await idle("sqlite")
    await idle("postgres")
    with database("sqlite") as (empty, _), database("sqlite") as (full, _):
        await compare(f"{MILLION:,} messages of history", empty, full, history=MILLION)
    with database("sqlite") as (empty, _), database("sqlite") as (full, _):
        fill(full)
        size = Path(full).stat().st_size / 2**30
        await compare(f"{MILLION:,} mailboxes, sqlite ({size:.1f} GiB)", empty, full)
        with database("postgres") as (empty, _), database("postgres") as (moved, _):
            started = time.monotonic()
            move = sys.executable, "-m", "recado", "relay", "move", moved, "--db", full
            subprocess.run(move, check=True, stdout=subprocess.DEVNULL)
            print(f"Moving them to PostgreSQL: {time.monotonic() - started:.0f} s")
            session = await asyncpg.connect(moved)
            await session.execute("VACUUM")  # or it would run by itself, during the rounds
            await session.execute("CHECKPOINT")
            size = await session.fetchval("SELECT pg_database_size(current_database())") / 2**30
            await session.close()
            await compare(f"{MILLION:,} mailboxes, postgres ({size:.1f} GiB)", empty, moved)


if __name__ == "__main__":
    allow_many_sockets()
    uvloop.run(main())
