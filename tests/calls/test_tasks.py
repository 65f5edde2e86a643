"""Tasks that outlive their caller and their worker."""

import asyncio
from datetime import datetime

import pytest
from pydantic import BaseModel
from support import eventually
from support.evidence import value
from support.nodes import home_of, reaches
from support.secrets import SECRET, traces

from recado import (
    ActionError,
    RecadoError,
    create_bus,
    limits,
    register_agent,
    repeatable,
    report_progress,
)
from recado.calls import our_tasks
from recado.calls.wire import Progress, Result
from recado.store import outbox, process_locks
from recado.store.process_locks import ProcessLock


class Request(BaseModel):
    ref: str
    at: datetime | None = None


class Built(BaseModel):
    ref: str
    year: int


class Worker:
    """Bea, who serves `ci` to Ada."""

    def __init__(self, net):
        self.net, self.go, self.started, self.stopped = net, asyncio.Event(), [], []

    async def open(self):
        async def build(payload):
            self.started.append(payload)
            try:
                await report_progress({"step": "tests"})
                await self.go.wait()
            except asyncio.CancelledError:
                self.stopped.append(payload)
                raise
            return {"ok": True}

        @repeatable
        async def again(payload):
            return await build(payload)

        async def steps(payload):
            yield "first"
            await self.go.wait()
            yield "last"

        async def burst(payload):
            for count in range(10_000):
                await report_progress(count)
            self.started.append(payload)
            await self.go.wait()

        def refuse(payload):
            raise ActionError("not today", "closed")

        def typed(payload: Request) -> Built:
            return Built(ref=payload.ref, year=payload.at.year)

        async def delegate(payload):
            await bus.ask("private", "steps")

        actions = build, again, steps, burst, refuse, typed, delegate
        register_agent(bus := create_bus(), "ci", {each.__name__: each for each in actions})
        register_agent(bus, "private", {"steps": steps})
        self.node = await self.net.open("bea", bus=bus)
        self.node.expose("ci", to="ada")

    async def close(self):
        await self.net.close(self.node)


@pytest.fixture
async def both(net):
    ada, bea = await net.friends("ada", "bea")
    await net.close(bea)
    await (worker := Worker(net)).open()
    return ada, worker


async def reports(node, task, progress):
    async def has_it():
        return (await node.tasks.get(task.id)).progress == progress

    await eventually(has_it)


async def test_a_task_survives_its_caller_and_its_result_is_that_projects_mail(net, both):
    ada, bea = both
    api = await net.open("ada", project="api", role="agent")
    task = await api.tasks.start("Bea/ci", "build", timeout=7200)
    assert (task.state, task.to) == ("submitted", "bea/ci")
    await reports(api, task, {"step": "tests"})
    assert (await api.tasks.wait(task.id, timeout=0.05)).state == "working"
    await net.close(api), await net.close(ada)
    bea.go.set()
    web = await net.open("ada", project="web", role="agent")
    api = await net.open("ada", project="api", role="agent")
    (mail,) = (await api.read(wait=20, peek=True)).messages
    assert (mail.kind, mail.reply_to, mail.text) == ("result", task.id, '{"ok":true}')
    assert [each.kind for each in await api.thread(task.id)] == ["task", "result"]
    assert ((await web.read()).messages, await web.tasks.all()) == ([], [])
    with pytest.raises(RecadoError, match="Another project"):
        await web.tasks.wait(task.id)
    assert (await api.tasks.wait(task.id)).result == {"ok": True}
    assert ((await api.read()).messages, bea.stopped) == ([], [])


async def test_a_result_that_is_waited_for_is_no_mail_and_yields_are_progress(net, both):
    (ada, bea), seen = both, []
    waiter = await net.open("ada")  # which does not deliver
    task = await waiter.tasks.start("bea/ci", "steps")
    reading = asyncio.create_task(ada.read(wait=30))
    async for now in waiter.tasks.watch(task.id):
        seen.append((now.state, now.progress))
        if now.progress == "first":
            bea.go.set()
    assert (("working", "first") in seen, now.state, now.result) == (True, "completed", "last")
    await bea.node.send("ada", "the first mail")
    assert [mail.text for mail in (await reading).messages] == ["the first mail"]


