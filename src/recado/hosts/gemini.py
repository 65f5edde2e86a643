"""Gemini CLI's settings."""

from pathlib import Path

from recado.hosts import plan
from recado.hosts.plan import SERVER


def plan_for(home: Path, project: Path | None) -> plan.Plan:
    settings = (project or plan.folder("GEMINI_CLI_HOME", Path.home())) / ".gemini/settings.json"
    scope = "--scope", "project" if project else "user"
    python, *arguments = plan.program()
    add = ["gemini", "mcp", "add", *scope, "--env", f"RECADO_HOME={home}", SERVER, python, "--"]
    server = plan.Server(
        settings,
        ("mcpServers", SERVER),
        plan.launch(home),
        [*add, *arguments, "mcp"],
        ["gemini", "mcp", "remove", *scope, SERVER],
    )
    hook = plan.hook(home, "gemini", name=SERVER, timeout=20_000)
    events = "SessionStart", "BeforeAgent", "AfterTool", "AfterAgent", "SessionEnd"
    permissions: dict[tuple[str, ...], list[str]] = {
        ("tools", "allowed"): [f"mcp_{SERVER}_{tool}" for tool in plan.FREE_TOOLS],
        ("tools", "confirmationRequired"): [
            *(f"mcp_{SERVER}_{tool}" for tool in plan.GUARDED_TOOLS),
            *(f"run_shell_command(recado {command})" for command in plan.GUARDED_COMMANDS),
        ],
    }
    afterwards = "Restart Gemini CLI. To wake it when idle, run `recado listen --tmux TARGET`."
    hooks = {event: [hook] for event in events}
    return plan.Plan(server, settings, hooks, permissions, {}, afterwards)
