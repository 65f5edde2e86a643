"""Putting a spec into a host's settings, taking it out again, and checking it."""

import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from recado.errors import RecadoError, quoted
from recado.hosts.config_files import file as documents
from recado.hosts.config_files.file import Document
from recado.hosts.spec import HostSpec, ServerEntry, is_our_hook
from recado.hosts.specs import claude, codex, gemini
from recado.results import Finding
from recado.util import programs
from recado.util.paths import working_folder

_HOSTS = {"claude": claude.spec_for, "codex": codex.spec_for, "gemini": gemini.spec_for}


class SettingsChange(msgspec.Struct, frozen=True):
    file: str
    what: str


def spec_for(host: str, home: Path, project: Path | None) -> HostSpec:
    """A host's spec. Raises, before anything is changed, if one of its files cannot be edited."""
    if (name := host.strip().lower()) not in _HOSTS:
        message = f"recado knows no host {quoted(host)}."
        raise RecadoError("unknown_host", message, f"Use: {', '.join(_HOSTS)}.")
    spec = _HOSTS[name](home, project)
    _put_server(spec.server, Document(spec.server.file))
    _put_settings(spec, Document(spec.settings))
    return spec


def found() -> list[str]:
    """The hosts on this machine: those that are on the PATH, or have a folder of settings."""
    return [
        host
        for host, make_spec in _HOSTS.items()
        if shutil.which(host) or make_spec(Path(), None).settings.parent.is_dir()
    ]


async def install(spec: HostSpec) -> list[SettingsChange]:
    """Add what is missing, and say what that was."""
    server, changes = spec.server, []
    if _put_server(server, Document(server.file)):
        if Document(server.file).get(server.place) is None:
            await _hosts_own(server.add, server.file)
        _put_server(server, document := Document(server.file))
        document.save()
        changes.append(SettingsChange(str(server.file), "set up the MCP server"))
    settings = Document(spec.settings)
    changes += _put_settings(spec, settings)
    settings.save()
    for path, text in spec.own_files.items():
        if documents.read(path) != text:
            documents.write(path, text)
            changes.append(SettingsChange(str(path), "wrote it"))
    return changes


async def uninstall(spec: HostSpec) -> list[SettingsChange]:
    """Take out all that is ours, and say what that was."""
    server, changes = spec.server, []
    if Document(server.file).get(server.place) is not None:
        await _hosts_own(server.remove, server.file)
        if (document := Document(server.file)).get(server.place) is not None:
            document.remove(server.place)
            document.save()
        changes.append(SettingsChange(str(server.file), "removed the MCP server"))
    settings = Document(spec.settings)
    if sum(_remove_hooks(settings, event) for event in settings.get(("hooks",), dict) or ()):
        changes.append(SettingsChange(str(spec.settings), "removed the hooks"))
    for place, rules in spec.permissions.items():
        if ours := [n for n, rule in enumerate(settings.get(place, list) or ()) if rule in rules]:
            for index in reversed(ours):
                settings.remove(place, index)
            changes.append(
                SettingsChange(str(spec.settings), f"removed rules from {'.'.join(place)}")
            )
    settings.save()
    for path in filter(Path.exists, spec.own_files):
        path.unlink()
        changes.append(SettingsChange(str(path), "deleted it"))
    return changes


def examine(home: Path) -> Iterator[Finding]:
    """Check each host that has recado, for the user or for this folder."""
    projects: list[Path | None] = [None]
    with suppress(RecadoError):  # a folder that is gone has no settings
        if working_folder() != Path.home():
            projects.append(working_folder())
    for host, make_spec in _HOSTS.items():
        for project in projects:
            spec = make_spec(home, project)
            command = f"recado install {host} --project" if project else f"recado install {host}"
            try:
                if found := _examine(host, spec, command):
                    yield found
            except RecadoError as error:
                yield Finding(host, "note", error.message, "Until it is mended, it goes unchecked.")


def _examine(host: str, spec: HostSpec, command: str) -> Finding | None:
    server, settings = Document(spec.server.file), Document(spec.settings)
    entry = server.get(spec.server.place, dict)
    if entry is None and not any(_our_hooks(settings, event) for event in spec.hooks):
        return None
    theirs = server.get((*spec.server.place, "env", "RECADO_HOME"))
    if theirs and theirs != spec.server.entry["env"]["RECADO_HOME"]:
        return Finding(host, "note", f"{spec.server.file} uses the identity in {theirs}.")
    stale = [str(spec.server.file)] if _put_server(spec.server, server) else []
    stale += [change.file for change in _put_settings(spec, settings)]
    stale += [str(path) for path, text in spec.own_files.items() if documents.read(path) != text]
    if stale:
        status: Any = "problem" if theirs or entry is None else "note"  # a note: added by hand
        message = f"Its set-up is incomplete or out of date, in {stale[0]}."
        return Finding(host, status, message, f"Run `{command}`.", "install_incomplete")
    if settings.get(("disableAllHooks",)) is True:
        return Finding(host, "note", f"{spec.settings} turns off all hooks, so nothing wakes it.")
    return Finding(host, "ok", f"The MCP server and the hooks are set up, in {spec.settings}.")


async def _hosts_own(command: list[str] | None, file: Path) -> None:
    """Run the host's own command, unless its file has comments, which that might lose."""
    if command and shutil.which(command[0]) and not Document(file).has_comments:
        await programs.run(*command)


def _put_server(server: ServerEntry, document: Document) -> bool:
    """Set how the server starts, keep the owner's other choices, and say if anything changed."""
    present = document.get(server.place, dict) or {}
    wanted = _merged(server.entry, present) | {
        key: server.entry[key] for key in ("command", "args")
    }
    wanted["env"] = _merged(wanted["env"], server.entry["env"])
    if isinstance(named := wanted.get("env_vars"), list):  # an older install named fewer
        wanted["env_vars"] = named + [v for v in server.entry.get("env_vars", ()) if v not in named]
    if wanted != present:
        document.put(server.place, wanted)
    return bool(wanted != present)


def _merged(base: Any, over: Any) -> Any:
    if isinstance(base, dict) and isinstance(over, dict):
        return base | {key: _merged(base.get(key), value) for key, value in over.items()}
    return over


def _put_settings(spec: HostSpec, settings: Document) -> list[SettingsChange]:
    changes = []
    if stale := [
        event for event, hooks in spec.hooks.items() if _our_hooks(settings, event) != hooks
    ]:
        for event in stale:
            _remove_hooks(settings, event)
            settings.append(("hooks", event), {"hooks": spec.hooks[event]})
        changes.append(SettingsChange(str(settings.path), f"set up hooks for {', '.join(stale)}"))
    for place, rules in spec.permissions.items():
        if missing := [rule for rule in rules if rule not in (settings.get(place, list) or ())]:
            for rule in missing:
                settings.append(place, rule)
            changes.append(SettingsChange(str(settings.path), f"added rules to {'.'.join(place)}"))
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
