"""Values that survive JSON unchanged, within the limits of one message."""

import math
from typing import Any

import msgspec

from recado import limits
from recado.bus import models
from recado.errors import RecadoError, quoted

_CONTAINERS, _SCALARS = (dict, list, tuple), (str, int, float)


def encode(value: object, what: str) -> bytes:
    """Check a value and encode it as JSON. `what` names it in an error."""
    check(value, what)
    try:
        encoded = msgspec.json.encode(value, enc_hook=models.dumped)
    except (TypeError, ValueError):
        raise _not_json(what, "holds text that is not Unicode, or too long a number") from None
    if len(encoded) > limits.TEXT_BYTES:
        raise _too_large(what)
    return encoded


def parse(text: str | bytes, what: str) -> Any:
    """Parse JSON text that is within the limits of one message. `what` names it in an error."""
    if len(text) > limits.TEXT_BYTES + limits.META_BYTES:
        raise _too_large(what)
    try:
        return msgspec.json.decode(text)
    except RecursionError:
        raise _too_deep(what) from None
    except ValueError as error:
        raise _not_json(what, f"cannot be parsed ({error})") from None


def check(value: object, what: str) -> None:
    """Raise unless JSON can hold the value unchanged, and say where it cannot.

    An encoder would turn a set, a date or NaN into something else, and say nothing.
    """
    bytes_left = limits.TEXT_BYTES  # counted as we go, so that a huge value is refused quickly
    path: list[object] = []

    def place() -> str:
        steps = (quoted(step, 20) if isinstance(step, str) else step for step in path)
        return what + "".join(f"[{step}]" for step in steps)

    def visit(part: object) -> None:
        nonlocal bytes_left
        bytes_left -= 1 + (len(part) if isinstance(part, str) else 0)
        if bytes_left < 0:
            raise _too_large(what)
        if isinstance(part, _CONTAINERS):
            if len(path) == limits.NESTING:
                raise _too_deep(what)
            for key, inner in part.items() if isinstance(part, dict) else enumerate(part):
                if isinstance(part, dict) and not isinstance(key, str):
                    raise _not_json(place(), f"has a key of type {type(key).__name__}")
                path.append(key)
                visit(inner)
                path.pop()
        elif isinstance(part, float) and not math.isfinite(part):
            raise _not_json(place(), f"is {part}")
        elif part is not None and not isinstance(part, _SCALARS):
            if (plain := models.dumped(part)) is part:
                raise _not_json(place(), f"is of type {type(part).__name__}")
            visit(plain)

    visit(value)


def _not_json(place: str, fault: str) -> RecadoError:
    return RecadoError(
        "not_json",
        f"This is not JSON: {place} {fault}.",
        "Use objects with string keys, lists, strings, finite numbers, true, false and null.",
    )


def _too_large(what: str) -> RecadoError:
    return RecadoError(
        "payload_too_large", f"The {what} is over the limit of 1 MiB.", "Send it in parts."
    )


def _too_deep(what: str) -> RecadoError:
    return RecadoError(
        "payload_too_deep",
        f"The {what} is nested more than {limits.NESTING} deep, or contains itself.",
        "Flatten it.",
    )
