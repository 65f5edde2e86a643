"""a2a-sdk: JSON-RPC to an echo agent that keeps its tasks in SQLite, in WAL mode."""

import os
import sqlite3
import sys

os.environ["OTEL_INSTRUMENTATION_A2A_SDK_ENABLED"] = "false"  # read when a2a is imported

import httpx
import uvicorn
import uvloop
from a2a import helpers, types
from a2a.client import ClientConfig, create_client
from a2a.server.agent_execution import AgentExecutor, RequestContext
from a2a.server.events import EventQueue
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_jsonrpc_routes
from a2a.server.tasks import DatabaseTaskStore
from common import HOST, TEXT, free_port, keep_asking, measure, ready, role, scratch, wait_for_port
from sqlalchemy.ext.asyncio import create_async_engine
from starlette.applications import Starlette

IN_FLIGHT = 4


class Echo(AgentExecutor):
    """The cheapest task there is: one event, completed already."""

    async def execute(self, context: RequestContext, event_queue: EventQueue) -> None:
        artifact = helpers.new_text_artifact("echo", context.get_user_input())
        done = types.TaskState.TASK_STATE_COMPLETED
        task = helpers.new_task(context.task_id, context.context_id, done, [artifact])
        await event_queue.enqueue_event(task)

    async def cancel(self, context: RequestContext, event_queue: EventQueue) -> None:
        """An echo is over before it could be cancelled."""


def card(port: int) -> types.AgentCard:
    interface = types.AgentInterface(
        url=f"http://{HOST}:{port}/", protocol_binding="JSONRPC", protocol_version="1.0"
    )
    return types.AgentCard(
        name="echo",
        description="echo",
        version="1",
        supported_interfaces=[interface],
        capabilities=types.AgentCapabilities(streaming=False),
        default_input_modes=["text/plain"],
        default_output_modes=["text/plain"],
        skills=[types.AgentSkill(id="echo", name="echo", description="echo", tags=["echo"])],
    )


def serve(port: int, folder: str) -> None:
    sqlite3.connect(f"{folder}/tasks.db").execute("PRAGMA journal_mode = WAL")
    store = DatabaseTaskStore(create_async_engine(f"sqlite+aiosqlite:///{folder}/tasks.db"))
    app = Starlette(
        routes=create_jsonrpc_routes(DefaultRequestHandler(Echo(), store, card(port)), "/")
    )
    ready()
    uvicorn.run(app, host=HOST, port=port, log_level="error", access_log=False)


async def drive(port: int, server: int) -> None:
    async with httpx.AsyncClient(trust_env=False, timeout=30) as http:
        client = await create_client(card(port), ClientConfig(streaming=False, httpx_client=http))

        async def ask() -> None:
            message = helpers.new_text_message(TEXT, role=types.Role.ROLE_USER)
            request = types.SendMessageRequest(message=message)
            replies = [reply async for reply in client.send_message(request)]
            assert helpers.get_stream_response_text(replies[-1]) == TEXT

        await measure(ask, keep_asking(ask, IN_FLIGHT), server)


def main() -> None:
    port = free_port()
    with scratch() as folder, role(port, folder) as server:
        wait_for_port(port)
        uvloop.run(drive(port, server))


if __name__ == "__main__":
    match sys.argv[1:]:
        case [port, folder]:
            serve(int(port), folder)
        case _:
            main()
