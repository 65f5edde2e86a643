"""Putting checked files into the owner's folder: whole, under a safe name, over nothing."""

import itertools
import os
import re
import shutil
import tempfile
import unicodedata
from pathlib import Path, PurePath

from recado.files import encryption
from recado.util.escaping import one_line

_NAME_BYTES = 200  # leaves room for a number, under the usual 255
# Names that a host would read as instructions, and those of Windows's devices.
_SPECIAL = re.compile(
    r"(?i)(claude|agents|gemini)(\.\w+)?\.md$|(con|prn|aux|nul|com\d|lpt\d)(\.|$)"
)


def safe_name(theirs: str) -> str:
    """A sender's name for a file, made into one that is plain, visible and not special."""
    last = next(
        filter(None, reversed(re.split(r"[/\\]", unicodedata.normalize("NFC", theirs)))), ""
    )
    name = "".join(c if one_line(c) == c and c not in '<>:"|?*' else "_" for c in last)
    name = name.strip().rstrip(". ") or "file"
    if name[0] in ".-~" or _SPECIAL.match(name):
        name = f"_{name}"
    suffix = PurePath(name).suffix[:20]
    room = _NAME_BYTES - len(suffix.encode())
    return name.removesuffix(suffix).encode()[:room].decode(errors="ignore") + suffix


def place(drafts: list[tuple[Path, str]], folder: Path) -> list[Path]:
    """Put each draft in the folder under its name: all of them, or none."""
    placed: list[Path] = []
    with encryption.writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        try:
            for draft, name in drafts:
                placed.append(_place(draft, folder / safe_name(name)))
        except BaseException:
            for path in placed:
                path.unlink()
            raise
    return placed


def _place(draft: Path, wanted: Path) -> Path:
    for number in itertools.count(1):
        target = wanted.with_stem(f"{wanted.stem} ({number})") if number > 1 else wanted
        try:
            os.link(draft, target)
        except FileExistsError:
            continue
        except OSError:  # another file system than the home's
            if os.path.lexists(target):
                continue
            _copy(draft, target)
        break
    return target


def _copy(draft: Path, target: Path) -> None:
    with tempfile.TemporaryDirectory(prefix=".recado-", dir=target.parent) as near:
        with encryption.new_file(copy := Path(near, "draft")) as new, draft.open("rb") as old:
            shutil.copyfileobj(old, new)
        target.touch(exist_ok=False)
        copy.replace(target)
