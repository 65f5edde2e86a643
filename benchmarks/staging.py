"""What recado's own benchmarks start from."""

import asyncio
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from subprocess import DEVNULL

from common import HOST, free_port, process, scratch

from recado import Node


@contextmanager
def relay_process() -> Iterator[tuple[str, str, int]]:
    """A folder for homes, and the URL and pid of a relay."""
    with scratch() as folder, relay_on(f"{folder}/relay.db") as (url, pid):
        yield folder, url, pid


@contextmanager
def relay_on(db: str, python: object = sys.executable) -> Iterator[tuple[str, int]]:
    """Its rate limits are off, since all its clients have one address."""
    port = free_port()
    options = "--port", port, "--db", db, "--deposit-rate", 0, "--stranger-rate", 0
    with process(python, "-I", "-m", "recado", "relay", *options, stderr=DEVNULL) as pid:
        yield f"http://{HOST}:{port}", pid


@contextmanager
def database(store: str) -> Iterator[tuple[str, list[int]]]:
    """An empty one, and the pid of its server if it has one."""
    if store == "sqlite":
        with scratch() as folder:
            yield f"{folder}/relay.db", []
        return
    sys.path.append(str(Path(__file__).parents[1] / "tests"))
    from support.postgres import Postgres

    with Postgres(parent="/var/tmp") as server:  # /tmp may be in memory
        yield server.new_database(), [server.process.pid]


async def befriend(inviter: Node, guest: Node) -> None:
    await inviter.sync()
    friend = await guest.friends.add((await inviter.friends.invite()).link)
    while (await guest.friends.get(friend.quote)).name == friend.quote:
        await asyncio.sleep(0.01)
