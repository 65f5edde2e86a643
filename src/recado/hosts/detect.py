"""What the list of processes says about a host: which it is, and whether somebody is watching."""

import stat
from contextlib import suppress
from pathlib import Path, PurePath

import psutil

_HOSTS = "claude", "codex", "gemini"
_HEADLESS = {
    "claude": {"-p", "--print"},
    "codex": {"exec", "e", "review"},
    "gemini": {"-p", "--prompt"},
}


def arguments(process: psutil.Process) -> list[str]:
    """Return a process's command line, or nothing if it is gone or not ours to read."""
    try:
        return process.cmdline()
    except psutil.Error:
        return []


def host_of(process: psutil.Process) -> str | None:
    """Name the host that a process is, by its program or the script that an interpreter runs."""
    words = [PurePath(word).stem for word in arguments(process) if not word.startswith("-")]
    is_script = words and words[0].startswith(("node", "bun", "python"))
    return next((word for word in words[: 2 if is_script else 1] if word in _HOSTS), None)


def our_host(*names: str) -> psutil.Process | None:
    """Find the process of one of these hosts, or of any, which started this one."""
    parents = psutil.Process().parents()
    return next((parent for parent in parents if host_of(parent) in (names or _HOSTS)), None)


def is_headless(process: psutil.Process) -> bool:
    """Say whether a host runs with no person at its prompt."""
    flags = {word.partition("=")[0] for word in arguments(process)}
    host = host_of(process) or ""
    if flags & _HEADLESS.get(host, set()):
        return True
    # Claude Code and Gemini CLI also run headless when their input is piped in.
    with suppress(OSError):
        return host != "codex" and not stat.S_ISCHR(
            Path(f"/proc/{process.pid}/fd/0").stat().st_mode
        )
    return False


def codex_terminals() -> list[psutil.Process]:
    """Find this user's interactive Codex processes."""
    found, me = [], psutil.Process().username()
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if host_of(process) == "codex" and process.username() == me and process.terminal():
                found.append(process)
    return [each for each in found if not is_headless(each) and "queue" not in arguments(each)]


def host_in_front(shell: int, command: str) -> str | None:
    """Name the host that a terminal runs in the foreground, where tmux calls that `command`."""
    with suppress(psutil.Error):
        first = psutil.Process(shell)
        for process in [first, *first.children(recursive=True)]:
            names = {process.name(), *(PurePath(word).name for word in arguments(process)[:1])}
            is_in_front = command in names and process.status() != psutil.STATUS_STOPPED
            if not is_in_front or is_headless(process):
                continue
            if host := host_of(process):
                return host
    return None
