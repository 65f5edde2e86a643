"""Paths as people type them, and the file systems that they lie on."""

import os
from contextlib import suppress
from pathlib import Path

from recado.errors import RecadoError, quoted

AnyPath = str | os.PathLike[str]

_NETWORK_FILE_SYSTEMS = {
    *("9p", "afpfs", "afs", "beegfs", "ceph", "cifs", "davfs", "glusterfs", "gpfs", "lustre"),
    *("nfs", "nfs4", "rclone", "s3fs", "smb3", "smbfs", "sshfs", "vboxsf", "webdav"),
}


def _name_of_current_folder() -> str | None:
    try:
        return str(Path.cwd())
    except FileNotFoundError:
        return None


def _current_folder() -> tuple[int, int]:
    """Its device and inode, which a deleted folder still has."""
    found = Path().stat()
    return found.st_dev, found.st_ino


# A deleted folder has no name, so each is noted while it has one. A shell knows it as PWD.
_NAMES: dict[tuple[int, int], str | None] = {}
with suppress(OSError):
    _NAMES[_current_folder()] = _name_of_current_folder() or os.environ.get("PWD")


def working_folder() -> Path:
    """The current folder or, if that was deleted, the one that has taken its place."""
    with suppress(OSError):
        folder = _current_folder()
        name = _NAMES[folder] = _name_of_current_folder() or _NAMES.get(folder)
        if name and Path(name).is_dir():
            return Path(name)
    raise RecadoError(
        "no_folder",
        "The folder that recado runs in no longer exists.",
        "Change to another folder, or give a path from the root.",
    )


def known_working_folder() -> Path | None:
    """The same, or None if it no longer exists."""
    with suppress(RecadoError):
        return working_folder()
    return None


def note_working_folder() -> None:
    """Learn the current folder's name, in case it is deleted and made again."""
    known_working_folder()


def absolute(typed: AnyPath) -> Path:
    """The path from the root, with `~` expanded: a shell leaves it as it is in `--file=~/x`."""
    try:
        path = Path(os.path.expanduser(typed))  # noqa: PTH111, as Path's own raises for `~nobody`
    except ValueError:
        raise RecadoError("bad_file", f"{quoted(str(typed))} is not a path.", "Check it.") from None
    return path if path.is_absolute() else working_folder() / path


def network_file_system(path: Path) -> str | None:
    """The kind of network file system that `path` lies on, if it lies on one."""
    import psutil  # slow to load, and seldom needed

    real = path.resolve()
    above = [m for m in psutil.disk_partitions(all=True) if real.is_relative_to(m.mountpoint)]
    # Of two mounts at one point, the later hides the earlier.
    mount = max(reversed(above), key=lambda m: len(m.mountpoint), default=None)
    kind = mount.fstype.removeprefix("fuse.") if mount else None
    return kind if kind in _NETWORK_FILE_SYSTEMS else None


def sync_folder(path: Path) -> None:
    """Put a folder's entries on the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
