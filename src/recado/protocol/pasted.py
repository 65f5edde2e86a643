"""Finds quotes, links, codes, ids and names in text pasted from a chat, a mail or Markdown.

This finds what was meant, in any script, and leaves it to the callers to say whether that is well
formed. Where there are two readings it gives both or neither, and never chooses.
"""

import html
import itertools
import re
import unicodedata
from collections.abc import Collection, Iterator
from functools import lru_cache

from recado.errors import quoted

LONGEST = 50_000  # characters, enough for a whole mail; in a longer text nothing is found
LONGEST_NAME = 500  # characters, with all that is wrapped around it
LONGEST_URL = 1000  # characters that are looked at, which is far more than any caller takes

# The letters of scripts that put no space between a word and what follows it.
UNSPACED = (
    r"\u0e00-\u109f\u1100-\u11ff\u1780-\u17ff\u3005-\u3007\u3041-\u30fa\u30fc-\u31ff"
    r"\u3400-\ud7ff\uf900-\ufaff\uff66-\uffdc\U00020000-\U0003ffff"
)
UNSPACED_LETTER = re.compile(rf"[{UNSPACED}]")
_HYPHENS = "\u2010\u2011\u2012\u2043\u2212\ufe63\uff0d"
EN_DASH = "\u2013"
LONG_DASHES = EN_DASH + "\u2014\u2015"  # each may be a hyphen, or a pause in the sentence
_DASH = rf"[-{LONG_DASHES}]"
FULL_STOP = "\u3002"  # a Chinese or Japanese keyboard gives it for a dot
_INVISIBLE = re.compile(r"[\u034f\u180b-\u180f\ufe00-\ufe0f\U000e0100-\U000e01ef]")
_APART = " ; "  # between a hyperlink's label and its target, so that neither runs into the other

_ESCAPE = re.compile(r"\\([!-/:-@\[-`{-~])")
_WRITTEN_SPACE = re.compile(r"\\{1,4}(?:r\\{1,4}n|[nrt])")  # as in JSON, or JSON within JSON
_ENTITY = re.compile(r"&(?:lt|gt|amp|quot|nbsp|#[0-9]{2,5}|#x[0-9a-f]{2,4});")
_FENCE = re.compile(r"^(?:```|~~~)[a-z]{1,12}\n(?=[^`~])", re.MULTILINE)
_QUOTING = re.compile(r"^[ >|]+", re.MULTILINE)
_HYPERLINKS = (
    re.compile(r"\[(?P<label>[^\[\]]{1,400})\]\(<?(?P<target>[^\s()<>]{1,400})>?\)"),
    re.compile(r"<(?P<target>[^\s<>|]{1,400})\|(?P<label>[^<>]{1,400})>"),
    re.compile(r'<a href="(?P<target>[^"<>]{1,400})"[^<>]{0,200}>(?P<label>[^<>]{1,400})</a>'),
)
# What a mail program writes after an address or a host, to say where it leads.
_ECHO = re.compile(r"\s?<(?:mailto:|https?://)([^\s<>]{1,400}?)/?>")


def plain(typed: str) -> str:
    """Strip Markdown's and mail's marks, and put ASCII for what only looks like it."""
    typed = typed.strip()
    if len(typed) > LONGEST:
        return ""
    spaced = _WRITTEN_SPACE.sub(lambda found: " " if found[0][-1] == "t" else "\n", typed)
    text = _unmarked(spaced)
    for hyperlink in _HYPERLINKS:
        text = hyperlink.sub(_spelt_out, text)
    return _ECHO.sub(_unless_repeated, text)


def shown(typed: str) -> str:
    """Quote the text for an error message, without an invite link's secret."""
    return quoted("recado:…" if has_link(plain(typed[:LONGEST_URL])) else typed)


def _unmarked(typed: str) -> str:
    """Undo HTML entities, escapes, code fences, quoting marks and look-alike characters."""
    text = _ENTITY.sub(lambda found: html.unescape(found[0]), "\n".join(typed.splitlines()))
    text = _ESCAPE.sub(r"\1", "".join(map(_plain_character, text)))
    return _FENCE.sub("", _QUOTING.sub("", text))


