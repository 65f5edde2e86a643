"""`recado hook HOST`: what a host runs around each turn. It loads no keys and no network."""

import json
import os
import re
import sys
from contextlib import closing
from pathlib import Path
from typing import Any

from recado import limits
from recado.errors import RecadoError, unexpected
from recado.hosts import notices
from recado.sessions import sessions, wake_ups
from recado.store import conversations, handed, projects
from recado.store.home import Home
from recado.store.paths import DATABASE, locate
from recado.store.projects import COMMON
from recado.util.paths import known_working_folder

UNATTENDED = "RECADO_UNATTENDED"  # set for whatever `recado listen --exec` starts

_PROMPT = "UserPromptSubmit", "BeforeAgent"
_TOOL = "PostToolUse", "AfterTool"
_STOP = "Stop", "AfterAgent"


def main(host: str, *, wait: bool, profile: str | None = None) -> int:
    """Handle the event on stdin, and give the exit code. A failure is 1, which vetoes nothing."""
    try:
        event = _read_event()
        path = locate(profile)
        if not (path / DATABASE).exists():
            return 0
        if wait:
            if not _can_be_woken(host):
                return 0
            from recado.hosts.wakers import exit_code

            return exit_code.wait(path, event["session_id"])
        with closing(Home(path)) as home, home.db.unsynced():
            if answer := _answer(home, host, event):
                print(json.dumps(answer))
    except Exception as error:
        print(f"recado: {unexpected(error)}", file=sys.stderr)
        return 1
    return 0


def _read_event() -> dict[str, Any]:
    typed = b"" if sys.stdin.isatty() else sys.stdin.buffer.read(limits.HOST_INPUT_BYTES + 1)
    if len(typed) > limits.HOST_INPUT_BYTES:
        raise RecadoError(
            "bad_hook_input",
            f"The event on stdin is larger than {limits.HOST_INPUT_BYTES // limits.MIB} MiB.",
            "The host runs this, after `recado install`. Mail is announced at its next event.",
        )
    try:
        event = json.loads(typed)
        return {**event, **{key: str(event[key]) for key in ("session_id", "hook_event_name")}}
    except (ValueError, KeyError, TypeError, RecursionError):
        raise RecadoError(
            "bad_hook_input",
            "A hook reads its host's event on stdin, as JSON.",
            "The host runs it, after `recado install`.",
        ) from None


def _answer(home: Home, host: str, event: dict[str, Any]) -> dict[str, Any]:
    """What to tell the host: a wake for its agent, and a notice for its owner."""
    session, name = event["session_id"], event["hook_event_name"]
    if name == "SessionEnd":
        # `claude -p --continue` borrows the id of a session that may still be open.
        if host == "claude" and sessions.waker_of(home, session) and not _is_attended(host):
            sessions.touch(home, session, host, busy=False)
        else:
            sessions.end(home, session)
        return {}
    has_read = name in _TOOL and re.search(r"recado_+read_inbox$", str(event.get("tool_name")))
    if event.get("agent_id"):  # a subagent has a task of its own
        if has_read:
            handed.taken_by_subagent(home.db, sessions.project_of(home, session) or COMMON, session)
        return {}
    answer: dict[str, Any] = {}
    with home.write():
        _record(home, host, event)
        if has_read:
            handed.taken_by_agent(home.db, sessions.project_of(home, session) or COMMON)
        _put_back_what_subagents_read(home, session)
        # At the start nobody has asked the agent anything, so the prompt's hook tells it.
        if name in _PROMPT + _TOOL + _STOP and (wake := wake_ups.claim(home, session)):
            if name in _STOP:
                answer = {"decision": "block", "reason": wake.line}
            else:
                context = {"hookEventName": name, "additionalContext": wake.line}
                answer = {"hookSpecificOutput": context}
        elif name in _STOP:
            sessions.touch(home, session, host, busy=False)
        elif name == "SessionStart" and (reminder := wake_ups.reminder(home, session)):
            answer = {"hookSpecificOutput": {"hookEventName": name, "additionalContext": reminder}}
    is_seen = notices.are_untold(home, "host") and _is_attended(host)
    if is_seen and (notice := notices.take(home, "host")):
        answer["systemMessage"] = f"recado: {notice}"
    return answer


def _record(home: Home, host: str, event: dict[str, Any]) -> None:
    """Note what the event says of its session, and of the owner's presence."""
    session, name = event["session_id"], event["hook_event_name"]
    is_new = not sessions.exists(home, session)
    if name == "SessionStart" and (is_new or event.get("source") != "compact"):
        sessions.start(home, session, host)
    else:
        sessions.touch(home, session, host, busy=True)
    has_started = name == "SessionStart" and event.get("source") != "compact"
    if has_started or sessions.project_of(home, session) is None:  # a `cd` in it changes nothing
        _place(home, host, event)
    if name in _PROMPT and _is_owners(str(event.get("prompt", ""))):
        if conversations.has_turns(home.db) and _is_attended(host):
            from recado.policy import turn_limit  # slow to load, and seldom needed

            turn_limit.on_owners_prompt(home.db, sessions.project_of(home, session) or COMMON)
    elif re.search(r"recado_+send_message$", str(event.get("tool_name"))):
        id = re.search(r"\b[0-9a-f]{32}\b", json.dumps(event.get("tool_response")))
        if id:
            sessions.record_writer(home, session, bytes.fromhex(id[0]))


def _place(home: Home, host: str, event: dict[str, Any]) -> None:
    """Note a session's process and project, by the folder that its MCP server is started in too."""
    from recado.hosts import detect

    session = event["session_id"]
    if process := detect.our_host(host):
        sessions.set_process(home, session, process.pid)
    started_in = os.environ.get(f"{host.upper()}_PROJECT_DIR") or event.get("cwd")
    folder = Path(str(started_in)) if started_in else known_working_folder()
    project = projects.enter(home.db, projects.name_from_environment(), folder)
    sessions.set_project(home, session, project, folder)


def _put_back_what_subagents_read(home: Home, session: str) -> None:
    for n, sender in handed.missed_by(home.db, session):
        from recado.policy import holds  # slow to load, and seldom needed

        holds.put_back(home.db, sender, n)


def _is_owners(prompt: str) -> bool:
    """Whether the owner typed it. Wakes and a host's own tagged notices fire this hook too."""
    return wake_ups.MARK not in prompt and not re.match(r"\s*(<[a-z_-]+[ >]|$)", prompt)


def _is_attended(host: str) -> bool:
    from recado.hosts import detect

    if os.environ.get(UNATTENDED) or os.environ.get("CLAUDE_CODE_SESSION_ATTENDED") == "0":
        return False
    return not ((process := detect.our_host(host)) and detect.is_headless(process))


def _can_be_woken(host: str) -> bool:
    """Whether a hook may wait here. `claude -p` and the SDKs would wait for it before they exit."""
    is_sdk = os.environ.get("CLAUDE_CODE_ENTRYPOINT", "").startswith("sdk")
    return host == "claude" and not is_sdk and _is_attended(host)
