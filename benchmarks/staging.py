"""What recado's own benchmarks start from."""

import asyncio
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from common import HOST, free_port, process, scratch

from recado import Node


@contextmanager
def relay_process() -> Iterator[tuple[str, str, int]]:
    """A folder for homes, and the URL and pid of a relay."""
    port = free_port()
    with scratch() as folder:
        options = "--port", port, "--db", f"{folder}/relay.db", "--deposit-rate", 0
        with process(sys.executable, "-m", "recado", "relay", *options) as pid:
            yield folder, f"http://{HOST}:{port}", pid


async def befriend(inviter: Node, guest: Node) -> None:
    await inviter.sync()
    friend = await guest.friends.add((await inviter.friends.invite()).link)
    while (await guest.friends.get(friend.quote)).name == friend.quote:
        await asyncio.sleep(0.01)
