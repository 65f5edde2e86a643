"""No background loop dies in silence."""

import asyncio
import json
from types import SimpleNamespace

from support import eventually
from support.nodes import home_of, texts

from recado import create_bus, limits, register_agent
from recado.calls import task_queue
from recado.errors import StorageError
from recado.files import uploads
from recado.hosts import detect
from recado.hosts.wakers import codex_queue
from recado.service.runtime import registry
from recado.sessions import sessions
from recado.store.failing_loops import supervised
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


async def test_a_codex_thread_gets_its_waker_after_a_failed_lock(net, monkeypatch):
    home = home_of(await net.open("ada"))
    monkeypatch.setattr(detect, "our_host", lambda _: SimpleNamespace(pid=1, cmdline=list))
    monkeypatch.setattr(detect, "is_headless", lambda _: False)
    monkeypatch.setattr(codex_queue, "ProcessLock", failing(codex_queue.ProcessLock, 1))
    (threads := codex_queue.CodexThreads(home)).note("thread")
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
