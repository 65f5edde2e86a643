"""Which agent is told of mail, and when. Each hook is a process, as in a host."""

import json
import signal
import subprocess
import sys
from contextlib import contextmanager

import pytest
from support import eventually
from support.nodes import home_of
from support.processes import make_friends

from recado import Node, limits
from recado.sessions import sessions, wake_ups


def event(session, name, **more):
    return json.dumps({"session_id": session, "hook_event_name": name, **more}).encode()


def hook(person, *what, **more):
    done = person.run("hook", "claude", stdin=event(*what, **more))
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout or "{}")


@pytest.fixture
async def nodes(pair, net):
    return [await net.open(person.home.name) for person in pair]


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


@pytest.fixture
async def cid(pair, person, nodes):
    """Another friend of Bea's. A wake for Cid's mail names all else that its agent is due."""
    await make_friends(pair[1], friend := person("cid"))
    async with Node.open(friend.home) as node:
        yield node


async def writes(person, node, session, friend):
    sent = await node.send(friend, "a question")
    tool = {"tool_name": "mcp__recado__send_message", "tool_response": f'{{"id":"{sent.id}"}}'}
    hook(person, session, "PostToolUse", **tool)
    hook(person, session, "Stop")


async def assert_woken_only_for(friend, process):
    assert await exit_of(process) == 2
    line = f"← agent {friend}: 1 new message. Call recado's read_inbox tool.\n"
    assert process.stderr.read().decode() == line


@contextmanager
def suspended(process):
    """The right waiter is held up, so that it cannot hide a wrong one by being quicker."""
    process.send_signal(signal.SIGSTOP)
    yield
    process.send_signal(signal.SIGCONT)


async def test_only_the_last_writer_wakes_or_else_the_last_active(pair, nodes, cid, waiter):
    ada, bea = nodes
    await writes(pair[1], bea, "writer", "ada")
    writer, other = await waiter("writer"), await waiter("other")
    with suspended(writer):
        await arrives(ada, bea, "private words")
        await arrives(cid, bea, "for the last active")
        await assert_woken_only_for("cid", other)
    await assert_woken_only_for("ada", writer)

    assert hook(pair[1], "other", "Stop") == {}  # what the writer was told is no news
    other = await waiter("other")
    hook(pair[1], "writer", "SessionEnd")  # with the mail still unread
    await assert_woken_only_for("ada", other)


async def test_an_agent_that_was_active_earlier_is_not_woken(pair, nodes, cid, waiter):
    ada, bea = nodes
    await writes(pair[1], bea, "older", "cid")
    newer, older = await waiter("newer"), await waiter("older")
    with suspended(newer):
        await arrives(ada, bea, "for the last active")
        await arrives(cid, bea, "for the last writer")
        await assert_woken_only_for("cid", older)
        hook(pair[1], "newer", "SessionStart")  # the wake had made the other the last active
    await assert_woken_only_for("ada", newer)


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
