"""An A2A call through the bridge, against the direct call's time plus 1.5 of recado's ask.

The official SDK is at both ends. The three kinds of call take turns, so they share the same load.
"""

import asyncio
import json
import os
import statistics
import sys
import time

os.environ["OTEL_INSTRUMENTATION_A2A_SDK_ENABLED"] = "false"  # read when a2a is imported

import httpx
import uvicorn
import uvloop
from a2a import helpers, types
from a2a.client import ClientConfig, create_client
from a2a.server.agent_execution import AgentExecutor, RequestContext
from a2a.server.events import EventQueue
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes
from a2a.server.tasks import InMemoryTaskStore
from common import HOST, TEXT, Ask, free_port, ready, role, wait_for_port
from staging import relay_process
from starlette.applications import Starlette

from recado import Node, create_bus, register_agent

WARM_UP, CALLS = 50, 500
ASKS_ALLOWED = 1.5


class Echo(AgentExecutor):
    async def execute(self, context: RequestContext, event_queue: EventQueue) -> None:
        artifact = helpers.new_text_artifact("echo", context.get_user_input())
        done = types.TaskState.TASK_STATE_COMPLETED
        task = helpers.new_task(context.task_id, context.context_id, done, [artifact])
        await event_queue.enqueue_event(task)

    async def cancel(self, context: RequestContext, event_queue: EventQueue) -> None:
        """An echo is over before it could be cancelled."""


def serve_agent(port: int) -> None:
    interface = types.AgentInterface(
        url=f"http://{HOST}:{port}/", protocol_binding="JSONRPC", protocol_version="1.0"
    )
    card = types.AgentCard(
        name="echo",
        description="echo",
        version="1",
        supported_interfaces=[interface],
        capabilities=types.AgentCapabilities(streaming=False),
        default_input_modes=["text/plain"],
        default_output_modes=["text/plain"],
        skills=[types.AgentSkill(id="echo", name="echo", description="echo", tags=["echo"])],
    )
    handler = DefaultRequestHandler(Echo(), InMemoryTaskStore(), card)
    app = Starlette(routes=[*create_agent_card_routes(card), *create_jsonrpc_routes(handler, "/")])
    ready()
    uvicorn.run(app, host=HOST, port=port, log_level="error", access_log=False)


async def echo(payload: dict[str, str]) -> dict[str, str]:
    return payload


async def expose(folder: str, relay: str, link: str, agent_url: str) -> None:
    bus = create_bus()
    register_agent(bus, "plain", {"echo": echo})
    async with Node.open(f"{folder}/b", name="b", relay=relay, bus=bus) as node:
        await node.friends.add(link, name="a")
        node.expose("plain", to="a")
        async with node.expose_a2a(agent_url, "echo", to="a"):
            await node.send("a", "hello")
            ready()
            await asyncio.Event().wait()


async def sender(http: httpx.AsyncClient, url: str) -> Ask:
    client = await create_client(url, ClientConfig(streaming=False, httpx_client=http))

    async def send() -> None:
        message = helpers.new_text_message(TEXT, role=types.Role.ROLE_USER)
        request = types.SendMessageRequest(message=message)
        replies = [reply async for reply in client.send_message(request)]
        assert helpers.get_stream_response_text(replies[-1]) == TEXT

    return send


async def medians(calls: dict[str, Ask]) -> dict[str, float]:
    times: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(WARM_UP + CALLS):
        for name, call in calls.items():
            start = time.perf_counter()
            await call()
            times[name].append((time.perf_counter() - start) * 1e3)
    return {name: statistics.median(each[WARM_UP:]) for name, each in times.items()}


async def drive(folder: str, relay: str, agent_url: str) -> dict[str, float]:
    bus = create_bus()

    async def ask() -> None:
        assert (await bus.ask("b/plain", "echo", {"text": TEXT}, timeout=30))["text"] == TEXT

    async with Node.open(f"{folder}/a", name="a", relay=relay, bus=bus) as node:
        await node.sync()
        with role("expose", folder, relay, (await node.friends.invite()).link, agent_url):
            await anext(node.inbox())
            async with (
                node.connect_a2a("b/echo") as url,
                httpx.AsyncClient(trust_env=False, timeout=30) as http,
            ):
                direct, bridged = await sender(http, agent_url), await sender(http, url)
                return await medians({"direct_ms": direct, "ask_ms": ask, "bridged_ms": bridged})


def main() -> None:
    port = free_port()
    with relay_process() as (folder, relay, _), role("agent", port):
        wait_for_port(port)
        found = uvloop.run(drive(folder, relay, f"http://{HOST}:{port}"))
    found["allowed_ms"] = found["direct_ms"] + ASKS_ALLOWED * found["ask_ms"]
    found["asks_added"] = (found["bridged_ms"] - found["direct_ms"]) / found["ask_ms"]
    print(json.dumps({name: round(figure, 2) for name, figure in found.items()}))
    if found["bridged_ms"] > found["allowed_ms"]:
        sys.exit("The bridge is slower than it is allowed to be.")


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["agent", port]:
            serve_agent(int(port))
        case ["expose", *arguments]:
            uvloop.run(expose(*arguments))
        case _:
            main()