@lru_cache(maxsize=4096)
def _plain_character(character: str) -> str:
    """Return a character's plain form, or nothing if it is invisible."""
    category = unicodedata.category(character)
    if category == "Cf" or _INVISIBLE.match(character):
        return ""
    if category == "Zs" or character == "\t":
        return " "
    if category == "Nd":
        return str(unicodedata.decimal(character))
    if character in _HYPHENS:
        return "-"
    # Not all of NFKC, which would make a footnote's ¹ or a ™ part of the host before it.
    is_variant = unicodedata.decomposition(character).startswith(("<wide>", "<narrow>", "<small>"))
    if is_variant or category in ("Ll", "Lu"):
        return unicodedata.normalize("NFKC", character)
    return character


def _spelt_out(hyperlink: re.Match[str]) -> str:
    """Replace a hyperlink by its label, its target, or both if they say different things."""
    label, target = hyperlink["label"], hyperlink["target"]
    # A chat that makes a link of a host adds http://, which is not what was written.
    added = re.sub(r"^(?:mailto:|https?://)", "", target).rstrip("/")
    if label.rstrip("/") in (target.rstrip("/"), added):
        return label
    if label.endswith(("…", "...")):
        return target
    return f"{label}{_APART}{target}{_APART}"


def _unless_repeated(echo: re.Match[str]) -> str:
    """Drop a mail program's <URL> if it only repeats the text before it."""
    before = echo.string[max(0, echo.start() - LONGEST_URL) : echo.start()]
    return "" if before.replace("\n", "").endswith(echo[1]) else echo[0]


# Ids and fingerprints

_WORD = re.compile(r"[0-9a-z]+")
_HEX = re.compile(r"[0-9a-f]+")
_SHORTEST_ID = 6


def hex_id(typed: str) -> str:
    """Find the one id in the text, in lower case. If none is certain, the empty string."""
    words = set(_WORD.findall(plain(typed).lower()))
    ids = {word for word in words if len(word) >= _SHORTEST_ID and _HEX.fullmatch(word)}
    if len(ids) > 1:
        ids -= {word for word in ids if word.isalpha() and len(word) < 8}  # such as "decade"
    return ids.pop() if len(ids) == 1 else ""


def fingerprints(typed: str, fewest: int) -> set[str]:
    """Find each run of at least `fewest` hex digits, whole or in groups."""
    text = plain(typed).lower()
    digits = re.sub(r"[\W_]", "", text)
    if whole := re.findall(r"(?<![0-9a-z])[0-9a-f]{64}(?![0-9a-z])", text):
        runs = whole
    elif _HEX.fullmatch(digits):
        runs = [digits]
    else:  # In a sentence, groups have one length. That keeps out words such as "be" and "add".
        groups = itertools.groupby(
            _WORD.findall(text), lambda word: len(word) if _HEX.fullmatch(word) else 0
        )
        runs = ["".join(words) for length, words in groups if length]
    return {run for run in runs if len(run) >= fewest}


# Quotes and pairing codes

_STARTS = r"(?<![a-z0-9])(?<![a-z0-9][-._])"
_ENDS = r"(?![a-z0-9]|[-._][a-z0-9])"
_JOIN = rf"\n?{_DASH}\n?"
_QUOTE = re.compile(
    rf"{_STARTS}(?:[a-z]+(?:{_JOIN}[a-z]+){{3}}\n?[.{FULL_STOP}]\n?[a-z]+"
    rf"|[a-z]+(?:[-._][a-z]+){{4}}){_ENDS}",
    re.ASCII | re.IGNORECASE,
)
_CODE = re.compile(rf"{_STARTS}[0-9]+(?:(?:{_JOIN}|[._])[a-z]+){{3}}{_ENDS}")
_SPOKEN_CODE = re.compile(rf"{_STARTS}([0-9]+) ([a-z]+) ([a-z]+) ([a-z]+){_ENDS}(?= ?([a-z]*))")


