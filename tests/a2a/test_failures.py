"""An agent that is down, slow or talks nonsense, and requests that the endpoint refuses."""

import json

import pytest
from a2a import types
from a2a.utils import errors
from aiohttp import web
from support.refusals import refused

TASK = {"task": {"id": "1", "status": {"state": "TASK_STATE_WORKING"}}}


@pytest.fixture
def behind(net, stack, connect):
    async def expose(agent, **options):
        bea, ada = await net.friends("bea", "ada")
        await stack.enter_async_context(bea.expose_a2a(agent.url, "poet", to="ada", **options))
        return await connect(ada)

    return expose


def always(**response):
    async def answer(_):
        return web.Response(**response)

    return answer


async def test_an_agent_that_is_down(ada, poet):
    await poet.stop()
    with pytest.raises(errors.InternalError, match="cannot be reached") as raised:
        await ada.send("echo")
    assert raised.value.data == {"recado": "agent_down"}
    assert "127.0.0.1" not in str(raised.value)


async def test_an_agent_that_is_slow(poet, behind):
    ada = await behind(poet, timeout=2)
    with pytest.raises(errors.InternalError, match="silent for 2 s"):
        await ada.send("wait")


async def test_a_friend_who_is_away(net, poet, connect):
    bea, node = await net.friends("bea", "ada")
    async with bea.expose_a2a(poet.url, "poet", to="ada"):
        ada = await connect(node, timeout=3)
    with pytest.raises(errors.InternalError) as raised:
        await ada.send("echo")
    assert raised.value.data == {"recado": "timeout"}


async def test_a_stream_says_so_when_the_exposing_side_stops(net, poet, connect):
    bea, node = await net.friends("bea", "ada")
    async with bea.expose_a2a(poet.url, "poet", to="ada"):
        ada = await connect(node)
        stream = ada.stream("wait")
        task = (await anext(stream)).task
    async with bea.expose_a2a(poet.url, "poet", to="ada"):
        with pytest.raises(errors.InternalError):
            _ = [each async for each in stream]
        following = ada.subscribe(task.id)
        await anext(following)
        poet.go_on.set()
        last = [each async for each in following][-1]
    assert last.status_update.status.state == types.TaskState.TASK_STATE_COMPLETED


async def test_an_agent_that_answers_nonsense(fake, behind):
    agent = await fake()
    ada = await behind(agent)
    deep = "[" * 70 + "]" * 70
    for response in [
        {"text": "<html>"},
        {"body": b'"\xff"'},
        {"status": 500, "text": "Traceback"},
        {"text": "[]"},
        {"text": '{"result": 7}'},
        {"text": '{"result": {}}'},
        {"text": '{"error": "no"}'},
        {"text": '{"result": {"task": {"id": 7, "status": {}}}}'},
        {"text": f'{{"result": {{"message": {{"metadata": {deep}}}}}}}'},
        {"text": "[" * 100_000},
        {"content_type": "text/event-stream", "text": ""},
        {"content_type": "text/event-stream", "text": "data: nonsense\n\n"},
    ]:
        agent.answer = always(**response)
        for method in ("SendMessage", "SendStreamingMessage"):
            answer = await ada.rpc(method, message={"messageId": "1"})
            assert answer["error"]["code"] == -32006, response


async def test_a_stream_that_breaks_off_ends_with_an_error(fake, behind):
    agent = await fake()
    text = f"data: {json.dumps({'result': TASK})}\r\n\r\ndata: {{"
    agent.answer = always(content_type="text/event-stream", text=text)
    ada = await behind(agent)
    body = {"jsonrpc": "2.0", "id": 1, "method": "SendStreamingMessage"}
    response = await ada.http.post(ada.url, json={**body, "params": {"message": {"parts": []}}})
    lines = [line for line in response.text.splitlines() if line.startswith("data: ")]
    first, last = [json.loads(line.removeprefix("data: ")) for line in lines]
    assert (first["result"], last["error"]["code"]) == (TASK, -32006)


async def test_a_part_past_the_limit_gets_a_clear_error(ada, poet):
    for size in (800_000, 7_000_000):
        with pytest.raises(errors.InvalidParamsError, match="limit of 1 MiB"):
            await ada.send("echo", parts=[types.Part(raw=bytes(size))])
    assert poet.heard == []
    with pytest.raises(errors.InvalidAgentResponseError, match="limit of 1 MiB"):
        await ada.send("files 800000")
    with pytest.raises(errors.InvalidAgentResponseError, match="limit of 1 MiB"):
        _ = [each async for each in ada.stream("files 7000000")]


