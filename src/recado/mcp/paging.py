"""Tool results. Some hosts give the model the text and some the structure, so each says it all."""

import json
from collections.abc import Awaitable, Callable, Iterable
from itertools import islice
from typing import Any, NamedTuple

import msgspec
from mcp.types import CallToolResult, TextContent

from recado import limits
from recado.errors import RecadoError

Tool = Callable[..., Awaitable[CallToolResult]]

RESULT_BUDGET = (
    limits.TOOL_RESULT_BYTES - 1800
)  # for entries; the rest is for the notice and the counts

_CUT = "[the rest is cut, since it would not fit in a result]"
_KEYS = 32  # more than any of our own objects has


class Entry(NamedTuple):
    """One message, friend or request, in both forms."""

    text: str
    fields: dict[str, Any]

    @property
    def size(self) -> int:
        """The bytes of the longer form."""
        forms = self.text, json.dumps(self.fields, ensure_ascii=False)
        return max(len(form.encode(errors="replace")) for form in forms) + 2

    def cut_to(self, room: int) -> "Entry":
        """The same, with its longest texts and lists cut until it fits, and marked `cut`."""
        entry, longest = self, room
        while entry.size > room and longest:
            text = self.text.encode(errors="replace")[: room - 100].decode(errors="ignore")
            text = text if text == self.text else f"{text}\n{_CUT}"
            entry = Entry(text, _clipped(self.fields, longest) | {"cut": True})
            longest //= 2
        return entry


class EntryPage(NamedTuple):
    entries: list[Entry]
    next_offset: int | None


def fields_of(result: object, **changed: object) -> dict[str, Any]:
    return {**msgspec.to_builtins(result), **changed}


def result(fields: dict[str, Any], text: str = "", *notices: str | None) -> CallToolResult:
    """`notices` are our own words to the model, and never hold a friend's."""
    notice = " ".join(filter(None, notices))
    room = limits.TOOL_RESULT_BYTES - Entry(notice, {"notice": notice}).size
    text, fields = Entry(text, fields).cut_to(max(room, limits.KIB))
    return CallToolResult(
        content=[TextContent(text="\n\n".join(filter(None, [text, notice])))],
        structured_content={**fields, "notice": notice} if notice else fields,
    )


def failure(error: RecadoError) -> CallToolResult:
    whole = Entry(f"Error {error.code}: {error}", error.to_json())
    text, fields = whole.cut_to(limits.TOOL_RESULT_BYTES)
    return CallToolResult(
        content=[TextContent(text=text)], structured_content=fields, is_error=True
    )


def offline(problem: RecadoError | None) -> str | None:
    return f"This may be out of date. {problem}" if problem else None


def page(entries: Iterable[Entry], offset: int, *, has_more: bool = False) -> EntryPage:
    """As many of the entries from `offset` on as fit, and always one, so that paging advances."""
    shown: list[Entry] = []
    room = RESULT_BUDGET
    for whole in entries:
        entry = whole.cut_to(RESULT_BUDGET)
        room -= entry.size
        if room < 0 and shown:
            return EntryPage(shown, offset + len(shown))
        shown.append(entry)
    return EntryPage(shown, offset + len(shown) if has_more and shown else None)


def _clipped(value: Any, longest: int) -> Any:
    """A JSON value with no text over `longest` characters, and lists cut in proportion."""
    if isinstance(value, dict):
        kept = islice(value.items(), max(longest // 16, _KEYS))
        return {key: _clipped(inner, longest) for key, inner in kept}
    if isinstance(value, list | tuple):
        return [_clipped(inner, longest) for inner in value[: max(longest // 16, 1)]]
    return value[:longest] if isinstance(value, str) else value
