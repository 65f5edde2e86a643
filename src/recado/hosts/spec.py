"""What recado needs in a host's settings, as data. Each host's file makes one."""

import os
import shlex
import sys
from pathlib import Path
from typing import Any, NamedTuple

from recado.util.paths import absolute

SERVER = "recado"

# What the MCP server reads from its environment, and so what a host must not keep from it.
PROXY_VARIABLES = "HTTPS_PROXY", "HTTP_PROXY", "https_proxy", "http_proxy"
CERTIFICATE_VARIABLES = "SSL_CERT_DIR", "SSL_CERT_FILE"
VARIABLES = (
    *PROXY_VARIABLES,
    *("NO_PROXY", "no_proxy"),
    *CERTIFICATE_VARIABLES,
    *("DBUS_SESSION_BUS_ADDRESS", "DISPLAY", "RECADO_DESKTOP"),
    *("RECADO_NAME", "RECADO_NOSTR_RELAYS", "RECADO_PORT", "RECADO_PROJECT", "RECADO_RELAY"),
    *("RECADO_RELAY_SECRET", "RECADO_UNATTENDED", "RECADO_WORKSPACE"),
)


class ServerEntry(NamedTuple):
    """The MCP server's entry. `add` and `remove` are the host's own commands, if it has any."""

    file: Path
    place: tuple[str, ...]
    entry: dict[str, Any]
    add: list[str] | None
    remove: list[str] | None


class HostSpec(NamedTuple):
    server: ServerEntry
    settings: Path
    hooks: dict[str, list[dict[str, Any]]]  # by event
    permissions: dict[tuple[str, ...], list[str]]  # by the place of their list
    own_files: dict[Path, str]
    afterwards: str


def program() -> list[str]:
    """How to start recado: by its path, which a host's PATH may lack. -P bars local modules."""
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