async def test_cancelling_stops_it_and_wins_over_a_start(net, both):
    ada, bea = both
    task = await ada.tasks.start("bea/ci", "build", {"n": 1})
    await eventually(lambda: bea.started)
    assert (await ada.tasks.cancel(task.id)).state == "cancelled"
    await eventually(lambda: bea.stopped)
    await bea.close()
    keeper = await net.open("bea")  # which stores the task, and cannot run it
    await reaches(ada, task := await ada.tasks.start("bea/ci", "build", {"n": 2}), "delivered")
    await net.close(keeper)
    await ada.tasks.cancel(task.id)
    await ada.sync()
    await bea.open()
    await ada.tasks.wait((await ada.tasks.start("bea/ci", "refuse")).id)
    assert bea.started == [{"n": 1}]


async def test_only_what_is_safe_to_repeat_is_started_again_and_not_for_ever(both, monkeypatch):
    ada, bea = both
    monkeypatch.setattr(limits, "CALL_STARTS", 2)
    once, doomed = [await ada.tasks.start("bea/ci", action) for action in ("build", "again")]
    await eventually(lambda: len(bea.started) == 2)
    await bea.close(), await bea.open()
    assert (await ada.tasks.wait(once.id)).state == "interrupted"
    safe = await ada.tasks.start("bea/ci", "again")
    await eventually(lambda: len(bea.started) == 4)
    await bea.close(), await bea.open()
    bea.go.set()
    assert (await ada.tasks.wait(doomed.id)).state == "interrupted"
    assert ((await ada.tasks.wait(safe.id)).state, len(bea.started)) == ("completed", 5)


async def test_each_way_to_fail_is_told(both):
    ada, bea = both

    async def error_of(action, **how):
        task = await ada.tasks.wait((await ada.tasks.start("bea/ci", action, **how)).id)
        assert task.state == "failed"
        return task.error.code, task.error.refused

    assert await error_of("refuse") == ("closed", True)
    assert await error_of("nothing") == ("unknown_action", False)
    assert await error_of("build", timeout=0.3) == ("timeout", False)
    task = await ada.tasks.start("bea/ci", "build")
    await bea.node.friends.remove("ada")
    assert (await ada.tasks.wait(task.id)).error.code == "not_a_friend"
    with pytest.raises(RecadoError, match="no task"):
        await ada.tasks.get("0" * 32)


async def test_a_deadline_passes_without_the_friend_but_not_over_a_waiting_result(
    net, both, monkeypatch
):
    ada, bea = both
    monkeypatch.setattr(limits, "RESULT_GRACE", 0)
    done = await ada.tasks.start("bea/ci", "build", timeout=3600)
    await eventually(lambda: bea.started)
    home_of(ada).db.run("UPDATE tasks SET deadline = 1")
    await net.close(ada)
    bea.go.set()
    await eventually(lambda: not value(net.folder / "bea", "SELECT count(*) FROM calls"))
    await bea.close()
    ada = await net.open("ada")
    assert (await ada.tasks.get(done.id)).state == "completed"
    lost = await ada.tasks.start("bea/ci", "build", timeout=0.1)
    assert (await ada.tasks.wait(lost.id)).error.code == "timeout"
    await net.relay.stop()
    unknown = await ada.tasks.start("bea/ci", "build", timeout=0.01)
    assert (await ada.tasks.wait(unknown.id, timeout=0.1)).is_open


async def test_progress_is_coalesced_and_waits_for_a_caller_who_is_away(net, both, monkeypatch):
    ada, bea = both
    monkeypatch.setattr(limits, "PROGRESS_INTERVAL", 0)
    await bea.close()
    task = await ada.tasks.start("bea/ci", "burst")
    await net.close(ada), await bea.open()
    await eventually(lambda: bea.started)
    sent = "SELECT count(*) FROM messages WHERE kind = 'progress'"
    assert value(net.folder / "bea", sent) == 1
    await reports(await net.open("ada"), task, 9999)
    assert value(net.folder / "bea", sent) == 2
    assert value(net.folder / "ada", f"{sent} AND length(body)") == 0


async def test_another_friend_can_neither_end_a_task_nor_report_on_it(net):
    ada, _, cid = await net.friends("ada", "bea", "cid")
    ada_bus = await net.open("bea", bus=(bus := create_bus()))
    register_agent(bus, "ci", {"hang": lambda _: asyncio.Event().wait()})
    ada_bus.expose("ci", to="ada")
    id = bytes.fromhex((task := await ada.tasks.start("bea/ci", "hang")).id)
    with (home := home_of(cid)).write():
        outbox.post(home.db, 1, "progress", Progress(id, '"lies"'))
        outbox.post(home.db, 1, "result", Result(id, '"lies"'))
    await reaches(cid, await cid.send("ada", "done"), "delivered")
    assert ((now := await ada.tasks.get(task.id)).is_open, now.progress) == (True, None)


