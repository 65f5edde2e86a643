"""The two commands, and a coding agent that reaches the same agent in plain text."""

import asyncio
import json
from contextlib import asynccontextmanager

from support import eventually
from support.refusals import refused


@asynccontextmanager
async def running(person, *words):
    """Give a command's first line. The agent is in this process, so nothing here may block."""
    with person.spawn("a2a", *words, "--json", stderr=None) as process:
        try:
            yield json.loads(await asyncio.to_thread(process.stdout.readline))
        finally:
            process.terminate()
            assert await asyncio.to_thread(process.wait, 20) == 0


async def test_the_commands_and_a_coding_agent(pair, poet, caller_at):
    ada, bea = pair
    async with running(bea, "expose", poet.url, "--as", "poet", "--to", "ada"):
        async with running(ada, "connect", "bea/poet") as line:
            task = await (await caller_at(line["url"])).send("a rose")
            assert task.artifacts[0].parts[0].text == "a rose"
        async with ada.agent() as agent:

            async def say(**payload):
                call = {"to": "bea/poet", "action": "message", "payload": payload}
                return (await agent.call("call_action", **call))["result"]

            assert "Odes: Of praise" in str(await agent.call("call_action", to="bea"))
            asked = await say(text="ask")
            assert (asked["state"], asked["text"]) == ("input_required", "Which colour?")
            done = await say(text="blue", task_id=asked["task_id"])
            assert (done["state"], done["text"]) == ("completed", "blue")


async def test_plain_text_joins_chunks_and_names_files(nodes, net, poet):
    poet.go_on.set()
    ada = await net.open_service("ada")

    async def say(**payload):
        return (await ada.call("bea/poet", "message", payload, 20)).value

    assert (await say(text="count 4"))["text"] == "0 1 2 3 "
    assert (await say(text="hello"))["text"] == "hello to you"
    assert [file["name"] for file in (await say(text="files 9"))["files"]] == ["a.bin"]
    with refused("action_refused", "Task not found"):
        await say(text="blue", task_id="anothers")


async def test_cancelling_a_plain_call_cancels_the_agents_task(nodes, net, poet):
    ada = await net.open_service("ada")
    task = await ada.tasks.start("bea/poet", "message", {"text": "wait"}, timeout=60)

    async def progress():
        return (await ada.tasks.get(task.id)).progress

    assert await eventually(progress) == "thinking"
    await ada.tasks.cancel(task.id)
    assert await eventually(lambda: poet.cancelled) == [poet.heard[0].task_id]
