"""A friend's ordinary bus agent, for an A2A client."""

import asyncio
from typing import TypedDict

import pytest
from a2a import helpers, types
from a2a.types import TaskState
from a2a.utils import errors

from recado import ActionError, create_bus, register_agent, report_progress


class Sum(TypedDict):
    a: int
    b: int


class Shout(TypedDict):
    words: str


class Calculator:
    def __init__(self):
        self.stopped = asyncio.Event()

    async def add(self, payload: Sum):
        """Add two numbers."""
        if payload["a"] < 0:
            raise ActionError("No debts.", "negative")
        return {"total": payload["a"] + payload["b"]}

    async def shout(self, payload: Shout):
        return payload["words"].upper()

    async def hang(self, payload):
        await report_progress("hanging")
        try:
            await asyncio.Event().wait()
        finally:
            self.stopped.set()


@pytest.fixture
def calc():
    return Calculator()


@pytest.fixture
async def bea(net, calc):
    bus, granted = create_bus(), {"add": calc.add, "shout": calc.shout, "hang": calc.hang}
    register_agent(bus, "calc", {**granted, "secret": calc.shout})
    await net.close((await net.friends("bea", "ada"))[0])
    node = await net.open("bea", bus=bus)
    node.expose("calc", to="ada", actions=granted)
    return node


@pytest.fixture
async def ada(net, bea, connect):
    return await connect(await net.open("ada"), "bea/calc")


async def test_granted_actions_are_its_skills(ada):
    skills = {skill["id"]: skill["description"] for skill in (await ada.card()).json()["skills"]}
    assert skills.keys() == {"add", "shout", "hang"}
    assert "Add two numbers." in skills["add"]
    assert '"required":["a","b"]' in skills["add"]
    for metadata in ({}, {"skill": "secret"}):
        with pytest.raises(errors.InvalidParamsError, match="skill to one of"):
            await ada.send("hi", metadata=metadata)


async def test_a_payload_is_data_or_text(ada):
    data = helpers.new_data_part({"a": 2, "b": 3})
    for text, parts in [("", [data]), ('{"a": 2, "b": 3}', [])]:
        task = await ada.send(text, parts=parts, metadata={"skill": "add"})
        assert helpers.get_data_parts(task.artifacts[0].parts) == [{"total": 5}]
    *_, result, end = [each async for each in ada.stream("olá", metadata={"skill": "shout"})]
    assert result.artifact_update.artifact.parts[0].text == "OLÁ"
    assert end.status_update.status.state == TaskState.TASK_STATE_COMPLETED
    first = await ada.list(page_size=2)
    second = await ada.list(page_size=2, page_token=first.next_page_token)
    assert (len(first.tasks), len(second.tasks), first.tasks[1].id) == (2, 1, task.id)
    assert await ada.get(task.id) == task
    with pytest.raises(errors.ContentTypeNotSupportedError):
        await ada.send("", parts=[types.Part(raw=b"x")], metadata={"skill": "shout"})
    with pytest.raises(errors.InvalidParamsError, match="limit of 1 MiB"):
        await ada.send("x" * 2**20, metadata={"skill": "shout"})


async def test_a_failure_is_a_failed_task_that_says_why(ada, bea):
    async def reason(text, **metadata):
        task = await ada.send(text, metadata=metadata)
        assert task.status.state == TaskState.TASK_STATE_FAILED
        return task.status.message.parts[0].text

    assert "No debts." in await reason('{"a": -1, "b": 3}', skill="add")
    assert "does not fit" in await reason("two and three", skill="add")
    assert "time" in await reason("", skill="hang", timeoutSeconds=0.5)
    bea.revoke("calc/shout")
    assert "no action 'shout'" in await reason("hi", skill="shout")


async def test_progress_is_streamed_and_a_cancel_stops_the_action(ada, calc):
    task = await ada.send("", at_once=True, metadata={"skill": "hang"})
    following = ada.subscribe(task.id)
    while "hanging" not in str(await anext(following)):
        pass
    assert (await ada.cancel(task.id)).status.state == TaskState.TASK_STATE_CANCELED
    await calc.stopped.wait()
    last = [each async for each in following][-1]
    assert last.status_update.status.state == TaskState.TASK_STATE_CANCELED
    with pytest.raises(errors.TaskNotCancelableError):
        await ada.cancel(task.id)
    with pytest.raises(errors.TaskNotFoundError):
        await ada.get("another")


async def test_a_task_outlives_the_endpoint(net, bea, caller_at):
    node = await net.open("ada")
    async with node.connect_a2a("bea/calc") as url:
        task = await (await caller_at(url)).send("", at_once=True, metadata={"skill": "hang"})
    assert (await node.tasks.get(task.id)).is_open
