"""No background loop dies in silence."""

import asyncio
import json
from types import SimpleNamespace

import pytest
from support import eventually
from support.nodes import befriend, home_of, texts

from recado import create_bus, limits, register_agent
from recado.calls import task_queue
from recado.errors import StorageError
from recado.files import uploads
from recado.hosts import detect
from recado.hosts.wakers import codex_queue
from recado.service.runtime import registry
from recado.sessions import sessions
from recado.store.failing_loops import supervised
from recado.util.sqlite import Database
from recado.util.tasks import background

BUSY = StorageError("database_busy", "It is locked.", "Try again.")


def failing(real, times):
    left = iter(range(times))

    def call(*arguments):
        if next(left, None) is not None:
            raise BUSY
        return real(*arguments)

    return call


async def test_actions_are_served_after_the_first_sweep_fails(net, monkeypatch):
    ada, bea = await net.friends("ada", "bea")
    await net.close(bea)
    monkeypatch.setattr(task_queue, "sweep", failing(task_queue.sweep, 2))
    register_agent(bus := create_bus(), "calc", {"one": lambda _: 1})
    (await net.open("bea", bus=bus)).expose("calc", "ada")
    await net.close(ada)
    await net.open("ada", bus=(ours := create_bus()))
    assert await ours.ask("bea/calc", "one", timeout=20) == 1


@pytest.fixture
async def buses(net):
    """Ada's, and Bea's, which grants her an action and an event."""
    ours, theirs = create_bus(), create_bus()
    ada, bea = await net.open("ada", bus=ours), await net.open("bea", bus=theirs)
    await befriend(ada, bea)
    register_agent(theirs, "calc", {"one": lambda _: 1})
    bea.expose("calc", "ada")
    bea.share("built", to="ada")
    return ours, theirs


def fail_once_reading(kind, monkeypatch):
    """Fail the first query that Ada makes for messages of that kind."""
    real, flaky = Database.run, failing(Database.run, 1)

    def run(db, sql, *parameters):
        is_meant = db.path.parent.name == "ada" and sql.startswith("SELECT") and kind in parameters
        return (flaky if is_meant else real)(db, sql, *parameters)

    monkeypatch.setattr(Database, "run", run)


async def test_a_friends_event_is_heard_after_a_failed_read(buses, monkeypatch, caplog):
    ours, theirs = buses
    heard = []
    ours.on("built", heard.append, friend="bea")
    fail_once_reading("event", monkeypatch)
    await theirs.emit("built", {"n": 1})
    assert await eventually(lambda: heard) == [{"n": 1}]
    assert "The events loop failed" in caplog.text


async def test_a_call_gets_its_result_after_a_failed_read(buses, monkeypatch, caplog):
    ours, _ = buses
    fail_once_reading("result", monkeypatch)
    for _ in range(2):
        assert await ours.ask("bea/calc", "one", timeout=20) == 1
    assert "The results loop failed" in caplog.text


async def test_a_codex_thread_gets_its_waker_after_a_failed_lock(net, monkeypatch):
    home = home_of(await net.open("ada"))
    monkeypatch.setattr(detect, "our_host", lambda _: SimpleNamespace(pid=1, cmdline=list))
    monkeypatch.setattr(detect, "is_headless", lambda _: False)
    monkeypatch.setattr(codex_queue, "ProcessLock", failing(codex_queue.ProcessLock, 1))
    (threads := codex_queue.CodexThreads(home, project=0)).note("thread")
    loops = supervised(home.path, "codex", threads.run), home.changes.watch()
    async with background(*loops):
        await eventually(lambda: sessions.waker_of(home, "thread"))


async def test_doctor_reports_a_loop_for_as_long_as_it_keeps_failing(net, person, monkeypatch):
    real, is_broken = uploads.run, True

    async def run(*arguments):
        if is_broken:
            raise KeyError("a message's text")
        await real(*arguments)

    async def reported():
        done = await asyncio.to_thread(person("ada").run, "doctor", "--json")
        return [c["message"] for c in json.loads(done.stdout)["checks"] if c["status"] == "problem"]

    async def mended():
        return not await reported()

    monkeypatch.setitem(registry().background_tasks, "uploads", run)
    monkeypatch.setattr(limits, "LOOP_HEALTHY", 0.5)
    ada, bea = await net.friends("ada", "bea")
    (message,) = await eventually(reported)
    assert "uploads loop" in message
    assert "KeyError" in message
    assert "text" not in message
    await ada.send("bea", "mail still moves")
    assert await texts(bea, 1) == ["mail still moves"]
    is_broken = False
    await eventually(mended)
