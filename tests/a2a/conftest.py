"""An agent and clients of the official SDK, and an agent that misbehaves, all on loopback."""

import asyncio
import socket
from contextlib import AsyncExitStack, nullcontext

import httpx
import pytest
import uvicorn
from a2a import helpers, types
from a2a.client import ClientConfig, create_client
from a2a.server.agent_execution import AgentExecutor
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from aiohttp import web
from starlette.applications import Starlette
from support import eventually

from recado.util.http_server import serving


class Poet(AgentExecutor):
    """The first word of a message says what to do. `go_on` lets those that wait continue."""

    def __init__(self):
        self.go_on, self.store = asyncio.Event(), InMemoryTaskStore()
        self.heard, self.cancelled = [], []

    async def execute(self, context, event_queue):
        self.heard.append(context.message)
        word, _, rest = context.get_user_input().partition(" ")
        if word == "hello":
            greeting = helpers.new_text_message("hello to you", context_id=context.context_id)
            await event_queue.enqueue_event(greeting)
            return
        if context.current_task is None:
            await event_queue.enqueue_event(helpers.new_task_from_user_message(context.message))
        task = TaskUpdater(event_queue, context.task_id, context.context_id)
        if word == "ask":
            await task.requires_input(task.new_agent_message([types.Part(text="Which colour?")]))
            return
        await task.start_work(task.new_agent_message([types.Part(text="thinking")]))
        if word == "wait":
            await self.go_on.wait()
        if word == "count":
            await self._count(task, int(rest))
        elif word == "files":
            for size in rest.split():
                await task.add_artifact([types.Part(raw=b"\xff" * int(size), filename="a.bin")])
        else:
            await task.add_artifact(list(context.message.parts))
        await task.complete()

    async def _count(self, task, count):
        for n in range(count):
            if n == count // 2:
                await self.go_on.wait()
            await task.add_artifact([types.Part(text=f"{n} ")], "numbers", append=n > 0)

    async def cancel(self, context, event_queue):
        self.cancelled.append(context.task_id)
        await TaskUpdater(event_queue, context.task_id, context.context_id).cancel()

    async def start(self):
        listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        interface = types.AgentInterface(
            url=f"{self.url}/rpc", protocol_binding="JSONRPC", protocol_version="1.0"
        )
        card = types.AgentCard(
            name="Poet",
            description=f"Writes verse. See {self.url}/docs",
            version="1",
            supported_interfaces=[interface],
            provider=types.AgentProvider(organization="Poets", url="https://poets.example.org"),
            icon_url="http://192.168.7.7/icon.png",
            documentation_url="http://wiki.internal/poet",
            capabilities=types.AgentCapabilities(streaming=True, push_notifications=True),
            default_input_modes=["text/plain"],
            default_output_modes=["text/plain"],
            skills=[types.AgentSkill(id="ode", name="Odes", description="Of praise", tags=["art"])],
        )
        handler = DefaultRequestHandler(self, self.store, card)
        routes = [*create_agent_card_routes(card), *create_jsonrpc_routes(handler, "/rpc")]
        config = uvicorn.Config(
            Starlette(routes=routes), log_config=None, timeout_graceful_shutdown=1, lifespan="off"
        )
        self._server = uvicorn.Server(config)
        self._server.capture_signals = nullcontext
        self._serving = asyncio.create_task(self._server.serve([listener]))
        await eventually(lambda: self._server.started)

    async def stop(self):
        self.go_on.set()
        self._server.should_exit = True
        await self._serving


class Caller:
    """The SDK's clients for one URL, and plain JSON-RPC for what they would never send."""

    def __init__(self, url, http, plain, streaming):
        self.url, self.http, self.plain, self.streaming = url, http, plain, streaming

    async def send(self, text, **fields):
        (reply,) = [each async for each in self.plain.send_message(self.request(text, **fields))]
        return reply.task if reply.HasField("task") else reply.message

    def stream(self, text, **fields):
        return self.streaming.send_message(self.request(text, **fields))

    def request(self, text, *, parts=(), at_once=False, **fields):
        message = helpers.new_text_message(text, role=types.Role.ROLE_USER)
        message.MergeFrom(types.Message(parts=parts, **fields))
        configuration = types.SendMessageConfiguration(return_immediately=at_once)
        return types.SendMessageRequest(message=message, configuration=configuration)

    async def get(self, id):
        return await self.plain.get_task(types.GetTaskRequest(id=id))

    async def cancel(self, id):
        return await self.plain.cancel_task(types.CancelTaskRequest(id=id))

    async def list(self, **fields):
        return await self.plain.list_tasks(types.ListTasksRequest(**fields))

    def subscribe(self, id):
        return self.streaming.subscribe(types.SubscribeToTaskRequest(id=id))

    async def card(self):
        return await self.http.get(f"{self.url}/.well-known/agent-card.json")

    async def rpc(self, method, **params):
        body = {"jsonrpc": "2.0", "id": "mine", "method": method, "params": params}
        answer = (await self.http.post(self.url, json=body, headers={"A2A-Version": "1.0"})).json()
        assert answer["id"] == "mine"
        return answer


class Fake:
    """Has a card, and answers every call with `answer(request)`."""

    def __init__(self):
        self.answer, self.interface, self.requests = None, "http://localhost/", []

    async def handle(self, request):
        self.requests.append(request.path)
        if request.method == "POST":
            return await self.answer(request)
        interface = {"url": self.interface, "protocolBinding": "JSONRPC", "protocolVersion": "1.0"}
        return web.json_response({"name": "Fake", "supportedInterfaces": [interface]})


@pytest.fixture
async def stack(net):
    """Whatever is entered on it ends before the nodes do."""
    async with AsyncExitStack() as entered:
        yield entered


@pytest.fixture
async def poet():
    agent = Poet()
    await agent.start()
    yield agent
    await agent.stop()


@pytest.fixture
def fake(stack):
    async def start():
        agent, app = Fake(), web.Application()
        app.router.add_route("*", "/{path:.*}", agent.handle)
        port = await stack.enter_async_context(serving(app, "127.0.0.1", [0]))
        agent.url = f"http://127.0.0.1:{port}"
        return agent

    return start


@pytest.fixture
def caller_at(stack):
    async def make(url):
        http = await stack.enter_async_context(httpx.AsyncClient(trust_env=False, timeout=30))
        configs = [ClientConfig(streaming=each, httpx_client=http) for each in (False, True)]
        return Caller(url, http, *[await create_client(url, config) for config in configs])

    return make


@pytest.fixture
def connect(stack, caller_at):
    async def make(node, to="bea/poet", **options):
        return await caller_at(await stack.enter_async_context(node.connect_a2a(to, **options)))

    return make


@pytest.fixture
async def nodes(net, poet, stack):
    """Bea, who exposes the poet, and Ada, who is granted it."""
    bea, ada = await net.friends("bea", "ada")
    await stack.enter_async_context(bea.expose_a2a(poet.url, "poet", to="ada"))
    return bea, ada


@pytest.fixture
async def ada(nodes, connect):
    return await connect(nodes[1])
