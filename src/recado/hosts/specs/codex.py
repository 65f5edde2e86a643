"""Codex's settings."""

import json
from pathlib import Path

from recado.hosts import spec
from recado.hosts.spec import SERVER
from recado.service import operations

_RULES = "# Written by `recado install codex`: these are the owner's to approve.\n" + "".join(
    f'prefix_rule(pattern = {json.dumps(["recado", *command.split()])}, decision = "prompt")\n'
    for command in operations.guarded_commands()
)


def spec_for(home: Path, project: Path | None) -> spec.HostSpec:
    folder = project / ".codex" if project else spec.folder("CODEX_HOME", Path.home() / ".codex")
    entry = spec.launch(home) | {
        "required": True,  # or `codex exec` starts without waiting for the tools
        "startup_timeout_sec": 30,
        "env_vars": ["CODEX_HOME", *spec.VARIABLES],  # it passes on only what is named
        "default_tools_approval_mode": "prompt",
        "tools": {tool: {"approval_mode": "approve"} for tool in operations.free_tools()},
    }
    add = ["codex", "mcp", "add", SERVER, "--env", f"RECADO_HOME={home}", "--"]
    server = spec.ServerEntry(
        folder / "config.toml",
        ("mcp_servers", SERVER),
        entry,
        None if project else [*add, *spec.program(), "mcp"],  # it knows no project scope
        None if project else ["codex", "mcp", "remove", SERVER],
    )
    events = "SessionStart", "UserPromptSubmit", "PostToolUse", "Stop"
    hooks = {event: [spec.hook(home, "codex", timeout=20)] for event in events}
    return spec.HostSpec(
        server,
        folder / "hooks.json",
        hooks | {"SessionEnd": [spec.hook(home, "codex", timeout=3)]},
        {},
        {folder / "rules/recado.rules": _RULES},
        "Restart Codex, and trust the hooks when it asks. It can be woken after your first prompt.",
    )
