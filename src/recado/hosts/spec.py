"""What recado needs in a host's settings, as data. Each host's file makes one."""

import os
import shlex
import sys
from pathlib import Path
from typing import Any, NamedTuple

from recado.util.paths import absolute

SERVER = "recado"
FREE_TOOLS = (
    "whoami",
    "list_friends",
    "send_message",
    "read_inbox",
    "read_history",
    "call_action",
    "save_files",
    "rooms",
)
GUARDED_TOOLS = "add_friend", "accept_friend", "remove_friend"
# The owner's commands, and those that make friends, grant, or show keys or held mail.
GUARDED_COMMANDS = (
    *("accept", "add", "agents remove", "backup", "block", "directory publish", "held", "history"),
    *(
        "hook",
        "init",
        "install",
        "invite",
        "job approve",
        "job share",
        "pair",
        "release",
        "remove",
        "restore",
    ),
    *("resume", "room hand-over", "room join", "sento", "serve", "trust", "unblock", "uninstall"),
    *("verify", "console", "--profile"),
)


class Server(NamedTuple):
    """`add` and `remove` are the host's own commands for it, if it has them."""

    file: Path
    place: tuple[str, ...]
    entry: dict[str, Any]
    add: list[str] | None
    remove: list[str] | None


class HostSpec(NamedTuple):
    server: Server
    settings: Path
    hooks: dict[str, list[dict[str, Any]]]  # by event
    permissions: dict[tuple[str, ...], list[str]]  # by the place of their list
    own_files: dict[Path, str]
    afterwards: str


def program() -> list[str]:
    """By its path, since a host's PATH may lack it. -P keeps a project's modules out."""
    python = Path(sys.executable)
    plain = python.with_name("python")
    return [str(plain if plain.exists() and plain.samefile(python) else python), "-P", "-m", SERVER]


def launch(home: Path) -> dict[str, Any]:
    command, *args = program()
    return {"command": command, "args": [*args, "mcp"], "env": {"RECADO_HOME": str(home)}}


def hook(home: Path, *words: str, **options: object) -> dict[str, Any]:
    command = f"RECADO_HOME={shlex.quote(str(home))} {shlex.join([*program(), 'hook', *words])}"
    return {"type": "command", "command": command, **options}


def is_our_hook(entry: object) -> bool:
    return isinstance(entry, dict) and f" -m {SERVER} hook " in str(entry.get("command"))


def folder(variable: str, default: Path) -> Path:
    return absolute(os.environ.get(variable) or default)
