"""One home, many processes."""

import asyncio
import signal
import sqlite3
from contextlib import closing

import pytest
from support import eventually
from support.nodes import befriend, texts

from recado import Node
from recado.store.leases import DELIVERY


def is_delivering(person):
    with closing(sqlite3.connect(person.home / "home.db")) as db:
        return db.execute("SELECT 1 FROM leases WHERE name = ?", [DELIVERY]).fetchone()


async def test_a_server_that_loses_its_stdin_exits_and_takes_no_mail(pair):
    ada, bea = pair
    with bea.spawn("mcp") as old:
        await eventually(lambda: is_delivering(bea))
        old.stdin.close()
        assert old.wait(20) == 0
    ada.json("send", "bea", "for the new one")
    async with bea.agent() as new:
        assert await new.inbox() == ["for the new one"]


async def test_five_servers_start_at_once_on_a_new_home(person, relay, tmp_path):
    ada, started, befriended = person("ada"), asyncio.Barrier(6), asyncio.Event()

    async def server(number):
        async with ada.agent() as agent:
            me = await agent.call("whoami")
            await started.wait()
            await befriended.wait()
            for count in range(10):
                await agent.call("send_message", to="bea", text=f"{number}.{count}")
        return me["fingerprint"]

    async with Node.open(tmp_path / "bea", name="bea", relay=relay.url) as bea:
        async with asyncio.TaskGroup() as tasks:
            servers = [tasks.create_task(server(number)) for number in range(5)]
            await started.wait()
            async with Node.open(ada.home) as sixth:
                await befriend(bea, sixth)
            befriended.set()
        arrived = await texts(bea, 50)
        await bea.sync()
        assert (await bea.read()).messages == []
    assert len({server.result() for server in servers}) == 1
    for number in range(5):
        its_own = [text for text in arrived if text.startswith(f"{number}.")]
        assert its_own == [f"{number}.{count}" for count in range(10)]


@pytest.mark.parametrize("fate", [signal.SIGKILL, signal.SIGSTOP])
async def test_another_process_takes_over_from_a_dead_or_suspended_worker(pair, fate):
    with pair[0].spawn("inbox", "--wait", "100", "--peek") as worker:
        try:
            await eventually(lambda: is_delivering(pair[0]))
            with closing(sqlite3.connect(pair[0].home / "home.db")) as db:
                db.execute("BEGIN IMMEDIATE")  # so that it is not stopped holding the lock
                worker.send_signal(fate)
            async with Node.open(pair[0].home) as ada, Node.open(pair[1].home) as bea:
                await ada.send("bea", "one")
                assert await texts(bea, 1) == ["one"]
                worker.send_signal(signal.SIGCONT)
                await ada.send("bea", "two")
                await bea.send("ada", "three")
                assert (await texts(bea, 1), await texts(ada, 1)) == (["two"], ["three"])
        finally:
            worker.kill()


async def test_two_readers_never_get_the_same_message(pair):
    sent = [str(number) for number in range(300)]
    async with Node.open(pair[0].home) as ada:
        await asyncio.gather(*(ada.send("bea", text) for text in sent))
        await ada.sync()
    reads = [asyncio.to_thread(pair[1].inbox, "--limit", "100") for _ in range(4)]
    pages = await asyncio.gather(*reads)
    assert sorted((text for page in pages for text in page), key=int) == sent
