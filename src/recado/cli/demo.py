"""The whole story with real parts: a relay, and two MCP servers that this script drives."""

import asyncio
import json
import sys
import tempfile
import textwrap
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from mcp import Client, StdioServerParameters
from mcp.types import ElicitRequestParams, ElicitResult, TextContent
from rich.console import Console

from recado.errors import RecadoError
from recado.relay.sqlite_store import waiting_envelopes

_RECADO = [sys.executable, "-m", "recado"]
_QUESTION = "Phase 1 is merged. Can you review the migration before Friday?"
_ANSWER = "Reviewed. One index is missing on orders.customer_id; the rest is good."
_PATIENCE = 90  # seconds

_console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)


async def play() -> None:
    with tempfile.TemporaryDirectory(prefix="recado-demo-") as temporary:
        folder = Path(temporary)
        async with asyncio.timeout(_PATIENCE), _relay(folder / "relay.db") as url:
            await _story(folder, url)
    _console.print("\nNext: `recado init`, and `recado mcp` in your agent's host.", style="bold")


async def _story(folder: Path, url: str) -> None:
    _scene(f"A relay runs at {url}. Ada and Bea each start an agent.")
    async with _agent("Bea", folder, url) as bea:
        async with _agent("Ada", folder, url) as ada:
            me = await ada.call("whoami")
            _scene("Ada gives Bea the quote, and Bea's agent asks to be friends.")
            await bea.call("add_friend", quote=me["quote"], name="ada", note="About phase 1")
            _scene("Ada's agent sees the request, but only Ada can accept it.")
            await ada.call("accept_friend", request_id=await ada.next_request())
        _scene("Ada goes offline. Bea's agent writes anyway.")
        await bea.quietly("list_friends")
        sent = await bea.call("send_message", to="ada", text=_QUESTION)
        _show_relay(folder)
        _scene("Ada's agent comes back, reads and answers.")
        async with _agent("Ada", folder, url) as ada:
            await ada.expect(_QUESTION)
            await ada.call("send_message", to="bea", text=_ANSWER, reply_to=sent["id"])
        await bea.expect(_ANSWER)
        _scene("Ada's receipt tells Bea what became of the first message.")
        await bea.call("read_history", message_id=sent["id"])


class _Agent:
    def __init__(self, owner: str, client: Client) -> None:
        self._owner = owner
        self._client = client

    async def call(self, tool: str, **arguments: object) -> dict[str, Any]:
        shown = ", ".join(f"{name}={json.dumps(value)}" for name, value in arguments.items())
        _console.print(f"  {self._owner}'s agent: {tool}({shown})", style="cyan")
        fields, text = await self.quietly(tool, **arguments)
        _indented(text)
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

    async def expect(self, text: str) -> None:
        inbox = await self.call("read_inbox", wait_seconds=20)
        if [message["text"] for message in inbox["messages"]] != [text]:
            raise _failed("a message did not arrive")


@asynccontextmanager
async def _agent(owner: str, folder: Path, url: str) -> AsyncIterator[_Agent]:
    async def dialog(context: object, params: ElicitRequestParams) -> ElicitResult:
        _console.print(f"    A dialog opens for {owner}:", style="yellow")
        _indented(params.message, "yellow")
        _console.print(f"    {owner} chooses: accept (this demo plays her part)", style="yellow")
        return ElicitResult(action="accept", content={"answer": "accept"})

    settings = {"RECADO_HOME": str(folder / owner), "RECADO_NAME": owner, "RECADO_RELAY": url}
    settings["RECADO_DESKTOP"] = "off"
    server = StdioServerParameters(command=_RECADO[0], args=[*_RECADO[1:], "mcp"], env=settings)
    async with Client(server, elicitation_callback=dialog) as client:
        yield _Agent(owner, client)


@asynccontextmanager
async def _relay(database: Path) -> AsyncIterator[str]:
    command = [*_RECADO, "relay", "--port", "0", "--db", str(database), "--json"]
    process = await asyncio.create_subprocess_exec(*command, stdout=asyncio.subprocess.PIPE)
    try:
        started = json.loads((process.stdout and await process.stdout.readline()) or "{}")
        if "url" not in started:
            raise _failed("its relay did not start")
        yield started["url"]
    finally:
        if process.returncode is None:
            process.terminate()
        await process.wait()


def _show_relay(folder: Path) -> None:
    _scene("This is what the relay holds for her:")
    envelopes = waiting_envelopes(folder / "relay.db")
    for recipient, body in envelopes:
        _indented(f"for {recipient.hex()[:16]}…  {len(body):,} bytes  {body[:28].hex()}…")
    stored = b"".join(file.read_bytes() for file in folder.glob("relay.db*"))
    if not envelopes or any(word.encode() in stored for word in _QUESTION.split(". ")):
        raise _failed("the relay does not hold what it should")
    _indented(f"Searched its {len(stored):,} bytes on disk: the text is not there.")


def _scene(line: str) -> None:
    _console.print(f"\n{line}", style="bold")


def _indented(text: str, style: str | None = None) -> None:
    for line in filter(None, text.splitlines()):
        wrapped = textwrap.wrap(line, max(_console.width - 6, 94), break_on_hyphens=False)
        _console.print(textwrap.indent("\n".join(wrapped), " " * 6), style=style)


def _failed(what: str) -> RecadoError:
    return RecadoError("demo_failed", f"The demo stopped: {what}.", "Please report this.")
