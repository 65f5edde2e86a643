"""Asks between two identities, through a relay."""

import asyncio
import threading
from types import SimpleNamespace
from typing import TypedDict

import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from support import eventually
from support.evidence import tasks_sent
from support.nodes import befriend, home_of, texts
from support.refusals import refused

from recado import (
    ActionError,
    BusTimeoutError,
    Node,
    OpenTelemetryMiddleware,
    RemoteError,
    create_bus,
    create_message,
    limits,
    register_agent,
)
from recado.calls.client import CallClient


class Pair(TypedDict):
    a: int
    b: int


def add(payload: Pair):
    """Add two numbers."""
    return {"total": payload["a"] + payload["b"]}


@pytest.fixture
async def two(net):
    """Ada asks, and Bea serves."""
    asking, serving = create_bus(), create_bus()
    ada, bea = await net.open("ada", bus=asking), await net.open("bea", bus=serving)
    await befriend(ada, bea)

    def offer(**actions):
        register_agent(serving, "calc", actions)
        bea.expose("calc", to=["ada"])

    def ask(action, payload=None, timeout=20, **options):
        asked = asking.ask("bea/calc", action, payload, timeout=timeout, **options)
        return asyncio.ensure_future(asked)

    return SimpleNamespace(ada=ada, bea=bea, asking=asking, serving=serving, offer=offer, ask=ask)


class Waiter:
    """An action that ends when it is told to."""

    def __init__(self):
        self.started, self.cancelled, self.go = [], [], asyncio.Event()

    async def wait(self, payload):
        self.started.append(payload)
        try:
            await self.go.wait()
        except asyncio.CancelledError:
            self.cancelled.append(payload)
            raise
        return payload


async def test_an_ask_works_as_at_home_and_enters_the_history_alone(two):
    two.offer(add=add)
    assert await two.ask("add", {"a": 2, "b": 3}, meta={"traceId": "t1"}) == {"total": 5}
    for node in (two.ada, two.bea):
        task, result = await node.history()
        assert (task.kind, task.call.action, task.call.trace_id) == ("task", "add", "t1")
        assert (result.kind, result.reply_to, result.text) == ("result", task.id, '{"total":5}')
        assert (await node.read()).messages == []


async def test_the_handler_sees_the_verified_friend_whatever_is_claimed(two):
    two.offer(who=lambda _, message: [message.sender, message.meta["friend"]])
    forged = create_message("task", "the-owner", "bea/calc", "who", meta={"friend": "00"})
    me = await two.ada.whoami()
    assert await two.asking.send(forged, timeout=20) == ["ada", me.fingerprint]
    register_agent(two.serving, "ada", {})
    assert await two.ask("who") == [me.quote, me.fingerprint]


async def test_what_is_not_granted_looks_like_what_does_not_exist(two, net):
    async def answer(to, action):
        with pytest.raises(RemoteError) as caught:
            await two.asking.ask(to, action, timeout=20)
        return caught.value.args

    register_agent(two.serving, "calc", {"add": add})
    two.bea.expose("calc", to="ada")
    missing = await answer("bea/vault", "open"), await answer("bea/calc", "wipe")
    await befriend(two.bea, await net.open("cid"))
    register_agent(two.serving, "vault", {"open": pytest.fail})
    two.serving.unregister("calc")
    register_agent(two.serving, "calc", {"add": add, "wipe": pytest.fail})
    two.bea.expose("calc", to="ada", actions="add")
    two.bea.expose("vault", to="cid")
    two.bea.expose("calc", to="cid", actions="wipe")
    assert (await answer("bea/vault", "open"), await answer("bea/calc", "wipe")) == missing

    (grant,) = await two.ada.actions("bea")
    assert (grant.agent, grant.action, grant.description) == ("calc", "add", "Add two numbers.")
    assert grant.schema["required"] == ["a", "b"]


