"""Making a sender's names into ones that are plain, and that no host acts on."""

import itertools
import re
import unicodedata
from collections.abc import Iterator
from pathlib import PurePath

from recado.policy.workspace import ENV_TEMPLATE
from recado.util.escaping import one_line

Parts = tuple[str, ...]

_NAME_BYTES = 200  # leaves room for a number, under the usual 255
_SUFFIX_CHARS = 20
# Names that a host would read as instructions or settings, and those of Windows's devices.
_SPECIAL = re.compile(
    r"(claude|agents?|gemini|qwen|crush|warp|copilot-instructions)(\.\w+)?\.md"
    r"|(opencode|crush)\.jsonc?|(con|prn|aux|nul|com\d|lpt\d)(\..*)?"
)
# Every new host brings hidden names of its own, so it is the harmless ones that are listed.
_HARMLESS = re.compile(
    r"\.(git(ignore|attributes|keep|modules|hub|lab-ci\.yml)|keep|mailmap|editorconfig|nojekyll"
    r"|(docker|npm|eslint|prettier|stylelint|helm)ignore|(python|node|ruby|java|go)-version|nvmrc"
    r"|prettierrc(\.(json|ya?ml))?|browserslistrc|clang-format|well-known)"
)
# What `.github` holds beside these may be Copilot's instructions, prompts, agents, skills or hooks.
_HARMLESS_IN_GITHUB = re.compile(
    r"workflows|actions|codeowners|(issue|pull_request|discussion)_template(\.md)?"
    r"|(dependabot|funding|release|labeler)\.ya?ml"
    r"|(readme|contributing|security|support|code_of_conduct)\.md"
)


def folded(name: str) -> str:
    """A name as the most lenient file system compares it."""
    return unicodedata.normalize("NFD", unicodedata.normalize("NFD", name).upper().casefold())


def safe_name(theirs: str, *, is_folder: bool = False, parent: str | None = None) -> str:
    """A sender's name for a file, made into one that is plain and not special.

    `parent` names the new folder that it goes in. Without one it lands among the owner's own
    files, where even a `.gitignore` would take effect.
    """
    last = next(
        filter(None, reversed(re.split(r"[/\\]", unicodedata.normalize("NFC", theirs)))), ""
    )
    name = re.sub(r"[^\w. -]", _plain_character, last, flags=re.ASCII)
    # Cutting comes first, as it could otherwise leave a special name behind.
    name = _shortened(name.strip()).rstrip(". ") or "file"
    return f"_{name}" if _is_special(folded(name), is_folder, parent) else name


def numbered(name: str, is_folder: bool) -> Iterator[str]:
    """A name, and then those to try if it is taken: `a (2).txt`, or for a folder `v1.0 (2)`."""
    suffix = "" if is_folder else PurePath(name).suffix
    yield name
    for number in itertools.count(2):
        yield f"{name.removesuffix(suffix)} ({number}){suffix}"


class Tree:
    """Gives each of a sender's paths a safe one of its own, in a new folder."""

    def __init__(self) -> None:
        self._folders: dict[Parts, Parts] = {(): ()}  # theirs, and ours
        self._taken: set[tuple[Parts, str]] = set()
        self._untried: dict[tuple[Parts, str], Iterator[str]] = {}

    def folder(self, theirs: Parts) -> Parts:
        if theirs not in self._folders:
            self._folders[theirs] = self._new(theirs, is_folder=True)
        return self._folders[theirs]

    def file(self, theirs: Parts) -> Parts:
        return self._new(theirs, is_folder=False)

    def _new(self, theirs: Parts, is_folder: bool) -> Parts:
        folder = self.folder(theirs[:-1])
        parent = folder[-1] if folder else ""
        wanted = safe_name(theirs[-1].replace("\\", "_"), is_folder=is_folder, parent=parent)
        # Counting on from the last number keeps this quick when thousands become one name.
        names = self._untried.setdefault((folder, folded(wanted)), numbered(wanted, is_folder))
        name = next(name for name in names if (folder, folded(name)) not in self._taken)
        self._taken.add((folder, folded(name)))
        return *folder, name


def _plain_character(found: re.Match[str]) -> str:
    character = found[0]
    return character if one_line(character) == character and character not in '<>:"|?*' else "_"


def _shortened(name: str) -> str:
    """Cut a name to what file systems take. Its suffix stays, unless that is long too."""
    suffix = PurePath(name).suffix
    if len(suffix) > _SUFFIX_CHARS:
        suffix = ""
    room = _NAME_BYTES - len(suffix.encode())
    return name.removesuffix(suffix).encode()[:room].decode(errors="ignore") + suffix


def _is_special(name: str, is_folder: bool, parent: str | None) -> bool:
    if ENV_TEMPLATE.fullmatch(name) and name.startswith("."):
        return False
    if parent is not None and folded(parent) == ".github":
        return not _HARMLESS_IN_GITHUB.fullmatch(name)
    if name.startswith("."):
        return parent is None or not _HARMLESS.fullmatch(name)
    # With a `HEAD`, git takes any folder for a repository, and runs what its `config` names.
    return name[0] in "-~" or bool(_SPECIAL.fullmatch(name)) or (name == "head" and not is_folder)
