"""Putting checked files into the owner's folder: whole, under a safe name, over nothing."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from recado import limits
from recado.files import archive, encryption, unpacking
from recado.files.names import Parts, Tree, numbered, safe_name
from recado.messages.text import Attachment

Draft = tuple[Path, Attachment]  # a decrypted file, and what its message says of it


def place(drafts: list[Draft], folder: Path) -> list[Path]:
    """Put each draft in the folder under its name: all of them, or none.

    Whatever comes with a folder goes in a new one, so no path leads through what was there.
    """
    with encryption.writing(folder), ExitStack() as undo:
        archives = {path: unpacking.read(path, file) for path, file in drafts if file.is_folder}
        folder.mkdir(parents=True, exist_ok=True)
        subfolders: dict[str, tuple[Path, Tree]] = {}
        placed = []
        for draft, file in drafts:
            if file.is_folder:
                with _scratch(folder) as near:
                    unpacking.unpack(draft, archives[draft], near / "draft")
                    target = _new_folder(folder, file.name.removesuffix(archive.SUFFIX), undo)
                    _take_place(near / "draft", target)
            elif within := _subfolders(file):
                if within[0] not in subfolders:
                    subfolders[within[0]] = _new_folder(folder, within[0], undo), Tree()
                top, tree = subfolders[within[0]]
                wanted = top.joinpath(*tree.file((*within[1:], file.name)))
                wanted.parent.mkdir(parents=True, exist_ok=True)
                target = _place_file(draft, file, wanted, undo)
            else:
                target = _place_file(draft, file, folder / safe_name(file.name), undo)
            placed.append(target)
        undo.pop_all()
    return placed


def _subfolders(file: Attachment) -> Parts:
    parts = [part for part in file.within.split("/") if part not in ("", ".", "..")]
    return tuple(parts[: limits.FOLDER_DEPTH])


def _new_folder(folder: Path, theirs: str, undo: ExitStack) -> Path:
    for name in numbered(safe_name(theirs, is_folder=True), is_folder=True):
        try:
            (folder / name).mkdir()
        except FileExistsError:
            continue
        break
    undo.callback(shutil.rmtree, folder / name, ignore_errors=True)
    return folder / name


def _take_place(draft: Path, empty: Path) -> None:
    """Move a folder to the name that an empty one has kept for it."""
    if os.name == "nt":  # which renames over no folder
        empty.rmdir()
    draft.rename(empty)


def _place_file(draft: Path, file: Attachment, wanted: Path, undo: ExitStack) -> Path:
    if file.is_executable:
        draft.chmod(0o700)
    for name in numbered(wanted.name, is_folder=False):
        target = wanted.with_name(name)
        try:
            os.link(draft, target)
        except FileExistsError:
            continue
        except OSError:  # another file system than the home's
            if os.path.lexists(target):
                continue
            _copy(draft, target)
        break
    undo.callback(target.unlink)
    return target


def _copy(draft: Path, target: Path) -> None:
    with _scratch(target.parent) as near:
        copy, mode = near / "draft", draft.stat().st_mode & 0o700
        with encryption.new_file(copy, mode) as new, draft.open("rb") as old:
            shutil.copyfileobj(old, new)
        target.touch(exist_ok=False)
        copy.replace(target)


@contextmanager
def _scratch(folder: Path) -> Iterator[Path]:
    """A folder on the same file system, from which a rename is enough."""
    with tempfile.TemporaryDirectory(prefix=".recado-", dir=folder) as near:
        yield Path(near)