async def test_a_failure_is_typed_and_tells_only_what_was_meant_to_be_told(two, caplog):
    def crash(_):
        raise ValueError("the password is swordfish")

    def refuse(_):
        raise ActionError("Not on Sundays.", "closed")

    two.offer(add=add, crash=crash, refuse=refuse, odd=lambda _: {1, 2})
    with refused("handler_failed", "ValueError") as caught:
        await two.ask("crash")
    assert "swordfish" not in f"{caught.value} {caplog.text}"
    with refused("closed", "Not on Sundays"):
        await two.ask("refuse")
    with refused("bad_payload", "`b`"):
        await two.ask("add", {"a": 1})
    with refused("bad_result"):
        await two.ask("odd")


async def test_a_payload_that_is_not_json_never_leaves(two):
    loop = {}
    loop["self"] = loop
    for payload, code in [
        ({"when": [{1}]}, "not_json"),
        ({"x": float("nan")}, "not_json"),
        (loop, "payload_too_deep"),
        ({"x": "x" * limits.TEXT_BYTES}, "payload_too_large"),
    ]:
        with refused(code):
            await two.ask("add", payload)
    assert await two.ada.history() == []


@pytest.mark.parametrize("how", ["timeout", "signal", "cancel", "removal"])
async def test_giving_up_reaches_the_handler(two, how):
    two.offer(wait=(waiter := Waiter()).wait)
    signal = asyncio.Event()
    asked = two.ask("wait", timeout=2 if how == "timeout" else 100, signal=signal)
    await eventually(lambda: waiter.started)
    if how == "removal":
        await two.bea.friends.remove("ada")
    {"signal": signal.set, "cancel": asked.cancel}.get(how, int)()
    with pytest.raises(
        {"cancel": asyncio.CancelledError, "removal": RemoteError}.get(how, BusTimeoutError)
    ):
        await asked
    await eventually(lambda: waiter.cancelled)


async def test_a_task_waits_for_its_server_but_not_past_its_deadline(two, net, monkeypatch):
    two.offer(note=(ran := []).append)
    await net.close(two.bea)
    late = two.ask("note", {"n": "late"}, timeout=0.5)
    patient = two.ask("note", {"n": "patient"})
    monkeypatch.setattr(CallClient, "_cancel", lambda *_: None)  # as if Ada had crashed
    await tasks_sent(net.folder / "ada", 2)
    with pytest.raises(BusTimeoutError):
        await late
    (await net.open("bea", bus=two.serving)).expose("calc", to="ada")
    await patient
    assert ran == [{"n": "patient"}]


async def test_a_redelivered_task_does_not_run_twice(two):
    two.offer(note=(ran := []).append)
    await two.ask("note", {"n": 1})
    with (home := home_of(two.ada)).write():
        home.db.run("UPDATE channels SET delivered = 0, cursor = 0")  # as if no receipt had come
    await two.ask("note", {"n": 2})
    assert ran == [{"n": 1}, {"n": 2}]


async def test_a_restored_home_does_not_run_what_the_lost_one_may_have(two, net, tmp_path):
    two.offer(note=(ran := []).append)
    await two.bea.backup(tmp_path / "backup")
    await net.close(two.bea)
    asked = two.ask("note")
    await tasks_sent(net.folder / "ada", 1)
    Node.restore(tmp_path / "backup", tmp_path / "new")
    (await net.open("new", bus=two.serving)).expose("calc", to="ada")
    with refused("interrupted"):
        await asked
    assert ran == []


async def test_a_blocking_handler_holds_up_no_other_and_no_mail(two):
    release = threading.Event()
    two.offer(block=lambda _: release.wait(20), add=add)
    blocked = two.ask("block")
    assert await two.ask("add", {"a": 1, "b": 1}) == {"total": 2}
    await two.ada.send("bea", "still here")
    assert await texts(two.bea, 1) == ["still here"]
    assert not blocked.done()
    release.set()
    assert await blocked is True