async def test_the_owners_policy_binds_an_agents_tasks(net, both):
    ada, bea = both
    agent = await net.open("ada", role="agent")
    with pytest.raises(RecadoError, match="queued as"):
        await agent.tasks.start("bea/ci", "build", {"key": SECRET})
    task = await ada.release((await ada.held())[0].id)
    await reports(agent, task, {"step": "tests"})
    await ada.trust("bea", "review")
    bea.go.set()
    await eventually(ada.held)
    assert (await agent.tasks.all(), (await agent.read()).messages) == ([], [])
    with pytest.raises(RecadoError, match="reviews"):
        await agent.tasks.wait(task.id)
    assert ((unseen := await agent.tasks.cancel(task.id)).result, unseen.progress) == (None, None)
    await ada.release((await ada.held())[0].id)
    assert (await agent.tasks.get(task.id)).result == {"ok": True}


async def test_results_that_wake_an_agent_use_up_its_turns(net, both):
    ada, _ = both
    await ada.policy("bea", turns=2)
    agent = await net.open("ada", role="agent")
    await agent.tasks.start("bea/ci", "refuse")
    for _ in range(2):
        assert (await agent.read(wait=20)).messages
        await agent.tasks.start("bea/ci", "refuse")
    assert (await ada.friends.get("bea")).state == "paused"


async def test_what_an_unexposed_agent_yields_does_not_leave(both):
    ada, bea = both
    bea.go.set()
    task = await ada.tasks.wait((await ada.tasks.start("bea/ci", "delegate")).id)
    assert (task.state, task.progress) == ("completed", None)


async def test_the_result_of_a_waiter_who_is_killed_becomes_mail(both):
    ada, bea = both
    task, home = await ada.tasks.start("bea/ci", "build"), home_of(ada)
    waiter = ProcessLock(home.path)
    process_locks._ours.remove(waiter.id)
    our_tasks.begin_wait(home.db, bytes.fromhex(task.id), waiter.id)
    bea.go.set()
    await eventually(lambda: home.db.value("SELECT result FROM tasks"))
    assert (await ada.read()).messages == []
    waiter.close()
    assert [mail.reply_to for mail in (await ada.read(wait=20)).messages] == [task.id]


async def test_deleting_a_task_cancels_it_and_leaves_no_progress_on_either_side(net, both):
    ada, bea = both
    task = await ada.tasks.start("bea/ci", "steps")
    await reports(ada, task, "first")
    await ada.delete(task.id), await bea.node.delete(task.id)
    assert await ada.tasks.all() == []
    assert traces(net.folder / "ada", '"first"') == traces(net.folder / "bea", '"first"') == []


async def test_models_are_checked_and_their_schemas_shown(both):
    ada, _ = both
    (grant,) = [each for each in await ada.actions("bea") if each.action == "typed"]
    assert (grant.schema["required"], grant.result_schema["required"]) == (["ref"], ["ref", "year"])
    good = await ada.tasks.start("bea/ci", "typed", Request(ref="main", at="2030-01-01T00:00"))
    assert (await ada.tasks.wait(good.id)).result == {"ref": "main", "year": 2030}
    error = (await ada.tasks.wait((await ada.tasks.start("bea/ci", "typed", {})).id)).error
    assert (error.code, "$.ref" in error.message) == ("bad_payload", True)


async def test_the_bus_says_what_is_wrong_and_revokes_an_event_apart(net):
    await net.friends("ada", "bea")
    ada = await net.open("ada", bus=(bus := create_bus()))
    register_agent(bus, "build", {"run": dict})
    with pytest.raises(RecadoError) as unknown:
        bus.on("built", print, friend="nobody")
    with pytest.raises(RecadoError, match="meta must be an object"):
        await bus.ask("build", "run", meta="x")
    assert unknown.value.code == "unknown_friend"
    for name, left in (("build", "*"), ("*/build", "build")):
        ada.expose("build", to="bea"), ada.share("build", to="bea")
        ada.revoke(name)
        assert value(net.folder / "ada", "SELECT group_concat(agent) FROM grants") == left
