"""Serving both revisions of MCP on one pair of pipes.

The SDK keeps a connection to the revision of its first request. But a client that probes with
`server/discover`, and finds a starting server too slow, goes on with `initialize`.
"""

import asyncio
import sys
from contextlib import ExitStack
from typing import IO, Any, cast

import anyio
from anyio.streams.memory import MemoryObjectSendStream
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server
from mcp.shared.message import SessionMessage
from mcp.types import PROTOCOL_VERSION_META_KEY, JSONRPCRequest

from recado import limits
from recado.errors import RecadoError

_Incoming = SessionMessage | Exception


class _BoundedLines:
    """The lines of stdin, refused once they cannot be a host's. The SDK would read any length."""

    def __init__(self) -> None:
        self._strays = 0

    def readline(self) -> str:
        line = sys.stdin.buffer.readline(limits.HOST_INPUT_BYTES + 1)
        if len(line) > limits.HOST_INPUT_BYTES:
            raise _not_mcp(f"a line of more than {limits.HOST_INPUT_BYTES // limits.MIB} MiB")
        self._strays = 0 if line.lstrip().startswith(b"{") else self._strays + 1
        if self._strays > limits.STRAY_LINES:
            raise _not_mcp(f"more than {limits.STRAY_LINES} lines in a row that are no request")
        return line.decode(errors="replace")


def _not_mcp(what: str) -> RecadoError:
    return RecadoError(
        "bad_mcp_input",
        f"The MCP server stops, since stdin has {what}.",
        "A host runs it, after `recado install`. Send anything large as a file.",
    )


async def serve_stdio(server: Server[Any]) -> None:
    """Give each revision a connection of its own, until stdin closes."""
    stdin = anyio.wrap_file(cast(IO[str], _BoundedLines()))
    async with (
        stdio_server(stdin) as (incoming, outgoing),
        outgoing,
        asyncio.TaskGroup() as running,
    ):
        with ExitStack() as open_streams:
            connections: dict[bool, MemoryObjectSendStream[_Incoming]] = {}
            is_stateless = False
            async for item in incoming:
                # A notification or a response belongs with the last request.
                if isinstance(item, SessionMessage) and isinstance(item.message, JSONRPCRequest):
                    is_stateless = _is_stateless(item.message)
                if is_stateless not in connections:
                    sending, receiving = anyio.create_memory_object_stream[_Incoming]()
                    connections[is_stateless] = open_streams.enter_context(sending)
                    options = server.create_initialization_options()
                    running.create_task(server.run(receiving, outgoing.clone(), options))
                await connections[is_stateless].send(item)


def _is_stateless(request: JSONRPCRequest) -> bool:
    """From 2026-07-28 on there is no handshake, and every request names its revision."""
    meta = (request.params or {}).get("_meta")
    names_revision = isinstance(meta, dict) and PROTOCOL_VERSION_META_KEY in meta
    return names_revision and request.method != "initialize"
