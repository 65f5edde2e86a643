"""One friend cannot see, continue or cancel what is another's, or the owner's."""

import pytest
from a2a.types import TaskState
from a2a.utils import errors
from aiohttp import web
from support import eventually
from support.evidence import value
from support.refusals import refused


@pytest.fixture
async def callers(net, poet, stack, connect):
    bea, *friends = await net.friends("bea", "ada", "cid")
    await stack.enter_async_context(bea.expose_a2a(poet.url, "poet", to=["ada", "cid"]))
    return [await connect(node) for node in friends]


def message(**fields):
    return {"messageId": "m", "role": "ROLE_USER", "parts": [{"text": "mine now"}], **fields}


async def test_anothers_task_is_like_one_that_does_not_exist(callers, poet, caller_at):
    ada, cid = callers
    adas, owners = await ada.send("ask"), await (await caller_at(poet.url)).send("ask")
    unknown = await cid.rpc("GetTask", id="no such task")
    assert unknown["error"]["code"] == -32001
    for id in (adas.id, owners.id):
        for method in ("GetTask", "CancelTask", "SubscribeToTask"):
            assert await cid.rpc(method, id=id) == unknown
        for naming in ("taskId", "task_id", "referenceTaskIds", "reference_task_ids"):
            sent = message(**{naming: [id] if naming.endswith("s") else id})
            assert await cid.rpc("SendMessage", message=sent) == unknown
            assert await cid.rpc("SendStreamingMessage", message=sent) == unknown
    assert (len(poet.heard), poet.cancelled) == (2, [])
    await ada.send("echo", reference_task_ids=[adas.id])
    assert poet.heard[-1].reference_task_ids == [adas.id]


async def test_a_context_of_the_same_name_is_another_context(callers, poet):
    ada, cid = callers
    for context in ((await ada.send("echo")).context_id, "chosen"):
        tasks = [await each.send("echo", context_id=context) for each in (ada, cid, cid)]
        adas, cids, cids_again = [heard.context_id for heard in poet.heard[-3:]]
        assert adas != cids == cids_again
        assert {task.context_id for task in tasks} == {context}
        assert {each.context_id for each in tasks[1].history} == {context}
        listed = await cid.list(context_id=context)
        assert {task.id for task in listed.tasks} == {task.id for task in tasks[1:]}


async def test_a_list_and_its_pages_hold_only_ones_own(callers, monkeypatch):
    monkeypatch.setattr("recado.a2a.limits.LARGEST_PAGE", 3)  # so that the agent's list has pages
    ada, cid = callers
    assert (await cid.list()).total_size == 0
    pairs = [(await ada.send("echo"), await cid.send("echo")) for _ in range(5)]
    pages = [await ada.list(page_size=2)]
    while pages[-1].next_page_token:
        pages.append(await ada.list(page_size=2, page_token=pages[-1].next_page_token))
    assert [(len(page.tasks), page.total_size) for page in pages] == [(2, 5), (2, 5), (1, 5)]
    assert [task.id for page in pages for task in page.tasks] == [a.id for a, _ in pairs[::-1]]
    borrowed = await cid.list(page_token=pages[0].next_page_token)
    assert {task.id for task in borrowed.tasks} == {c.id for _, c in pairs[:3]}
    assert not (await cid.list(context_id=pairs[0][0].context_id)).tasks
    assert not (await ada.list(status=TaskState.TASK_STATE_WORKING)).tasks
    assert not pages[0].tasks[0].artifacts
    assert (await ada.list(include_artifacts=True)).tasks[0].artifacts
    with pytest.raises(errors.InvalidParamsError):
        await ada.list(page_token="nonsense")


async def test_a_page_is_cut_to_what_fits_in_a_message(ada):
    for _ in range(2):
        await ada.send("files 500000")
    first = await ada.list(include_artifacts=True)
    second = await ada.list(include_artifacts=True, page_token=first.next_page_token)
    assert (len(first.tasks), len(second.tasks), second.next_page_token) == (1, 1, "")


async def test_owners_are_remembered_after_a_restart(net, poet, stack, connect):
    bea, *friends = await net.friends("bea", "ada", "cid")
    async with bea.expose_a2a(poet.url, "poet", to=["ada", "cid"]):
        ada, cid = [await connect(node) for node in friends]
        task = await ada.send("ask", context_id="chosen")
    await net.close(bea)
    bea = await net.open("bea")
    await stack.enter_async_context(bea.expose_a2a(poet.url, "poet", to=["ada", "cid"]))
    with pytest.raises(errors.TaskNotFoundError):
        await cid.get(task.id)
    assert (await ada.send("blue", task_id=task.id, context_id="chosen")).id == task.id


