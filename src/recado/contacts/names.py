"""Local names: what we call a friend. They are ours, unique, and safe to show anywhere."""

import itertools
import unicodedata
from collections.abc import Callable
from functools import lru_cache

from recado import limits
from recado.errors import RecadoError, quoted
from recado.protocol import pasted
from recado.protocol.quote import as_quote
from recado.store.peers import Person
from recado.store.profile import our_name
from recado.util.escaping import one_line
from recado.util.lookalikes import poses_as_owner
from recado.util.sqlite import Database

_SUGGESTED_CHARS = 24  # too short for a friend's chosen name to be a sentence


@lru_cache(64)  # asked for each message
def key_of(name: str) -> str:
    """The key that a name is stored and compared by: the same for all its spellings."""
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


def free_choice(db: Database, typed: str, person: Person | None) -> str:
    """A name chosen for `person`, which nobody else may have."""
    name = chosen(typed)
    holder = Person.with_name_key(db, key_of(name))
    if holder and (person is None or holder.id != person.id):
        raise RecadoError(
            "name_taken",
            f"Another friend, present or past, is already called {name}.",
            f"Choose another name, or free this one with `recado rename {name} NEW`.",
        )
    return name


def require_not_owners(db: Database, name: str) -> None:
    """Refuse a name that an agent chose, if it could be taken for the owner's."""
    if poses_as_owner(name, our_name(db)):
        message = f"A friend called {name} could be taken for the owner."
        raise RecadoError("bad_name", message, "Choose another name.")


def rename(db: Database, peer: int, name: str, *, is_approved: bool = False) -> None:
    """Name a friend. Only a name that the owner has typed or approved goes into a wake."""
    person = Person.get(db, peer)
    person.name, person.name_key, person.is_name_unapproved = name, key_of(name), not is_approved
    person.save(db)


def approve(db: Database, peer: int) -> None:
    """Record that the owner has typed the name that a friend has."""
    person = Person.get(db, peer)
    person.is_name_unapproved = False
    person.save(db)


def adopt_suggestion(db: Database, peer: int, theirs: str, *, is_approved: bool = False) -> None:
    """Name a friend after what they call themselves, unless they have a name already."""
    person = Person.get(db, peer)
    if person.name == person.quote:
        rename(db, peer, suggested(db, theirs), is_approved=is_approved)


def suggested(db: Database, theirs: str) -> str:
    """The nearest free local name to what a friend calls themselves."""
    return given(db, theirs, lambda name: Person.with_name_key(db, key_of(name)) is None)


def given(
    db: Database, theirs: str, is_free: Callable[[str], bool], most: int = _SUGGESTED_CHARS
) -> str:
    """The `nearest` name for a friend, a room or a member that is not like the owner's own."""
    ours = our_name(db)
    is_ours = any(poses_as_owner(name, ours) for name in (theirs, tidied(theirs, most)))
    return nearest("" if is_ours else theirs, is_free, most)


def tidied(theirs: str, most: int = _SUGGESTED_CHARS) -> str:
    """Someone else's choice of name, cut down to what is safe to show anywhere."""
    # Without outer underscores, or else Markdown's _bea_ could be taken from bea.
    stem = _letters(_dashed(theirs))[:most].strip("-._")
    return stem if stem and not poses_as_owner(stem, "") and not as_quote(stem) else "friend"


def nearest(theirs: str, is_free: Callable[[str], bool], most: int = _SUGGESTED_CHARS) -> str:
    """Their name tidied, and numbered if need be until it is free."""
    stem = tidied(theirs, most)
    numbered = (f"{stem}-{number}" for number in itertools.count(2))
    return next(filter(is_free, itertools.chain([stem], numbered)))


def own(typed: str) -> str:
    """The name that an owner gives themselves, which may have spaces."""
    name = " ".join(typed.split())
    if not 0 < len(name) <= limits.NAME_CHARS or one_line(name) != name:
        raise RecadoError(
            "bad_name",
            f"{quoted(typed)} cannot be your name.",
            f"Use 1 to {limits.NAME_CHARS} printable characters.",
        )
    return name


def _dashed(name: str) -> str:
    return "-".join(unicodedata.normalize("NFKC", name).split())


def _letters(name: str) -> str:
    kept = (c for c in name if c in "-_." or unicodedata.category(c)[0] in "LMN")
    return "".join(c for c in kept if one_line(c) == c).lstrip("-.")
