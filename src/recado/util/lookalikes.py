"""Names that a reader could take for the owner's, or for the voice of the model's own host."""

import re
import unicodedata
from functools import lru_cache

_OWNER = "owner"  # anywhere in a name
_VOICES = "me", "you", "user", "human", "system", "assistant", "recado"  # as a whole name

# Digits, then Cyrillic, Greek and Armenian letters, each with the Latin one that it looks like.
_TWINS = dict(
    zip(
        "0135iавеһіјкмнорԛгѕтԝшѡхусԁпαβεηικνορτυωχոօս",  # noqa: RUF001
        "oleslabehljkmhopqrstwwwxycdnabenlkvoptuwxnou",
        strict=True,
    )
)
# As in LATIN LETTER SMALL CAPITAL O, and LATIN SMALL LETTER O WITH STROKE.
_LATIN = re.compile(r"LATIN .*?\b([A-Z])(?: WITH .*)?")


@lru_cache(256)  # asked for each message
def poses_as_owner(name: str, owners_name: str) -> bool:
    """Whether a name says "owner", or is the owner's own, in any spelling that looks the same."""
    letters, owner = _skeleton(name), _skeleton(_OWNER)
    parts = (letters[start : start + len(owner)] for start in range(len(letters)))
    wholes = map(_skeleton, [owners_name, *_VOICES])
    return any(_is_like(part, owner) for part in parts) or any(
        _is_like(letters, whole) for whole in wholes
    )


def _skeleton(name: str) -> str:
    """A name's letters and digits, without accents, and one for all that look the same."""
    kept = (c for c in unicodedata.normalize("NFKD", name).casefold() if c.isalnum())
    return "".join(map(_plain, kept)).replace("rn", "m").replace("vv", "w")


def _plain(letter: str) -> str:
    if latin := _LATIN.fullmatch(unicodedata.name(letter, "")):
        letter = latin[1].lower()
    return _TWINS.get(letter, letter)


def _is_like(letters: str, word: str) -> bool:
    """No table of twins is complete, so a few letters of another script may stand for any."""
    if not word or len(letters) != len(word):
        return False
    others = [(a, b) for a, b in zip(letters, word, strict=True) if a != b]
    return 2 * len(others) < len(word) and all(a.isascii() != b.isascii() for a, b in others)