def quotes(
    text: str, known: Collection[str], *, in_words: bool
) -> list[tuple[list[str], int, int]]:
    """Find the five words of each quote in plain text, with where it starts and ends.

    One of them may be misspelt, so that the caller can say which. With `in_words`, if none is
    written as a quote, they may also stand apart.
    """
    shaped = ((_WORD.findall(found[0].lower()), *found.span()) for found in _QUOTE.finditer(text))
    written = [each for each in shaped if sum(word in known for word in each[0]) >= 4]
    if written or not in_words:
        return written
    # Apart, they are told from a sentence only by being five of the list's words in a row.
    tokens = re.finditer(r"[A-Za-z0-9]+|[:@]", text)
    rows = itertools.groupby(tokens, lambda token: token[0].lower() in known)
    return [
        ([word[0].lower() for word in row], row[0].start(), row[-1].end())
        for row in (list(row) for is_known, row in rows if is_known)
        if len(row) == 5
    ]


def codes(text: str, known: Collection[str]) -> set[tuple[str, ...]]:
    """Find the number and three words of each pairing code in plain text. One may be misspelt."""
    written = (tuple(_WORD.findall(code)) for code in _CODE.findall(text.lower()))
    found = {code for code in written if sum(word in known for word in code) >= 2}
    return found or {
        (number, *words)
        for number, *words, following in _SPOKEN_CODE.findall(text.lower())
        if all(word in known for word in words) and following not in known
    }


def at_after_code(text: str) -> int | None:
    """Find the @ that directly follows a pairing code in plain text."""
    found = re.search(
        rf"{_STARTS}[0-9]{{1,9}}(?:[-._ ][a-z]{{1,12}}){{3}}(?=@)", text, re.IGNORECASE
    )
    return found.end() if found else None


# Invite links

# Release 0.1 quotes the start of what it cannot read, so this is what its user is told.
NOSTR_SCHEME = "recado-0.2-or-later:"

_GAP = r"(?:[-=\\]\n|\s)*+"  # where a mail broke the line
_SCHEME = _GAP.join("recado:")
_MARKS = r"[\s*_~`<\[]{0,8}"
_LINK = re.compile(
    rf"{_SCHEME}{_MARKS}(?:mailto:)?((?:[a-z2-7]{_GAP}){{88}})(?=[*_~`]{{0,4}}@)",
    re.ASCII | re.IGNORECASE,
)
_NOSTR_LINK = re.compile(
    rf"{_GAP.join(map(re.escape, NOSTR_SCHEME))}[\s*_~`]{{0,8}}((?:[a-z2-7]{_GAP}){{0,2100}}+)",
    re.ASCII | re.IGNORECASE,
)
# Even without `recado:`, since no word is that long. A fingerprint is, but is all hex.
_PART_OF_LINK = re.compile(
    r"recado:[a-z0-9]{12}|(?<![a-z0-9])(?![0-9a-f]+(?![a-z0-9]))[a-z0-9]{40}",
    re.ASCII | re.IGNORECASE,
)


def links(text: str) -> list[tuple[str, int, int]]:
    """Find the digits of each whole invite link in plain text, with its start and their end."""
    return [
        ("".join(_WORD.findall(found[1].lower())), *found.span()) for found in _LINK.finditer(text)
    ]


def nostr_link(text: str, at: int) -> tuple[str, int, list[int]] | None:
    """Find the next link to a mailbox on Nostr: digits, its start, and where each digit ends.

    Words after it may pass for more digits. Its first ones say how many it has.
    """
    found = _NOSTR_LINK.search(text, at)
    if not found:
        return None
    digits = list(re.compile(r"\w").finditer(text, *found.span(1)))
    return "".join(digit[0] for digit in digits), found.start(), [digit.end() for digit in digits]


def has_link(text: str) -> bool:
    """Whether plain text holds an invite link, be it whole or damaged."""
    return bool(_PART_OF_LINK.search(text) or _LINK.search(text) or _NOSTR_LINK.search(text))


