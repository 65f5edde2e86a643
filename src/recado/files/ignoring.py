"""Which entries of a folder git ignores."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, Self

from recado.errors import RecadoError
from recado.files import git_index

GIT = ".git"

# pathspec lets a pattern match all that is below a folder too, where git matches each entry by
# itself. Ending both pattern and path with a name that no file can have makes it do as git does.
_END = "/\0"
# A star with another after it in the same name can take its first fit, and never needs to go back.
# Otherwise a rule of many stars, which may have come in a friend's folder, takes exponential time.
_INNER_STAR = re.compile(r"\[\^/\]\*((?:\[\^/\](?!\*)|\\.|[^/\\])*?)(?=\[\^/\]\*)", re.DOTALL)
_DOUBLE_STARS = 3


class _Pattern(NamedTuple):
    regex: re.Pattern[str]
    base: int | None  # the length of its folder's path, unless it matches a name at any depth
    folders_only: bool
    ignores: bool


@dataclass(frozen=True)
class Rules:
    """The rules that hold in one folder."""

    path: str = ""  # from the repository's root, ending in a slash
    patterns: tuple[_Pattern, ...] = ()  # the first that matches decides
    tracked: frozenset[str] = frozenset()  # with the folders that lead to them
    folds_case: bool = False
    is_ignored: bool = False  # the folder is, so only what is tracked in it counts

    @classmethod
    def at(cls, folder: Path) -> Self:
        """The rules in a folder that was asked for by name, and so is not ignored itself."""
        upwards = folder, *folder.parents
        root = next((each for each in upwards if os.path.lexists(each / GIT)), folder)
        rules = cls._of_repository(root)
        for name in folder.relative_to(root).parts:
            root /= name
            rules = replace(rules, path=f"{rules.path}{name}/")._adding(root / ".gitignore")
        return rules

    def inside(self, folder: Path) -> Self:
        """The rules in a subfolder. A repository within a repository has only its own."""
        if os.path.lexists(folder / GIT):
            return self._of_repository(folder)
        is_ignored = self._matches(folder.name, is_folder=True)
        rules = replace(self, path=f"{self.path}{folder.name}/", is_ignored=is_ignored)
        return rules._adding(folder / ".gitignore")

    def ignores(self, name: str, is_folder: bool) -> bool:
        if name == GIT:
            return True
        return self.path + name not in self.tracked and self._matches(name, is_folder)

    def _matches(self, name: str, is_folder: bool) -> bool:
        if self.is_ignored:
            return True
        name += _END
        path = self.path + name
        for regex, base, folders_only, ignores in self.patterns:
            if folders_only and not is_folder:
                continue
            if regex.match(name if base is None else path[base:]):
                return ignores
        return False

    @classmethod
    def _of_repository(cls, root: Path) -> Self:
        """The rules at the top of a repository, or of a folder that is in none."""
        own = root / GIT
        if pointer := _text(own):  # in a worktree or a submodule
            own = root / pointer.removeprefix("gitdir:").strip()
        shared = own / _text(own / "commondir").strip()
        settings = _text(shared / "config")
        hash_bytes = 32 if re.search(r"(?im)^\s*objectformat\s*=\s*sha256", settings) else 20
        rules = cls(
            tracked=_with_folders(git_index.paths(_read(own / "index"), hash_bytes)),
            folds_case=bool(re.search(r"(?im)^\s*ignorecase\s*=\s*true", settings)),
        )
        return rules._adding(shared / "info/exclude")._adding(root / ".gitignore")

    def _adding(self, file: Path) -> Self:
        lines = reversed(re.split(r"\r?\n", _text(file)))
        return replace(self, patterns=(*filter(None, map(self._parse, lines)), *self.patterns))

    def _parse(self, line: str) -> _Pattern | None:
        """The pattern on a line, unless it is blank, a comment or malformed."""
        glob = line.rstrip(" ")
        if glob.endswith("\\") and glob != line:  # an escaped space counts
            glob += " "
        glob = glob.removeprefix("!")
        folders_only = glob.endswith("/")
        glob = glob.removesuffix("/")
        if not glob or line.startswith("#"):
            return None
        base = len(self.path) if "/" in glob else None
        glob = f"/{glob.removeprefix('/')}"
        if glob.endswith("/**"):  # all that is in a folder, but not the folder
            glob += "/*"
        regex = _compile(glob + _END, self.folds_case)
        return _Pattern(regex, base, folders_only, not line.startswith("!")) if regex else None


def _compile(glob: str, folds_case: bool) -> re.Pattern[str] | None:
    from pathspec import GitIgnoreSpec  # slow to load, and seldom needed

    if glob.count("**") > _DOUBLE_STARS:
        message = (
            f"A .gitignore has a rule with more than {_DOUBLE_STARS} of `**`, which is too slow."
        )
        raise RecadoError("bad_folder", message, "Nothing was sent. Make that rule simpler.")
    with suppress(ValueError, re.error):
        for pattern in GitIgnoreSpec.from_lines([glob]).patterns:
            if pattern.regex:
                flags = re.DOTALL | (re.IGNORECASE if folds_case else 0)
                return re.compile(_INNER_STAR.sub(r"(?>[^/]*?\1)", pattern.regex.pattern), flags)
    return None


def _with_folders(paths: list[str]) -> frozenset[str]:
    found: set[str] = set()
    for path in paths:
        while path and path not in found:
            found.add(path)
            path = path.rpartition("/")[0]
    return frozenset(found)


def _read(file: Path) -> bytes:
    """A plain file's content, or nothing. Like git, it follows no link to a `.gitignore`."""
    if not file.is_file() or (file.name == ".gitignore" and file.is_symlink()):
        return b""
    return file.read_bytes()


def _text(file: Path) -> str:
    return os.fsdecode(_read(file)).removeprefix("\ufeff")
