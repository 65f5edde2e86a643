"""Putting a plan into a host's settings, taking it out again, and checking it."""

import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from recado.errors import RecadoError, quoted
from recado.hosts.config_files import file as documents
from recado.hosts.config_files.file import Document
from recado.hosts.spec import HostSpec, Server, is_our_hook
from recado.hosts.specs import claude, codex, gemini
from recado.service.doctor import Finding
from recado.util import programs
from recado.util.paths import working_folder

_HOSTS = {"claude": claude.plan_for, "codex": codex.plan_for, "gemini": gemini.plan_for}


class Change(msgspec.Struct, frozen=True):
    file: str
    what: str


def plan_for(host: str, home: Path, project: Path | None) -> HostSpec:
    """Raises, before anything is changed, if one of its files cannot be edited."""
    if (name := host.strip().lower()) not in _HOSTS:
        message = f"recado knows no host {quoted(host)}."
        raise RecadoError("unknown_host", message, f"Use: {', '.join(_HOSTS)}.")
    plan = _HOSTS[name](home, project)
    _put_server(plan.server, Document(plan.server.file))
    _put_settings(plan, Document(plan.settings))
    return plan


async def install(plan: HostSpec) -> list[Change]:
    server, changes = plan.server, []
    if _put_server(server, Document(server.file)):
        if Document(server.file).get(server.place) is None:
            await _hosts_own(server.add, server.file)
        _put_server(server, document := Document(server.file))
        document.save()
        changes.append(Change(str(server.file), "set up the MCP server"))
    settings = Document(plan.settings)
    changes += _put_settings(plan, settings)
    settings.save()
    for path, text in plan.own_files.items():
        if documents.read(path) != text:
            documents.write(path, text)
            changes.append(Change(str(path), "wrote it"))
    return changes


async def uninstall(plan: HostSpec) -> list[Change]:
    server, changes = plan.server, []
    if Document(server.file).get(server.place) is not None:
        await _hosts_own(server.remove, server.file)
        if (document := Document(server.file)).get(server.place) is not None:
            document.remove(server.place)
            document.save()
        changes.append(Change(str(server.file), "removed the MCP server"))
    settings = Document(plan.settings)
    if sum(_remove_hooks(settings, event) for event in settings.get(("hooks",), dict) or ()):
        changes.append(Change(str(plan.settings), "removed the hooks"))
    for place, rules in plan.permissions.items():
        if ours := [n for n, rule in enumerate(settings.get(place, list) or ()) if rule in rules]:
            for index in reversed(ours):
                settings.remove(place, index)
            changes.append(Change(str(plan.settings), f"removed rules from {'.'.join(place)}"))
    settings.save()
    for path in filter(Path.exists, plan.own_files):
        path.unlink()
        changes.append(Change(str(path), "deleted it"))
    return changes


def examine(home: Path) -> Iterator[Finding]:
    """Each host that has recado, for the user or for this folder."""
    projects: list[Path | None] = [None]
    with suppress(RecadoError):  # a folder that is gone has no settings
        if working_folder() != Path.home():
            projects.append(working_folder())
    for host, make_plan in _HOSTS.items():
        for project in projects:
            plan = make_plan(home, project)
            try:
                if found := _examine(
                    host, plan, f"recado install {host}{' --project' * bool(project)}"
                ):
                    yield found
            except RecadoError as error:
                yield Finding(host, "note", error.message, "Until it is mended, it goes unchecked.")


def _examine(host: str, plan: HostSpec, command: str) -> Finding | None:
    server, settings = Document(plan.server.file), Document(plan.settings)
    entry = server.get(plan.server.place, dict)
    if entry is None and not any(_our_hooks(settings, event) for event in plan.hooks):
        return None
    theirs = server.get((*plan.server.place, "env", "RECADO_HOME"))
    if theirs and theirs != plan.server.entry["env"]["RECADO_HOME"]:
        return Finding(host, "note", f"{plan.server.file} uses the identity in {theirs}.")
    stale = [str(plan.server.file)] * _put_server(plan.server, server)
    stale += [change.file for change in _put_settings(plan, settings)]
    stale += [str(path) for path, text in plan.own_files.items() if documents.read(path) != text]
    if stale:
        status: Any = "problem" if theirs or entry is None else "note"  # a note: added by hand
        message = f"Its set-up is incomplete or out of date, in {stale[0]}."
        return Finding(host, status, message, f"Run `{command}`.", "install_incomplete")
    if settings.get(("disableAllHooks",)) is True:
        return Finding(host, "note", f"{plan.settings} turns off all hooks, so nothing wakes it.")
    return Finding(host, "ok", f"The MCP server and the hooks are set up, in {plan.settings}.")


async def _hosts_own(command: list[str] | None, file: Path) -> None:
    """A host's command may rewrite its file, and lose comments. Then the edit is ours to make."""
    if command and shutil.which(command[0]) and not Document(file).has_comments:
        await programs.run(*command)


def _put_server(server: Server, document: Document) -> bool:
    """How it starts is ours to say. In all else the owner's choices stay, such as approvals."""
    present = document.get(server.place, dict) or {}
    wanted = _merged(server.entry, present) | {
        key: server.entry[key] for key in ("command", "args")
    }
    wanted["env"] = _merged(wanted["env"], server.entry["env"])
    if wanted != present:
        document.put(server.place, wanted)
    return bool(wanted != present)


def _merged(base: Any, over: Any) -> Any:
    if isinstance(base, dict) and isinstance(over, dict):
        return base | {key: _merged(base.get(key), value) for key, value in over.items()}
    return over


def _put_settings(plan: HostSpec, settings: Document) -> list[Change]:
    changes = []
    if stale := [
        event for event, hooks in plan.hooks.items() if _our_hooks(settings, event) != hooks
    ]:
        for event in stale:
            _remove_hooks(settings, event)
            settings.append(("hooks", event), {"hooks": plan.hooks[event]})
        changes.append(Change(str(settings.path), f"set up hooks for {', '.join(stale)}"))
    for place, rules in plan.permissions.items():
        if missing := [rule for rule in rules if rule not in (settings.get(place, list) or ())]:
            for rule in missing:
                settings.append(place, rule)
            changes.append(Change(str(settings.path), f"added rules to {'.'.join(place)}"))
    return changes


def _groups(settings: Document, event: str, shape: type = list) -> list[list[Any]]:
    groups = settings.get(("hooks", event), shape)
    found = (
        (isinstance(g, dict) and g.get("hooks") for g in groups) if isinstance(groups, list) else ()
    )
    return [hooks if isinstance(hooks, list) else [] for hooks in found]


def _our_hooks(settings: Document, event: str) -> list[Any]:
    return [hook for group in _groups(settings, event) for hook in group if is_our_hook(hook)]


def _remove_hooks(settings: Document, event: str) -> bool:
    groups, place = _groups(settings, event, object), ("hooks", event)
    for index, group in reversed(list(enumerate(groups))):
        ours = [n for n, hook in enumerate(group) if is_our_hook(hook)]
        if ours and len(ours) == len(group):
            settings.remove(place, index)
            continue
        for n in reversed(ours):
            settings.remove(place, index, "hooks", n)
    return any(is_our_hook(hook) for group in groups for hook in group)
