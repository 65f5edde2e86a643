"""Which agent is told of mail, and when. Each hook is a process, as in a host."""

import asyncio
import json
import subprocess
import sys

import pytest
from support import eventually
from support.nodes import home_of

from recado import Node, limits
from recado.sessions import sessions, wake_ups


def event(session, name, **more):
    return json.dumps({"session_id": session, "hook_event_name": name, **more}).encode()


def hook(person, *what, **more):
    done = person.run("hook", "claude", stdin=event(*what, **more))
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout or "{}")


@pytest.fixture
async def nodes(pair):
    async with Node.open(pair[0].home) as ada, Node.open(pair[1].home) as bea:
        yield ada, bea


@pytest.fixture
def waiter(pair, nodes):
    started, home = [], home_of(nodes[1])

    async def start(session):
        before = sessions.waker_of(home, session)
        started.append(process := pair[1].spawn("hook", "claude", "--wait"))
        process.stdin.write(event(session, "Stop"))
        process.stdin.close()
        await eventually(lambda: sessions.waker_of(home, session) != before)
        return process

    yield start
    for process in started:
        with process:
            process.kill()


async def exit_of(process):
    await eventually(lambda: process.poll() is not None)
    return process.returncode


async def arrives(ada, bea, text):
    await ada.send("bea", text)
    await ada.sync()
    await bea.sync()


async def test_only_the_last_writer_wakes_or_else_the_last_active(pair, nodes, waiter):
    ada, bea = nodes
    sent = await bea.send("ada", "a question")
    tool = {"tool_name": "mcp__recado__send_message", "tool_response": f'{{"id":"{sent.id}"}}'}
    hook(pair[1], "writer", "PostToolUse", **tool)
    hook(pair[1], "writer", "Stop")
    writer, older, newer = [await waiter(name) for name in ("writer", "older", "newer")]
    await ada.send("bea", "private words")
    assert await exit_of(writer) == 2
    line = "← agent ada: 1 new message. Call recado's read_inbox tool.\n"
    assert writer.stderr.read().decode() == line
    await asyncio.sleep(0.5)
    assert (older.poll(), newer.poll()) == (None, None)

    hook(pair[1], "writer", "SessionEnd")  # with the mail still unread
    assert await exit_of(newer) == 2
    assert older.poll() is None


async def test_a_waiter_retires_for_a_newer_one_and_when_its_host_is_gone(waiter):
    old, new = await waiter("one"), await waiter("one")
    assert await exit_of(old) == 0
    new.stderr.close()
    assert await exit_of(new) == 0


async def test_mail_in_a_turn_is_told_once_and_holds_up_the_turns_end(pair, nodes):
    assert hook(pair[1], "s", "UserPromptSubmit", prompt="work") == {}
    await arrives(*nodes, "one")
    told = hook(pair[1], "s", "PostToolUse")["hookSpecificOutput"]["additionalContext"]
    assert told.startswith("← agent ada: 1 new")
    assert hook(pair[1], "s", "Stop") == {}
    await nodes[1].read()
    await arrives(*nodes, "two")
    assert hook(pair[1], "s", "Stop") == {"decision": "block", "reason": told}
    assert hook(pair[1], "s", "Stop") == {}


async def test_wakes_are_limited_for_each_friend(nodes):
    ada, bea = nodes
    sessions.touch(home := home_of(bea), "s", "claude", busy=True)
    woken = []
    for _ in range(limits.WAKES_PER_MINUTE + 1):
        await bea.read()
        await arrives(ada, bea, "again")
        woken.append(bool(wake_ups.claim(home, "s")))
    assert woken == [True] * limits.WAKES_PER_MINUTE + [False]
    home.db.run("UPDATE wakes SET at = at - 60")
    assert wake_ups.claim(home, "s")


def test_a_hook_never_vetoes_hangs_or_loads_the_keys(pair, person):
    bea = pair[1]
    assert bea.run("hook", "codex", stdin=b"not json").returncode == 1
    assert hook(person("nobody"), "s", "Stop") == {}
    headless = bea.env | {"CLAUDE_CODE_ENTRYPOINT": "sdk-cli"}
    assert (
        bea.run("hook", "claude", "--wait", stdin=event("s", "Stop"), env=headless).returncode == 0
    )
    command = [sys.executable, "-X", "importtime", "-m", "recado", "hook", "claude"]
    done = subprocess.run(
        command, input=event("s", "Stop"), env=bea.env, capture_output=True, check=True
    )
    loaded = {line.split()[-1] for line in done.stderr.decode().splitlines()}
    assert "sqlite3" in loaded
    assert not loaded & {"aiohttp", "asyncio", "cryptography", "msgspec", "typer"}


async def test_mail_that_was_told_to_an_agent_which_crashed_goes_to_another(nodes, waiter):
    other, crashing = await waiter("other"), await waiter("crashing")
    await nodes[0].send("bea", "one")
    assert await exit_of(crashing) == 2
    home_of(nodes[1]).db.run("UPDATE sessions SET busy_until = 0")  # a minute passes
    assert await exit_of(other) == 2
