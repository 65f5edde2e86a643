"""Which project a folder belongs to. It reads git's files, since a hook has no time to run git."""

from contextlib import suppress
from pathlib import Path


def project_root(folder: Path) -> Path | None:
    """The root of the folder's repository, the same for all its worktrees, or else the folder.

    The home folder and `/` are nobody's project, even if they are repositories.
    """
    folder, home = folder.resolve(), Path.home().resolve()
    for above in [folder, *folder.parents]:
        if above in (home, above.parent):
            return None if above == folder else folder
        with suppress(OSError):
            if (above / ".git").exists():
                return _main_worktree(above)
    return None


def _main_worktree(root: Path) -> Path:
    with suppress(OSError, ValueError):  # only a linked worktree has these two files
        own = root / (root / ".git").read_text("utf-8").removeprefix("gitdir:").strip()
        common = (own / (own / "commondir").read_text("utf-8").strip()).resolve()
        return common.parent if common.name.startswith(".") else common
    return root
