"""What an agent may attach, and where it may save. An owner's own commands are not bound by it."""

import os
import re
import shlex
from contextlib import suppress
from functools import cache
from pathlib import Path

from recado.errors import RecadoError, quoted
from recado.store.paths import DATABASE, SCHEMA, Store
from recado.util.paths import absolute

_SECRET_FOLDER = re.compile(
    r"(?i)\.(ssh|gnupg|aws|azure|kube|docker|config|password-store|git|claude|codex|gemini)|keychains"
)
_SECRET_FILE = re.compile(
    r"(?i)(\.env(rc|[._-].*)?|.*\.(env|pem|key|p12|pfx|jks|keystore|kdbx|ppk|tfstate|tfvars)"
    r"|id_(rsa|dsa|ecdsa|ed25519)(_sk)?|\.?(credentials|secrets?)(\.(json|ya?ml|toml|txt))?"
    r"|\.(netrc|npmrc|pypirc|pgpass|git-credentials|htpasswd|claude\.json|mcp\.json|\w*history)"
    r"|\.sento-config\.json|\.dev\.vars|kubeconfig|(auth|client_secret.*)\.json)"
    r"(~|\.(local|backup|bak|old|orig))?"
)
_HEAD = 16384  # bytes of a file that are looked at


@cache
def root() -> Path:
    """The workspace. It stays at one path, though the folder there is moved or made anew."""
    return absolute(os.environ.get("RECADO_WORKSPACE") or ".")


def attachable(home: Store, typed: str, to: str) -> Path:
    path, parts = _resolve(typed)
    why = _objection(path, parts)
    if any(_SECRET_FILE.fullmatch(each.name) for each in (path, Path(typed))) or (
        not why and _holds_keys(path)
    ):
        why = why or "looks like a file of secrets"
    if why:
        raise _refused(home, typed, why, f"send {shlex.quote(to)} --file {shlex.quote(str(path))}")
    return path


def writable(home: Store, typed: str, message_id: str) -> Path:
    path, parts = _resolve(typed)
    why = _objection(path, parts)
    if why or any(part.startswith(".") for part in parts or ()):
        command = f"save {message_id} --to {shlex.quote(str(path))}"
        raise _refused(home, typed, why or "is a hidden folder", command)
    return path


def _resolve(typed: str) -> tuple[Path, tuple[str, ...] | None]:
    """With its parts below the workspace, if it is there."""
    top = root().resolve()
    try:
        path = (top / Path(typed).expanduser()).resolve()
    except (OSError, ValueError, RuntimeError):
        raise RecadoError("bad_file", f"{quoted(typed)} is not a path.", "Check it.") from None
    is_inside = path.is_relative_to(top) and top != top.parent
    return path, path.relative_to(top).parts if is_inside else None


def _objection(path: Path, parts: tuple[str, ...] | None) -> str | None:
    if parts is None:
        return "is outside the workspace"
    if any(os.path.lexists(folder / DATABASE) for folder in [path, *path.parents]):
        return "is in recado's home"
    if any(map(_SECRET_FOLDER.fullmatch, parts)):
        return "is in a folder of secrets or settings"
    return None


def _holds_keys(path: Path) -> bool:
    """A private key under any name, or a backup of a home."""
    head = b""
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                head = file.read(_HEAD)
    is_backup = head[68:72] == SCHEMA.application_id.to_bytes(4)
    return is_backup or bool(re.search(rb"-----BEGIN [A-Z ]*PRIVATE KEY", head))


def _refused(home: Store, typed: str, why: str, command: str) -> RecadoError:
    return RecadoError(
        "path_refused",
        f"{quoted(typed, 200)} {why}, so an agent cannot use it.",
        f"Do not work around this. The owner can run: {home.command(command)}",
    )
