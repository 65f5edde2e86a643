"""The official SDK's client and agent, with the bridge between them."""

import asyncio
import json
from contextlib import aclosing

import pytest
from a2a import types
from a2a.server.context import ServerCallContext
from a2a.types import TaskState
from a2a.utils import errors
from support import eventually
from support.nodes import befriend
from support.slow_link import SlowLink

from recado.a2a import limits


def numbers_in(events):
    updates = [each.artifact_update for each in events if each.HasField("artifact_update")]
    return [int(update.artifact.parts[0].text) for update in updates]


async def test_a_message_gets_a_message_or_a_task(ada):
    assert (await ada.send("hello")).parts[0].text == "hello to you"
    task = await ada.send("olá")
    assert task.status.state == TaskState.TASK_STATE_COMPLETED
    assert task.artifacts[0].parts[0].text == "olá"
    assert await ada.get(task.id) == task


async def test_a_file_crosses_both_ways(ada):
    file = types.Part(raw=bytes(range(256)) * 1000, filename="a.png", media_type="image/png")
    assert (await ada.send("echo", parts=[file])).artifacts[0].parts[1] == file


async def test_a_task_that_needs_input_is_continued(ada):
    asked = await ada.send("ask")
    assert asked.status.state == TaskState.TASK_STATE_INPUT_REQUIRED
    assert asked.status.message.parts[0].text == "Which colour?"
    done = await ada.send("blue", task_id=asked.id, context_id=asked.context_id)
    assert (done.id, done.artifacts[0].parts[0].text) == (asked.id, "blue")


async def test_a_stream_has_the_events_of_a_direct_one(ada, poet, caller_at):
    poet.go_on.set()
    direct = [each async for each in (await caller_at(poet.url)).stream("count 300")]
    bridged = [each async for each in ada.stream("count 300")]
    assert numbers_in(bridged) == list(range(300))
    assert [e.WhichOneof("payload") for e in bridged] == [e.WhichOneof("payload") for e in direct]


async def test_a_stream_may_be_far_larger_than_a_message(ada):
    events = [each async for each in ada.stream("files" + " 700000" * 10)]
    sizes = [len(part.raw) for each in events for part in each.artifact_update.artifact.parts]
    assert sizes == [700_000] * 10
    assert [task.id for task in (await ada.list()).tasks] == [events[0].task.id]


async def test_a_stream_outlives_a_cut_link(net, poet, stack, connect):
    with SlowLink(net.relay.url) as link:
        bea, ada = await net.open("bea"), await net.open("ada", relay=link.url)
        await befriend(bea, ada)
        await stack.enter_async_context(bea.expose_a2a(poet.url, "poet", to="ada"))
        stream, events = (await connect(ada)).stream("count 200"), []
        while len(numbers_in(events)) < 100:
            events.append(await anext(stream))
        link.silence()
        link.cut()
        poet.go_on.set()

        async def has_finished():
            task = await poet.store.get(events[0].task.id, ServerCallContext())
            return task.status.state == TaskState.TASK_STATE_COMPLETED

        await eventually(has_finished)
        link.resume()
        events += [each async for each in stream]
        await stack.aclose()
        await net.close(ada)
    assert numbers_in(events) == list(range(200))
    assert events[-1].status_update.status.state == TaskState.TASK_STATE_COMPLETED


async def test_work_may_last_longer_than_the_friend_has_to_answer(nodes, connect, poet):
    _, node = nodes
    sending = asyncio.create_task((await connect(node, timeout=3)).send("wait"))

    async def is_reading():
        return any('"step":"read"' in mail.text for mail in await node.history("bea"))

    await eventually(is_reading)
    poet.go_on.set()
    assert (await sending).status.state == TaskState.TASK_STATE_COMPLETED


async def test_a_running_task_is_followed_and_cancelled(ada, poet):
    task = await ada.send("wait", at_once=True)
    following = ada.subscribe(task.id)
    assert (await anext(following)).task.id == task.id
    assert (await ada.cancel(task.id)).status.state == TaskState.TASK_STATE_CANCELED
    last = [each async for each in following][-1]
    assert last.status_update.status.state == TaskState.TASK_STATE_CANCELED
    assert poet.cancelled == [task.id]


async def test_a_cancel_does_not_wait_behind_messages(ada, poet):
    sending = [asyncio.create_task(ada.send("wait")) for _ in range(limits.OPEN_CALLS + 4)]
    await eventually(lambda: len(poet.heard) == limits.LONG_CALLS)
    assert (await ada.rpc("CancelTask", id="none"))["error"]["code"] == -32001
    poet.go_on.set()
    states = {task.status.state for task in await asyncio.gather(*sending)}
    assert states == {TaskState.TASK_STATE_COMPLETED}


async def test_clients_that_hang_up_leave_nothing_open(ada):
    task = await ada.send("wait", at_once=True)
    body = {"jsonrpc": "2.0", "id": 1, "method": "SubscribeToTask", "params": {"id": task.id}}
    for _ in range(limits.OPEN_CALLS + 2):
        async with (
            ada.http.stream("POST", ada.url, json=body) as response,
            aclosing(response.aiter_lines()) as lines,
        ):
            assert task.id in await anext(lines)


async def test_the_task_of_a_client_that_hung_up_is_still_theirs(nodes, ada, poet):
    sending = asyncio.create_task(ada.send("wait"))
    await eventually(lambda: poet.heard)
    sending.cancel()

    async def is_closed():
        history = await nodes[0].history("ada")
        return any('"step":"close"' in mail.text for mail in history[:-1])

    async def listed():
        return (await ada.list()).tasks

    await eventually(is_closed)
    poet.go_on.set()
    assert [task.id for task in await eventually(listed)] == [poet.heard[0].task_id]


async def test_the_agents_errors_cross_as_they_are(ada, poet, caller_at):
    done = await ada.send("echo")
    with pytest.raises(errors.TaskNotCancelableError):
        await ada.cancel(done.id)
    direct = await caller_at(poet.url)
    direct.url += "/rpc"
    assert await ada.rpc("CancelTask", id=done.id) == await direct.rpc("CancelTask", id=done.id)


async def test_the_card_names_only_the_bridge(nodes, ada, poet):
    card = (await ada.card()).json()
    assert [each["url"] for each in card["supportedInterfaces"]] == [ada.url]
    assert card["capabilities"] == {"streaming": True, "pushNotifications": False}
    assert (card["skills"][0]["name"], card["provider"]["organization"]) == ("Odes", "Poets")
    assert card["provider"]["url"] == "https://poets.example.org"
    crossed = json.dumps([mail.text for mail in await nodes[1].history("bea")])
    assert "Writes verse" in crossed
    assert [each for each in ("127.0.0.1", "192.168", "wiki") if each in crossed] == []


async def test_push_notifications_are_off(ada, poet):
    message, hook = {"messageId": "1", "parts": [{"text": "echo"}]}, {"url": poet.url}
    answers = [
        await ada.rpc("CreateTaskPushNotificationConfig", taskId="1", **hook),
        *[
            await ada.rpc("SendMessage", message=message, configuration={name: hook})
            for name in ("taskPushNotificationConfig", "task_push_notification_config")
        ],
    ]
    assert [answer["error"]["code"] for answer in answers] == [-32003] * 3
    assert poet.heard == []
