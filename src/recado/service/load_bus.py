"""Finding the bus that `recado serve MODULE:BUS` names."""

import importlib
import sys
import traceback
from pathlib import Path

from recado.bus.bus import MessageBus
from recado.errors import RecadoError, listed, quoted
from recado.util.paths import absolute


def load_bus(typed: str) -> MessageBus:
    """Import MODULE:BUS. MODULE is in this folder, is installed, or is a Python file's path."""
    source, _, name = typed.strip().rpartition(":")
    if not source or not name:
        raise _no_bus(f"{quoted(typed)} does not name a module and a bus in it.")
    path = Path(source)
    folder, module = (path.parent, path.stem) if path.suffix == ".py" else (Path(), source)
    sys.path.insert(0, str(absolute(folder)))
    try:
        contents = vars(importlib.import_module(module))
        found = contents.get(name)
        found = found() if callable(found) else found
    except Exception as error:
        raise _failed(source, error) from None
    if not isinstance(found, MessageBus):
        buses = listed(key for key, value in contents.items() if isinstance(value, MessageBus))
        raise _no_bus(f"{source} has no bus {quoted(name)}. Its buses: {buses or 'none'}.")
    return found


def _no_bus(message: str) -> RecadoError:
    return RecadoError(
        "no_bus", message, "For `bus = create_bus()` in agents.py, write agents:bus."
    )


def _failed(source: str, error: Exception) -> RecadoError:
    """Tell the error in full: it is the owner's own code, and no message has reached it."""
    last = traceback.extract_tb(error.__traceback__)[-1]
    place = "" if "importlib" in last.filename else f" ({last.filename}, line {last.lineno})"
    return RecadoError(
        "bad_module",
        f"{source} could not be loaded. {type(error).__name__}: {error}{place}.",
        "Run this in the module's folder, with a recado that is installed beside its dependencies.",
    )
