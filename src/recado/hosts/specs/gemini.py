"""Gemini CLI's settings."""

import json
import os
from pathlib import Path
from typing import Any

from recado.hosts import spec
from recado.hosts.spec import SERVER
from recado.service import operations

_POLICY = f"""# Written by `recado install gemini`.
[[rule]]
mcpName = "{SERVER}"
toolName = {json.dumps(operations.free_tools())}
decision = "allow"
priority = 100

[[rule]]
mcpName = "{SERVER}"
toolName = {json.dumps(operations.guarded_tools())}
decision = "ask_user"
priority = 900

[[rule]]
toolName = "run_shell_command"
commandPrefix = {json.dumps([f"recado {command}" for command in operations.guarded_commands()])}
decision = "ask_user"
priority = 900
"""


def spec_for(home: Path, project: Path | None) -> spec.HostSpec:
    settings = (project or spec.folder("GEMINI_CLI_HOME", Path.home())) / ".gemini/settings.json"
    scope = "--scope", "project" if project else "user"
    python, *arguments = spec.program()
    add = ["gemini", "mcp", "add", *scope, "--env", f"RECADO_HOME={home}", SERVER, python, "--"]
    server = spec.ServerEntry(
        settings,
        ("mcpServers", SERVER),
        _entry(home),
        [*add, *arguments, "mcp"],
        ["gemini", "mcp", "remove", *scope, SERVER],
    )
    hook = spec.hook(home, "gemini", name=SERVER, timeout=20_000)
    events = "SessionStart", "BeforeAgent", "AfterTool", "AfterAgent", "SessionEnd"
    hooks = {event: [hook] for event in events}
    afterwards = "Restart Gemini CLI. To wake it when idle, run `recado listen --tmux TARGET`."
    afterwards += "".join(map(_advice, _proxies_with_passwords()))
    if not project:
        policy = {settings.with_name("policies") / "recado.toml": _POLICY}
        return spec.HostSpec(server, settings, hooks, {}, policy, afterwards)
    # It ignores a project's policies, so these deprecated lists are the only way.
    permissions: dict[tuple[str, ...], list[str]] = {
        ("tools", "allowed"): [f"mcp_{SERVER}_{tool}" for tool in operations.free_tools()],
        ("tools", "confirmationRequired"): [
            f"mcp_{SERVER}_{tool}" for tool in operations.guarded_tools()
        ],
    }
    return spec.HostSpec(server, settings, hooks, permissions, {}, afterwards)


def _entry(home: Path) -> dict[str, Any]:
    """Gemini CLI hides a variable with CERT in its name from a server, unless `env` names it."""
    entry = spec.launch(home)
    entry["env"] |= {n: f"${{{n}:-}}" for n in spec.CERTIFICATE_VARIABLES if os.environ.get(n)}
    return entry


def _proxies_with_passwords() -> list[str]:
    return [name for name in spec.PROXY_VARIABLES if "@" in os.environ.get(name, "")]


def _advice(name: str) -> str:
    """It hides a URL with a password too. Naming that one is for the owner to decide."""
    return (
        f" It keeps {name} from recado, for the password in it. To pass it, add "
        f'"{name}": "${name}" to the server\'s "env". '
        "A later `gemini mcp add` writes the password into that file."
    )
