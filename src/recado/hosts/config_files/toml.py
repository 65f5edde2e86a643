"""Replacing one table of a TOML file as text. A library's own edit can move the keys around it."""

import re
import tomllib
from contextlib import suppress
from pathlib import Path
from typing import Any

import tomlkit

from recado.errors import RecadoError


def replace(text: str, place: tuple[str, ...], table: object, path: Path) -> str:
    """With None, it is removed. The result is checked to differ in nothing else."""
    edited = _without(text, place)
    if table is not None:
        for key in reversed(place):
            table = {key: table}
        assert isinstance(table, dict)
        block = "\n" * (bool(edited) + (edited[-1:] not in "\n")) + tomlkit.dumps(table)
        edited += block.replace("\n", "\r\n") if "\r\n" in text else block
    with suppress(tomllib.TOMLDecodeError):
        before, after, wanted = tomllib.loads(text), tomllib.loads(edited), table or {}
        _take(before, place)
        if (_take(after, place), after) == (_take(wanted, place), before):
            return edited
    raise RecadoError(
        "bad_settings",
        f"{path} sets {place[0]} inline or by dotted keys, which recado cannot edit safely.",
        f"That file was not changed. Write each entry as a [{place[0]}.NAME] table.",
    )


def _without(text: str, place: tuple[str, ...]) -> str:
    """Comments stay: those at the end of our table are about the next one."""
    name = r"\s*\.\s*".join(rf"[\"']?{re.escape(key)}[\"']?" for key in place)
    kept: list[str] = []
    is_ours = False
    for line in text.splitlines(keepends=True):
        if re.match(r"\s*\[.*\]\s*(#.*)?$", line):
            is_ours = bool(re.match(rf"\s*\[\s*{name}\s*[].]", line))
            if is_ours and kept and not kept[-1].strip():
                kept.pop()
        if not is_ours or not line.strip() or line.lstrip().startswith("#"):
            kept.append(line)
    return "".join(kept)


def _take(document: Any, place: tuple[str, ...]) -> object:
    """Remove what is there, and any table that this leaves empty."""
    key, *rest = place
    if not rest or key not in document:
        return document.pop(key, None)
    found = _take(document[key], tuple(rest))
    if not document[key]:
        del document[key]
    return found