# Names

_AROUND_NAMES = " \n*~`\"'<>,;:!?"
_MENTION = re.compile(r"[@\uff20\ufe6b]([^\s@\uff20]{1,80})")


def names(typed: str, sign: str = "@") -> Iterator[str]:
    """Yield each name that the text may stand for, from the text itself to its barest reading.

    A name can hold dots and underscores, so those go one at a time: take the first that exists.
    """
    typed = typed.strip()
    if len(typed) > LONGEST_NAME:
        return
    yield typed
    yield _bare(unicodedata.normalize("NFKC", typed), sign)  # its digits may be another script's
    text = re.sub(_DASH, "-", _label(typed))
    while text := _bare(text, sign):
        yield text
        if text.endswith("."):
            text = text[:-1]
        elif text[0] == text[-1] == "_":
            text = text[1:-1]
        else:
            return


def unwrapped(typed: str) -> str:
    """Strip the marks around a FRIEND/AGENT, if the text starts with one."""
    bare = _bare(typed, "") if len(typed) <= LONGEST_NAME else typed
    if typed.startswith(bare):
        return typed  # an agent's name can end in anything
    return _bare(bare.removesuffix("."), "") if typed.endswith(".") else bare


@lru_cache(64)  # asked for each message
def is_room(typed: str) -> bool:
    """Whether a # comes before the name."""
    return bool(re.match(r"[\W_]*?#", _label(typed.strip()[:LONGEST_NAME])))


def has_mention(text: str) -> bool:
    return _MENTION.search(text) is not None


def mentions(text: str, known: Collection[str]) -> set[str]:
    """Find which `known` names a message mentions with an @. They are in NFKC and case-folded."""
    return set(filter(None, _mentioned(text, known).values()))


def unknown_mentions(text: str, known: Collection[str]) -> list[str]:
    """Find what follows each @ that mentions none of them. One in code is taken for code."""
    prose = " ".join(re.split("`+", text)[::2])
    runs = (run for run, name in _mentioned(prose, known).items() if name is None)
    return [
        word[0] for run in runs if "/" not in run and (word := re.match(r"[^\W\d][\w.-]*", run))
    ]


def _mentioned(text: str, known: Collection[str]) -> dict[str, str | None]:
    """The name that each run of characters after an @ begins with, if any."""
    mentioned: dict[str, str | None] = {
        found[1]: None
        for found in _MENTION.finditer(text)
        if not _is_within_word(text[max(0, found.start() - 1) : found.start()])
    }
    lengths = {len(name) for name in known}
    for run in mentioned:
        spellings = {unicodedata.normalize("NFKC", s).casefold() for s in (run, _unmarked(run))}
        fitting = [
            spelling[:length]
            for spelling, length in itertools.product(spellings, lengths)
            if spelling[:length] in known
            and not _is_within_word(spelling[length:].lstrip("._~-")[:1])
        ]
        mentioned[run] = max(fitting, key=len, default=None)
    return mentioned


def _label(typed: str) -> str:
    """Reduce the text to what a reader sees of it. Slack writes a channel as <#ID|name>."""
    text = re.sub(r"<([#@])\w+\|([^<>]+)>", r"\1\2", _unmarked(typed))
    for hyperlink in _HYPERLINKS:
        text = hyperlink.sub(r"\g<label>", text)
    return text


def _bare(text: str, sign: str) -> str:
    """Strip the sign before a name, and the marks around it that no name can hold."""
    marks = _AROUND_NAMES + "".join(filter(_is_punctuation, text))
    return text.lstrip(marks + sign).rstrip(marks)


def _is_punctuation(character: str) -> bool:
    category = unicodedata.category(character)
    return category in ("Ps", "Pe", "Pi", "Pf") or (category == "Po" and not character.isascii())


def _is_within_word(character: str) -> bool:
    """Whether a name that touches this character is only part of something longer."""
    if not character or UNSPACED_LETTER.match(character):
        return False
    return character == "@" or unicodedata.category(character)[0] in "LMN"