async def test_only_the_owners_url_is_reached(fake, behind, monkeypatch):
    agent, elsewhere = await fake(), await fake()
    monkeypatch.setenv("HTTP_PROXY", elsewhere.url)
    agent.interface = f"{elsewhere.url}/rpc"
    agent.answer = always(status=307, headers={"Location": elsewhere.url})
    with pytest.raises(errors.InvalidAgentResponseError, match="redirect"):
        await (await behind(agent)).send("echo")
    assert (agent.requests[-1], elsewhere.requests) == ("/rpc", [])


async def test_only_known_fields_and_headers_reach_the_agent(fake, behind):
    async def note(request):
        seen.append((request.headers, await request.json()))
        return web.json_response({"result": TASK})

    agent, seen = await fake(), []
    agent.answer = note
    ada = await behind(agent)
    ada.http.headers.update({"Authorization": "Bearer ada", "A2A-Extensions": "urn:x"})
    await ada.rpc("SendMessage", tenant="other", message={"message_id": "1", "TaskID": "2"})
    ((headers, body),) = seen
    assert body["params"] == {"message": {"messageId": "1"}}
    assert (headers.get("Authorization"), headers["A2A-Extensions"]) == (None, "urn:x")


async def test_the_endpoint_refuses_strangers_and_web_pages(ada, poet):
    origin, _, secret = ada.url.rpartition("/")
    message = {"messageId": "1", "role": "ROLE_USER", "parts": [{"text": "echo"}]}
    body = {"jsonrpc": "2.0", "id": 1, "method": "SendMessage", "params": {"message": message}}
    for url, headers in [
        (origin, {}),
        (f"{origin}/{secret[:-1]}", {}),
        (f"{origin}/é", {}),
        (ada.url, {"Host": f"rebound.example:{origin.rpartition(':')[2]}"}),
        (ada.url, {"Origin": origin}),
        (ada.url, {"Origin": "null"}),
        (ada.url, {"Sec-Fetch-Site": "cross-site"}),
    ]:
        card = await ada.http.get(f"{url}/.well-known/agent-card.json", headers=headers)
        call = await ada.http.post(url, json=body, headers=headers)
        assert (card.status_code, call.status_code) == (403, 403)
        assert secret not in card.text
    assert poet.heard == []
    assert "result" in (await ada.http.post(ada.url, json=body)).json()


async def test_a_bad_request_gets_its_own_error(ada):
    def rpc(method, params):
        return json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})

    for body, headers, code in [
        ("{", {}, -32700),
        (b'{"method": "\xff"}', {}, -32700),
        ("[]", {}, -32600),
        ('{"jsonrpc": "1.0", "method": "GetTask"}', {}, -32600),
        (rpc("message/send", {}), {}, -32601),
        (rpc("GetTask", []), {}, -32602),
        (rpc("GetTask", {}), {}, -32602),
        (rpc("GetTask", {"id": ["1"]}), {}, -32602),
        (rpc("ListTasks", {"pageSize": 101}), {}, -32602),
        (rpc("SendMessage", {"message": {"contextId": "x" * 300}}), {}, -32602),
        (rpc("GetExtendedAgentCard", {}), {}, -32004),
        (rpc("ListTasks", {}), {"Content-Type": "text/plain"}, -32005),
        (rpc("ListTasks", {}), {"A2A-Version": "0.3"}, -32009),
    ]:
        headers = {"Content-Type": "application/json", **headers}
        answer = await ada.http.post(ada.url, content=body, headers=headers)
        assert answer.json()["error"]["code"] == code, body


async def test_bad_arguments_get_clear_errors(net, poet):
    bea, ada = await net.friends("bea", "ada")
    for code, opening in [
        ("bad_agent_url", bea.expose_a2a("localhost:9", "poet", "ada")),
        ("no_a2a_agent", bea.expose_a2a(f"{poet.url}/nothing", "poet", "ada")),
        ("unknown_friend", bea.expose_a2a(poet.url, "poet", "nobody")),
        ("bad_agent_id", bea.expose_a2a(poet.url, "a/b", "ada")),
        ("bad_timeout", bea.expose_a2a(poet.url, "poet", "ada", timeout=0)),
        ("bad_address", ada.connect_a2a("bea")),
        ("unknown_friend", ada.connect_a2a("nobody/poet")),
        ("bad_port", ada.connect_a2a("bea/poet", port=70_000)),
        ("cannot_listen", ada.connect_a2a("bea/poet", port=int(poet.url.rpartition(":")[2]))),
    ]:
        with refused(code):
            await opening.__aenter__()
