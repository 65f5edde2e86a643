"""Today's code migrates a home while a release's processes have it open, and both carry on."""

import asyncio
import itertools
import json
import sqlite3
import subprocess
from contextlib import asynccontextmanager, closing

import psutil
import pytest
from support import eventually
from support.nodes import befriend, reaches, texts
from support.release import TODAY, running

from releases.driving import tell, trimmed

WAKE = "← agent ada: 1 new message. Call recado's read_inbox tool.\n"


@pytest.fixture
async def url(release, tmp_path):
    async with release.relay(tmp_path / "relay.db") as url:
        yield url


@pytest.fixture
async def ada(released, url):
    """A friend who stays on the release. Bea's home is made by it too, and then closed."""
    ada, bea = await released.open("ada", url), await released.open("bea", url)
    await befriend(ada, bea)
    await bea.close()
    return ada


@pytest.fixture
def old_bea(ada, release, url, tmp_path):
    return release.person(tmp_path / "bea", url)


@pytest.fixture
def new_bea(old_bea, url):
    return TODAY.person(old_bea.home, url)


def query(home, sql):
    """Give the first column of each row, without changing the home."""
    with closing(sqlite3.connect(f"{(home / 'home.db').as_uri()}?mode=ro", uri=True)) as db:
        return [row[0] for row in db.execute(sql)]


def assert_migrated(home, released_format):
    """Check that the format rose by as many migrations as were added since the release."""
    numbers = [int(file.name[:3]) for file in TODAY.package.glob("store/migrations/*.sql")]
    assert released_format in numbers
    added = [number for number in numbers if number > released_format]
    assert query(home, "PRAGMA user_version") == [released_format + len(added)]


async def lease_is_renewed(home):
    """Wait for the process that delivers to renew its lease, which it must to go on delivering."""
    sql = "SELECT renewed_at FROM leases WHERE name = 'courier'"
    before = query(home, sql)
    await eventually(lambda: query(home, sql) not in (before, []))


def assert_healthy(person):
    assert query(person.home, "PRAGMA integrity_check") == ["ok"]
    assert query(person.home, "PRAGMA foreign_key_check") == []
    assert person.json("doctor")["ok"]


async def agent_reads(agent, count):
    """Read through MCP until there are so many messages."""
    found = []
    async with asyncio.timeout(30):
        while len(found) < count:
            found += await agent.inbox(wait_seconds=20)
    return found


async def exchange(ada, agent, text):
    """Send a message each way between Ada and Bea's agent, and see both read."""
    sent = await ada.send("bea", text)
    assert await agent_reads(agent, 1) == [text]
    reply = await agent.call("send_message", to="ada", text=text)
    assert await texts(ada, 1) == [text]
    await reaches(ada, sent, "read")
    await agent.sees(reply, "read")


async def test_an_mcp_server_goes_on_delivering(ada, old_bea, new_bea, today, url):
    (released_format,) = query(old_bea.home, "PRAGMA user_version")
    async with old_bea.agent() as old_agent:
        await exchange(ada, old_agent, "before")  # it is alone, so it is the one that delivers

        # Mail is written in both directions for as long as today's code takes to open the home.
        opening = asyncio.create_task(asyncio.to_thread(new_bea.json, "whoami"))
        during = []
        for number in itertools.count():
            during.append(f"during {number}")
            await ada.send("bea", during[-1])
            await old_agent.call("send_message", to="ada", text=during[-1])
            assert await texts(ada, 1) == during[-1:]
            if opening.done():
                break
            if number % 10 == 9:  # or a slow machine would use up the agent's turns
                prompt = {"session_id": "s", "hook_event_name": "BeforeAgent", "prompt": "go on"}
                old_bea.run("hook", "gemini", stdin=json.dumps(prompt).encode())
        assert (await opening)["name"] == "bea"
        assert_migrated(old_bea.home, released_format)
        await lease_is_renewed(old_bea.home)
        assert await agent_reads(old_agent, len(during)) == during
        await exchange(ada, old_agent, "the old process alone")

        async with new_bea.agent() as new_agent:
            await exchange(ada, new_agent, "through the new process")
            await exchange(ada, old_agent, "through the old process")
            for tool in ("whoami", "list_friends", "read_history"):
                await assert_same_answer(old_agent, new_agent, tool)

        bea = await today.open("bea", url)
        assert_healthy(new_bea)
        last = await ada.send("bea", "as it exits")

    assert await texts(bea, 1) == ["as it exits"]
    await reaches(ada, last, "read")
    await tell(bea, ada, "as it exits")
    await tell(ada, bea, "after")
    await tell(bea, ada, "after")

    each_way = ["before", *during, "the old process alone", "through the new process"]
    each_way += ["through the old process", "as it exits", "after"]
    for node, direction in itertools.product((ada, bea), ("in", "out")):
        history = [mail for mail in await node.history(limit=10_000) if mail.direction == direction]
        assert [mail.text for mail in history] == each_way
        assert {mail.status for mail in history} == {"read"}
    assert_healthy(new_bea)


async def assert_same_answer(old_agent, new_agent, tool):
    """Check that a tool's result has kept its keys and their values."""

    async def agree():  # a late receipt may fall between the two calls
        old, new = await old_agent.call(tool), await new_agent.call(tool)
        old.pop("notice", None)  # words for the model, which may change
        return trimmed(new, old) == old

    await eventually(agree)


def event(name):
    return json.dumps({"session_id": "one", "hook_event_name": name}).encode()


def hook(person, name):
    done = person.run("hook", "claude", stdin=event(name))
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout or "{}")


@asynccontextmanager
async def waiting_hook(person):
    command = [*person.command, "hook", "claude", "--wait"]
    async with running(command, env=person.env, stderr=subprocess.PIPE) as process:
        process.stdin.write(event("Stop"))
        process.stdin.close()
        yield process


async def wake_of(process):
    """Wait for a hook to wake its agent, and give the line that it does so with."""
    line = (await asyncio.wait_for(process.stderr.read(), 20)).decode()
    assert await process.wait() == 2, line
    return line


async def test_a_waiting_hook_still_wakes_its_agent(ada, old_bea, new_bea):
    (released_format,) = query(old_bea.home, "PRAGMA user_version")
    async with old_bea.agent() as agent:
        await exchange(ada, agent, "before")
        async with waiting_hook(old_bea) as waiter:
            # It takes a lock in present/ once it has opened the database.
            open_files = psutil.Process(waiter.pid).open_files
            await eventually(lambda: any("/present/" in file.path for file in open_files()))

            # A host starts each hook afresh, so a hook is the first of today's code to run.
            assert hook(new_bea, "Stop") == {}
            assert_migrated(old_bea.home, released_format)
            await ada.send("bea", "for the old hook")
            assert await wake_of(waiter) == WAKE

        assert hook(new_bea, "PostToolUse") == {}  # the agent is not told twice
        assert await agent.inbox() == ["for the old hook"]
        assert hook(new_bea, "Stop") == {}

        async with waiting_hook(new_bea) as waiter:
            await ada.send("bea", "for the new hook")
            assert await wake_of(waiter) == WAKE
        assert await agent.inbox() == ["for the new hook"]
        await exchange(ada, agent, "after")
    assert_healthy(new_bea)
