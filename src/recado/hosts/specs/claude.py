"""Claude Code's settings."""

import json
from pathlib import Path

from recado import limits
from recado.hosts import spec
from recado.hosts.spec import SERVER
from recado.service import operations


def spec_for(home: Path, project: Path | None) -> spec.HostSpec:
    """A project's go in the files that are not committed, since an identity is one person's."""
    state = spec.folder("CLAUDE_CONFIG_DIR", Path.home()) / ".claude.json"
    settings = spec.folder("CLAUDE_CONFIG_DIR", Path.home() / ".claude") / "settings.json"
    place: tuple[str, ...] = "mcpServers", SERVER
    if project:
        settings = project / ".claude/settings.local.json"
        root = next((up for up in [project, *project.parents] if (up / ".git").exists()), project)
        place = "projects", str(root), *place
    scope = "--scope", "local" if project else "user", SERVER
    entry = spec.launch(home) | {"alwaysLoad": True}  # or the first turn may start without tools
    add = ["claude", "mcp", "add-json", *scope, json.dumps(entry)]
    server = spec.ServerEntry(state, place, entry, add, ["claude", "mcp", "remove", *scope])
    quick = spec.hook(home, "claude", timeout=20)
    waiter = spec.hook(
        home,
        "claude",
        "--wait",
        asyncRewake=True,
        timeout=7 * limits.DAY,
        rewakeMessage="recado:",
        rewakeSummary="New mail on recado",
    )
    hooks = {event: [quick, waiter] for event in ("SessionStart", "UserPromptSubmit", "Stop")}
    hooks |= {"PostToolUse": [quick], "SessionEnd": [quick]}
    permissions: dict[tuple[str, ...], list[str]] = {
        ("permissions", "allow"): [f"mcp__{SERVER}__{tool}" for tool in operations.free_tools()],
        ("permissions", "ask"): [
            *(f"mcp__{SERVER}__{tool}" for tool in operations.guarded_tools()),
            *(f"Bash(*recado {command}*)" for command in operations.guarded_commands()),
        ],
    }
    return spec.HostSpec(server, settings, hooks, permissions, {}, "Restart Claude Code.")