async def test_an_agent_that_answers_with_anothers_task_is_not_passed_on(net, stack, fake, connect):
    async def same_task(_):
        return web.json_response({"result": {"task": {"id": "1", "status": {}}}})

    agent, (bea, *friends) = await fake(), await net.friends("bea", "ada", "cid")
    agent.answer = same_task
    await stack.enter_async_context(bea.expose_a2a(agent.url, "poet", to=["ada", "cid"]))
    ada, cid = [await connect(node) for node in friends]
    assert (await ada.send("echo")).id == "1"
    with pytest.raises(errors.InvalidAgentResponseError, match="not yours"):
        await cid.send("echo")


async def test_a_call_is_read_only_by_who_opened_it_and_they_open_only_so_many(net, poet, stack):
    bea, _, _ = await net.friends("bea", "ada", "cid")
    await stack.enter_async_context(bea.expose_a2a(poet.url, "poet", to=["ada", "cid"]))
    ada, cid = [await net.open_service(name) for name in ("ada", "cid")]

    async def step(who, **payload):
        return (await who.call("bea/poet", "a2a-1.0", {"wait": 0, **payload}, 20)).value

    params = {"message": message(parts=[{"text": "wait"}])}
    opened = [
        await step(ada, step="open", call=str(n), method="SendMessage", params=params)
        for n in range(33)
    ]
    assert [bool(answer["error"]) for answer in opened] == [False] * 32 + [True]
    assert (await step(cid, step="read", call="0"))["error"]
    assert not (await step(ada, step="read", call="0"))["error"]
    with refused("action_refused", "Use `message`"):
        await step(ada, step="other")


async def test_only_a_grant_opens_the_agent_and_revoking_closes_it(
    net, poet, stack, connect, monkeypatch
):
    monkeypatch.setattr("recado.a2a.limits.READ_WAIT", 0.5)
    bea, node, ungranted = await net.friends("bea", "ada", "cid")
    await stack.enter_async_context(bea.expose_a2a(poet.url, "poet", to="ada"))
    ada = await connect(node)
    async with ungranted.connect_a2a("bea/poet") as url:
        card = await ada.http.get(f"{url}/.well-known/agent-card.json")
    assert card.status_code == 502
    assert "has no agent 'poet' for you" in card.json()["error"]["message"]
    stream = ada.stream("count 2")
    await anext(stream)
    bea.revoke("poet")
    with pytest.raises(errors.InternalError, match="has no agent 'poet' for you"):
        await ada.send("echo")
    assert len(poet.heard) == 1
    with pytest.raises(errors.InternalError, match="has no agent 'poet' for you"):
        _ = [each async for each in stream]


async def test_a_removed_friends_ids_are_dropped_at_the_next_start(net, poet, connect):
    bea, *friends = await net.friends("bea", "ada", "cid")
    async with bea.expose_a2a(poet.url, "poet", to=["ada", "cid"]):
        adas, _ = [await (await connect(node)).send("echo") for node in friends]
    await bea.friends.remove("cid")
    async with bea.expose_a2a(poet.url, "poet", to="ada"):
        tasks = "SELECT group_concat(id) FROM owned_ids WHERE kind = 'task'"
        assert value(net.folder / "bea", tasks) == adas.id


async def test_a_task_whose_id_the_agent_uses_again_is_nobodys(net, stack, fake, connect):
    async def answer(request):
        task = {"id": "1", "status": {}}
        is_get = (await request.json())["method"] == "GetTask"
        return web.json_response({"result": task if is_get else {"task": task}})

    agent, (bea, *friends) = await fake(), await net.friends("bea", "ada", "cid")
    agent.answer = answer
    await stack.enter_async_context(bea.expose_a2a(agent.url, "poet", to=["ada", "cid"]))
    ada, cid = [await connect(each) for each in friends]
    await ada.rpc("SendMessage", message=message())
    assert "result" in await ada.rpc("GetTask", id="1")
    assert "error" in await cid.rpc("SendMessage", message=message())
    assert "error" in await ada.rpc("GetTask", id="1")


async def test_revoking_stops_a_message_in_plain_text(net, poet, stack):
    bea, ada = await net.friends("bea", "ada")
    await stack.enter_async_context(bea.expose_a2a(poet.url, "poet", to="ada"))
    task = await ada.tasks.start("bea/poet", "message", {"text": "wait x"})
    await eventually(lambda: poet.heard)
    bea.revoke("poet")
    assert (await ada.tasks.wait(task.id, timeout=20)).state == "interrupted"


async def test_polling_a_large_task_does_not_fill_the_owners_disk(net, ada):
    task = await ada.send("files 700000")
    for _ in range(3):
        await ada.get(task.id)
    stored = "SELECT total(length(body)) FROM messages"
    await eventually(lambda: value(net.folder / "bea", stored) < 100_000)
