"""What the demos are played on: a real relay, and real MCP servers that a script drives."""

import asyncio
import json
import sys
import textwrap
from asyncio.subprocess import PIPE
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from mcp import Client, StdioServerParameters
from mcp.types import ElicitRequestParams, ElicitResult, TextContent
from rich.console import Console

from recado.errors import RecadoError

_RECADO = [sys.executable, "-m", "recado"]

console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)


class ScriptedAgent:
    def __init__(self, owner: str, client: Client) -> None:
        self._owner = owner
        self._client = client

    async def call(self, tool: str, **arguments: object) -> dict[str, Any]:
        shown = ", ".join(f"{name}={json.dumps(value)}" for name, value in arguments.items())
        console.print(f"  {self._owner}'s agent: {tool}({shown})", style="cyan")
        fields, text = await self.quietly(tool, **arguments)
        indented(text)
        return fields

    async def quietly(self, tool: str, **arguments: object) -> tuple[dict[str, Any], str]:
        result = await self._client.call_tool(tool, arguments)
        fields: dict[str, Any] = result.structured_content or {}
        if result.is_error:
            raise RecadoError(**fields["error"])
        return fields, "\n".join(c.text for c in result.content if isinstance(c, TextContent))

    async def next_request(self) -> str:
        while not (await self.quietly("list_friends"))[0]["requests"]:
            await asyncio.sleep(0.05)
        return str((await self.call("list_friends"))["requests"][0]["id"])

    async def await_job(self, id: str, state: str) -> None:
        while (await self.quietly("jobs", action="show", id=id))[0]["state"] != state:
            await asyncio.sleep(0.05)

    async def expect(self, text: str) -> None:
        inbox = await self.call("read_inbox", wait_seconds=20)
        if [message["text"] for message in inbox["messages"]] != [text]:
            raise failed("a message did not arrive")


@asynccontextmanager
async def agent(owner: str, folder: Path, url: str) -> AsyncIterator[ScriptedAgent]:
    async def dialog(context: object, params: ElicitRequestParams) -> ElicitResult:
        console.print(f"    A dialog opens for {owner}:", style="yellow")
        indented(params.message, "yellow")
        console.print(f"    {owner} chooses: accept (this demo plays that part)", style="yellow")
        return ElicitResult(action="accept", content={"answer": "accept"})

    settings = {"RECADO_HOME": str(folder / owner), "RECADO_NAME": owner, "RECADO_RELAY": url}
    settings["RECADO_DESKTOP"] = "off"
    server = StdioServerParameters(command=_RECADO[0], args=[*_RECADO[1:], "mcp"], env=settings)
    async with Client(server, elicitation_callback=dialog) as client:
        yield ScriptedAgent(owner, client)


@asynccontextmanager
async def relay(database: Path) -> AsyncIterator[str]:
    command = [*_RECADO, "relay", "--port", "0", "--db", str(database), "--json"]
    process = await asyncio.create_subprocess_exec(*command, stdout=PIPE, stderr=PIPE)
    try:
        started = json.loads((process.stdout and await process.stdout.readline()) or "{}")
        if "url" not in started:
            _, log = await process.communicate()
            raise failed(f"its relay did not start: {started or log.decode().strip()}")
        yield started["url"]
    finally:
        if process.returncode is None:
            process.terminate()
        await process.communicate()


def scene(line: str) -> None:
    console.print(f"\n{line}", style="bold")


def indented(text: str, style: str | None = None) -> None:
    for line in filter(None, text.splitlines()):
        wrapped = textwrap.wrap(line, max(console.width - 6, 94), break_on_hyphens=False)
        console.print(textwrap.indent("\n".join(wrapped), " " * 6), style=style)


def failed(what: str) -> RecadoError:
    return RecadoError("demo_failed", f"The demo stopped: {what}.", "Please report this.")