async def test_concurrency_is_bounded_for_each_friend(two, net, monkeypatch):
    monkeypatch.setattr(limits, "CALLS_WAITING", limits.CALLS_RUNNING + 4)
    two.offer(wait=(waiter := Waiter()).wait, add=add)
    await befriend(two.bea, await net.open("cid", bus=(cids := create_bus())))
    two.bea.expose("calc", to="cid")
    *flood, extra = [two.ask("wait", {"n": n}) for n in range(limits.CALLS_WAITING + 1)]
    with refused("busy"):
        await extra
    assert await cids.ask("bea/calc", "add", {"a": 1, "b": 2}, timeout=20) == {"total": 3}
    assert len(waiter.started) == limits.CALLS_RUNNING
    waiter.go.set()
    assert await asyncio.gather(*flood) == [{"n": n} for n in range(limits.CALLS_WAITING)]


async def test_a_grant_ends_when_it_is_revoked_or_the_friendship_does(two):
    two.offer(add=add)
    two.bea.revoke("calc/add")
    with refused("unknown_agent"):
        await two.ask("add")
    two.bea.expose("calc", to="ada")
    await two.bea.friends.remove("ada")
    await two.bea.sync()
    await two.ada.sync()
    await befriend(two.bea, two.ada)
    assert await two.ada.actions("bea") == []


async def test_a_shared_event_reaches_only_listeners_who_asked_for_friends(two):
    own, shared = [], []
    two.asking.on("built", own.append)
    for name in ("built", "secret"):
        two.asking.on(name, lambda p, event: shared.append((event.sender, p)), friend="Bea")
    two.bea.share("built", to="ada")
    await two.serving.emit("secret", {"n": 0})
    await two.serving.emit("built", {"n": 1})
    assert await eventually(lambda: shared) == [("bea", {"n": 1})]
    assert own == []


async def test_spans_join_across_the_wire(two):
    provider, exporter = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    for bus in (two.asking, two.serving):
        bus.use(OpenTelemetryMiddleware(provider))
    register_agent(two.serving, "inner", {"add": add})
    two.offer(add=lambda payload: two.serving.ask("inner", "add", payload))
    await two.ask("add", {"a": 1, "b": 2})
    inner, served, asked = spans = exporter.get_finished_spans()
    assert [span.name for span in spans] == ["inner add", "calc add", "bea/calc add"]
    assert inner.parent.span_id == served.context.span_id
    assert served.parent.span_id == asked.context.span_id
    assert len({span.attributes["recado.trace_id"] for span in spans}) == 1


async def test_a_grant_is_narrowed_by_the_next_and_ends_with_its_agent(two):
    two.offer(add=add, wipe=pytest.fail)
    two.bea.expose("calc", to="ada", actions="add")
    assert [grant.action for grant in await two.ada.actions("bea")] == ["add"]
    two.serving.unregister("calc")
    register_agent(two.serving, "calc", {"add": pytest.fail})
    with refused("unknown_agent"):
        await two.ask("add")


async def test_the_schema_of_an_agent_behind_a_granted_one_is_not_told(two):
    register_agent(two.serving, "private", {"add": add})
    two.offer(relay=lambda _: two.serving.ask("private", "add", {}))
    with refused("handler_failed"):
        await two.ask("relay")


async def test_one_friends_flood_of_events_holds_up_no_other(two, net):
    cid = await net.open("cid", bus=(cids := create_bus()))
    await befriend(two.ada, cid)
    two.asking.on("tick", (waiter := Waiter()).wait, friend="*")
    two.bea.share("tick", to="ada"), cid.share("tick", to="ada")
    await asyncio.gather(*(two.serving.emit("tick") for _ in range(limits.EVENTS_RUNNING + 9)))
    await eventually(lambda: len(waiter.started) == limits.EVENTS_RUNNING)
    await cids.emit("tick", {"from": "cid"})
    await eventually(lambda: waiter.started[limits.EVENTS_RUNNING :] == [{"from": "cid"}])
