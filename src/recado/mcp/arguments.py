"""Tool arguments as models and hosts really send them, made to fit a tool's schema.

Only what has one possible meaning is changed. All else is left for validation to refuse.
"""

import json
import re
from contextlib import suppress
from typing import Any

from recado.errors import RecadoError, quoted

# What hosts add to a tool's schema for their own use: Gemini CLI to every tool, and some
# to each tool that has no arguments.
_HOSTS_OWN = {"wait_for_previous", "random_string"}
# Optional arguments that take text, but for which "null" could never be a value.
_NEVER_WORDS = {"reply_to", "relay", "id", "thread", "project"}
_BEFORE_CAPITAL = re.compile(r"(?<=[a-z])(?=[A-Z])")


def fitted(tool: str, schemas: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    """The arguments that `given` means, where `schemas` describes each that the tool takes."""
    arguments = {}
    for name, value in given.items():
        if name in schemas:
            meant = _fitted(schemas[name], value)
            if meant is not None and not (name in _NEVER_WORDS and _is_blank(meant)):
                arguments[name] = meant
        # The SDK would drop it in silence, and the model would think that it was used.
        elif name not in _HOSTS_OWN and value not in (None, []):
            raise RecadoError(
                "bad_arguments",
                f"{tool} has no argument {quoted(name)}. Nothing was done.",
                f"It takes: {', '.join(schemas) or 'no arguments'}.",
            )
    return arguments


def _fitted(schema: dict[str, Any], value: object) -> object:
    """The value in the schema's type, or None if it stands for a left-out argument."""
    if schema["type"] == "string":
        text = _as_text(value)
        if "enum" in schema and isinstance(text, str):
            return "_".join(re.findall(r"[^\W_]+", _BEFORE_CAPITAL.sub(" ", text).lower())) or None
        return text
    if value is None or _is_blank(value):
        return None
    if schema["type"] == "array":
        return [_as_text(item) for item in _as_list(value) if item not in (None, "")]
    return value.strip() if isinstance(value, str) else value


def _is_blank(value: object) -> bool:
    return isinstance(value, str) and value.strip().lower() in ("", "null", "none")


def _as_text(value: object) -> object:
    if isinstance(value, list) and len(value) <= 1:
        value = value[0] if value else None
    # A host that parses what a model wrote turns the text 404 into a number.
    return json.dumps(value) if isinstance(value, bool | int | float) else value


def _as_list(value: object) -> list[object]:
    if isinstance(value, str) and value.lstrip().startswith("["):
        with suppress(ValueError, RecursionError):  # or else a name like "[draft] plan.md"
            value = json.loads(value)
    return value if isinstance(value, list) else [value]
