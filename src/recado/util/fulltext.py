"""Typed words as a query of SQLite's FTS5, and text as it is indexed."""

import re
import unicodedata

# Scripts that put no spaces between words. Each of their characters is indexed as a word.
_UNSPACED = re.compile(r"[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]")


def phrases(typed: str) -> list[str]:
    """Quote each word as an FTS5 phrase, so that nothing typed is read as query syntax."""
    words = [word for word in typed.split() if any(map(str.isalnum, word))]
    return ['"{}"'.format(re.sub(r'["\0]', " ", spaced(word))) for word in words]


def spaced(words: str) -> str:
    """Normalise text, and put spaces around each character of a script that uses none."""
    return _UNSPACED.sub(r" \g<0> ", unicodedata.normalize("NFKC", words))
