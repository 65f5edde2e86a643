"""The bus in one process."""

import asyncio
import json
import subprocess
import sys
from dataclasses import dataclass

import pytest
from support.refusals import refused

from recado import (
    Agent,
    AnalyzerAgent,
    BusTimeoutError,
    CollectorAgent,
    Message,
    MessageBus,
    Orchestrator,
    assert_valid_message,
    create_bus,
    create_message,
    register_agent,
    validate_message,
    with_timeout,
)

FORM = {
    "type": "task",
    "from": "orchestrator",
    "to": "calc",
    "action": "add",
    "payload": {"a": 2, "b": 3},
    "meta": {"requestId": "r1", "timestamp": 1710000000, "protocolVersion": "1", "traceId": "r1"},
}


@pytest.fixture
def bus():
    made = create_bus()
    register_agent(made, "calc", {"add": lambda p: {"total": p["a"] + p["b"]}})
    return made


def test_it_loads_no_cryptography_http_or_mcp():
    script = (
        "import asyncio, sys; from recado import create_bus, register_agent; bus = create_bus();"
        "register_agent(bus, 'a', {'b': lambda p: p}); asyncio.run(bus.ask('a', 'b', timeout=1));"
        "print(*{name.partition('.')[0] for name in sys.modules})"
    )
    loaded = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert "recado" in loaded
    assert not loaded & {"aiohttp", "cryptography", "http", "mcp", "sqlite3", "vodozemac"}


def test_the_json_form_is_exact():
    given = {"requestId": "r1", "timestamp": 1710000000}
    message = create_message("task", "orchestrator", "calc", "add", {"a": 2, "b": 3}, given)
    assert json.loads(message.to_json()) == FORM
    assert Message.from_json(message.to_json()) == Message.from_json(FORM) == message


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        ({"type": "order"}, "type"),
        ({"from": "*"}, "from"),
        ({"to": "*"}, "only events"),
        ({"type": "event"}, 'to must be "*"'),
        ({"action": ""}, "action"),
        ({"payload": [1]}, "payload"),
        ({"meta": None}, "meta"),
        ({"meta": {"timestamp": 1}}, "requestId"),
        ({"meta": {"requestId": "r", "timestamp": True}}, "timestamp"),
    ],
)
def test_an_invalid_message_has_its_problem_named(change, problem):
    assert validate_message(FORM) == []
    (found,) = validate_message(FORM | change)
    assert problem in found
    with refused("invalid_message"):
        assert_valid_message(FORM | change)


async def test_functions_classes_and_the_orchestrator(bus):
    class Doubler(Agent):
        def __init__(self):
            super().__init__("doubler", bus, {"double": self.double})

        async def double(self, payload, message):
            total = await self.task("calc", "add", {"a": payload["n"], "b": payload["n"]})
            await self.respond(message, total | {"for": message.sender})

    Doubler()
    assert await bus.ask("doubler", "double", {"n": 4}) == {"total": 8, "for": "orchestrator"}
    boss = Orchestrator(bus, "boss")
    answer = await boss.dispatch(to="doubler", action="double", payload={"n": 1})
    assert answer == {"total": 2, "for": "boss"}
    assert await bus.send(Message.from_json(FORM), timeout=1) == {"total": 5}


async def test_errors_name_what_exists(bus):
    with refused("unknown_agent", "calc"):
        await bus.ask("clac", "add")
    with refused("unknown_action", "It has: add"):
        await bus.ask("calc", "sub")
    with refused("duplicate_agent", "calc"):
        register_agent(bus, "calc", {})
    with refused("bad_agent_id"):
        register_agent(bus, "*", {})
    with refused("no_node"):
        await bus.ask("bea/calc", "add")
    with pytest.raises(KeyError):
        await bus.ask("calc", "add", {})


async def test_a_declared_payload_is_checked_and_converted():
    @dataclass
    class Pair:
        a: int
        b: int = 1

    def add(payload: Pair):
        return payload.a + payload.b

    register_agent(bus := MessageBus(), "calc", {"add": add})
    assert await bus.ask("calc", "add", {"a": 2}) == 3
    with refused("bad_payload", r"\$\.a"):
        await bus.ask("calc", "add", {"a": "two"})


async def test_one_failing_listener_stops_no_other(bus, caplog):
    heard = []
    bus.on("tick", lambda payload: payload["private words"])
    stop = bus.on("tick", lambda payload, event: heard.append(("on", payload["n"], event.to)))
    bus.once("tick", lambda payload: heard.append(("once", payload["n"])))
    await bus.emit("tick", {"n": 1})
    await bus.emit("tick", {"n": 2})
    stop()
    await bus.emit("tick", {"n": 3})
    assert heard == [("on", 1, "*"), ("once", 1), ("on", 2, "*")]
    assert "KeyError" in caplog.text
    assert "private words" not in caplog.text


async def test_middleware_may_refuse_before_but_not_after(bus, caplog):
    seen = []

    class Gate:
        async def before_handle(self, message):
            if message.payload["a"] < 0:
                raise PermissionError

        def after_handle(self, message, result):
            seen.append(result)
            raise OSError

    bus.use(Gate())
    assert await bus.ask("calc", "add", {"a": 1, "b": 1}) == {"total": 2}
    with pytest.raises(PermissionError):
        await bus.ask("calc", "add", {"a": -1, "b": 1})
    assert seen == [{"total": 2}]
    assert [record.levelname for record in caplog.records] == ["WARNING"]


async def test_a_time_out_and_a_signal_cancel_the_action(bus):
    signal, cancelled = asyncio.Event(), []

    async def wait(payload):
        signal.set()
        try:
            await asyncio.Event().wait()
        finally:
            cancelled.append(payload["why"])

    register_agent(bus, "slow", {"wait": wait})
    with refused("cancelled"):
        await bus.ask("slow", "wait", {"why": "signal"}, signal=signal)
    with pytest.raises(TimeoutError):
        await bus.ask("slow", "wait", {"why": "time"}, timeout=0.01)
    with pytest.raises(BusTimeoutError):
        await bus.ask("slow", "wait", {"why": "never started"}, signal=signal)
    assert cancelled == ["signal", "time"]


async def test_with_timeout_leaves_an_outer_cancellation_alone():
    assert await with_timeout(asyncio.sleep(0, "done"), timeout=5) == "done"
    waiting = asyncio.create_task(with_timeout(asyncio.Event().wait(), timeout=60))
    await asyncio.sleep(0)
    waiting.cancel()
    with pytest.raises(asyncio.CancelledError):
        await waiting


async def test_a_trace_follows_nested_asks_and_no_others(bus):
    traces = []
    bus.use({"before_handle": lambda message: traces.append(message.meta["traceId"])})
    register_agent(bus, "outer", {"go": lambda payload: bus.ask("calc", "add", payload)})
    await bus.ask("outer", "go", {"a": 1, "b": 1}, meta={"traceId": "t1"})
    await bus.ask("calc", "add", {"a": 1, "b": 1})
    assert traces[:2] == ["t1", "t1"] != traces[1:]


async def test_the_sample_agents_do_their_work(bus):
    CollectorAgent(bus), AnalyzerAgent(bus)
    saved = "\ufeffName, Price\r\ncup,4\r\npot,8\r\n"
    products = await bus.ask("collector", "collect_products", {"csv": saved})
    summary = await bus.ask("analyzer", "analyze_products", products)
    assert (summary["count"], summary["average"], summary["dearest"]["name"]) == (2, 6, "pot")
    with refused("action_refused", "Line 2"):
        await bus.ask("collector", "collect_products", {"csv": "name,price\ncup,free"})
