"""Local names: what we call a friend. They are ours, unique, and safe to show anywhere."""

import itertools
import unicodedata
from collections.abc import Callable

from recado import limits
from recado.errors import RecadoError, quoted
from recado.protocol import pasted
from recado.protocol.quote import as_quote
from recado.util.escaping import one_line
from recado.util.sqlite import Database

_SUGGESTED_CHARS = 24  # too short for a friend's chosen name to be a sentence


def key_of(name: str) -> str:
    """Equal for two spellings of one name."""
    return one_line(_dashed(name).casefold())


def room_key(name: str) -> str:
    return f"##{key_of(name.strip().lstrip('#'))}"


def keys_for(typed: str) -> list[str]:
    """The keys of the names that pasted text may stand for. The first that exists is meant."""
    return list(dict.fromkeys(map(key_of, pasted.names(typed))))


def chosen(typed: str, sign: str = "@") -> str:
    """A name that the owner or their agent typed, perhaps in quotes or after its sign."""
    for name in map(_dashed, pasted.names(typed, sign)):
        if 0 < len(name) <= limits.NAME_CHARS and name == _letters(name) and not as_quote(name):
            return name
    raise RecadoError(
        "bad_name",
        f"{pasted.shown(typed)} cannot be the name of a friend or a room.",
        f"Use up to {limits.NAME_CHARS} letters, digits, dots, dashes and underscores.",
    )


def require_free(db: Database, name: str, peer: int | None) -> None:
    if _holder(db, name) not in (None, peer):
        raise RecadoError(
            "name_taken",
            f"Another friend, present or past, is already called {name}.",
            f"Choose another name, or free this one with `recado rename {name} NEW`.",
        )


def suggested(db: Database, theirs: str) -> str:
    """The nearest free local name to what a friend calls themselves."""
    return nearest(theirs, lambda name: _holder(db, name) is None)


def nearest(theirs: str, is_free: Callable[[str], bool], most: int = _SUGGESTED_CHARS) -> str:
    stem = _letters(_dashed(theirs))[:most].rstrip("-.")
    if not stem or as_quote(stem):
        stem = "friend"
    numbered = (f"{stem}-{number}" for number in itertools.count(2))
    return next(filter(is_free, itertools.chain([stem], numbered)))


def own(typed: str) -> str:
    name = " ".join(typed.split())
    if not 0 < len(name) <= limits.NAME_CHARS or one_line(name) != name:
        raise RecadoError(
            "bad_name",
            f"{quoted(typed)} cannot be your name.",
            f"Use 1 to {limits.NAME_CHARS} printable characters.",
        )
    return name


def _holder(db: Database, name: str) -> int | None:
    holder: int | None = db.value("SELECT id FROM peers WHERE name_key = ?", key_of(name))
    return holder


def _dashed(name: str) -> str:
    return "-".join(unicodedata.normalize("NFKC", name).split())


def _letters(name: str) -> str:
    kept = (c for c in name if c in "-_." or unicodedata.category(c)[0] in "LMN")
    return "".join(c for c in kept if one_line(c) == c).lstrip("-.")
