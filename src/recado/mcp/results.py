"""Tool results. Some hosts give the model the text and some the structure, so each says it all."""

import json
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

import msgspec
from mcp.types import CallToolResult, TextContent

from recado import limits
from recado.errors import RecadoError

Tool = Callable[..., Awaitable[CallToolResult]]

ROOM = limits.TOOL_RESULT_CHARS - 1800  # for entries; the rest is for the notice and the counts


class Entry(NamedTuple):
    """One message, friend or request, in both forms."""

    text: str
    fields: dict[str, Any]

    @property
    def size(self) -> int:
        return max(len(self.text), len(json.dumps(self.fields, ensure_ascii=False))) + 2


def fields_of(result: object, **changed: object) -> dict[str, Any]:
    return {**msgspec.to_builtins(result), **changed}


def result(fields: dict[str, Any], text: str = "", *notices: str | None) -> CallToolResult:
    """`notices` are our own words to the model, and never hold a friend's."""
    notice = " ".join(filter(None, notices))
    return CallToolResult(
        content=[TextContent(text="\n\n".join(filter(None, [text, notice])))],
        structured_content={**fields, "notice": notice} if notice else fields,
    )


def failure(error: RecadoError) -> CallToolResult:
    return CallToolResult(
        content=[TextContent(text=f"Error {error.code}: {error}")],
        structured_content=error.to_json(),
        is_error=True,
    )


def offline(problem: RecadoError | None) -> str | None:
    return f"This may be out of date. {problem}" if problem else None


def first_that_fit(entries: list[Entry]) -> list[Entry]:
    room = ROOM
    return [entry for entry in entries if (room := room - entry.size) >= 0]
