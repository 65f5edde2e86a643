"""Finds quotes, links, codes, hosts and names in text pasted from a chat, a mail or Markdown.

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
_LONGEST_URL = 1000  # characters that are looked at, which is far more than any caller takes
_PIECES = 8  # lines that one URL may be broken into

# The letters of scripts that put no space between a word and what follows it.
_UNSPACED = (
    r"\u0e00-\u109f\u1100-\u11ff\u1780-\u17ff\u3005-\u3007\u3041-\u30fa\u30fc-\u31ff"
    r"\u3400-\ud7ff\uf900-\ufaff\uff66-\uffdc\U00020000-\U0003ffff"
)
_UNSPACED_LETTER = re.compile(rf"[{_UNSPACED}]")
_HYPHENS = "\u2010\u2011\u2012\u2043\u2212\ufe63\uff0d"
_EN_DASH = "\u2013"
_LONG_DASHES = _EN_DASH + "\u2014\u2015"  # each may be a hyphen, or a pause in the sentence
_DASH = rf"[-{_LONG_DASHES}]"
_FULL_STOP = "\u3002"  # a Chinese or Japanese keyboard gives it for a dot
_INVISIBLE = re.compile(r"[\u034f\u180b-\u180f\ufe00-\ufe0f\U000e0100-\U000e01ef]")
_APART = " ; "  # between a hyperlink's label and its target, so that neither runs into the other

_ESCAPE = re.compile(r"\\([!-/:-@\[-`{-~])")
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
    text = _unmarked(typed)
    for hyperlink in _HYPERLINKS:
        text = hyperlink.sub(_spelt_out, text)
    return _ECHO.sub(_unless_repeated, text)


def shown(typed: str) -> str:
    """Quote the text for an error message, without an invite link's secret."""
    return quoted("recado:…" if has_link(plain(typed[:_LONGEST_URL])) else typed)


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
    before = echo.string[max(0, echo.start() - _LONGEST_URL) : echo.start()]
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
    rf"{_STARTS}(?:[a-z]+(?:{_JOIN}[a-z]+){{3}}\n?[.{_FULL_STOP}]\n?[a-z]+"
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


# Invite links

_GAP = r"(?:[-=\\]\n|\s)*+"  # where a mail broke the line
_SCHEME = _GAP.join("recado:")
_MARKS = r"[\s*_~`<\[]{0,8}"
_LINK = re.compile(
    rf"{_SCHEME}{_MARKS}(?:mailto:)?((?:[a-z2-7]{_GAP}){{88}})(?=[*_~`]{{0,4}}@)",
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


def has_link(text: str) -> bool:
    """Whether plain text holds an invite link, be it whole or damaged."""
    return bool(_PART_OF_LINK.search(text) or _LINK.search(text))


# Relays and other hosts

_IN_URL = r"(?:\[[0-9A-Fa-f:.]{2,45}\]|[^\s\"'`<>()\[\]{}|,;*!\x80-\U0010ffff]|[^\W\x00-\xbf])"
_URL = re.compile(rf"{_IN_URL}{{0,{_LONGEST_URL}}}")
_URL_START = re.compile(r"\[[0-9A-Fa-f.]*:|::|[^\W_]")
_AT = re.compile(r"[*_~`\"')\]>]{0,4}(\s{0,3})@\s{0,3}[*`<]{0,4}")
_BREAK = re.compile(rf" {{0,2}}\n| |[,;'!*({_LONG_DASHES}{_FULL_STOP}]")
_DOTTED = re.compile(rf"(?:https?://)?[a-z0-9-]+(?:{_FULL_STOP}[a-z0-9-]+)+", re.IGNORECASE)
_MORE_HOST = re.compile(r"[\w-]{0,63}(?:\.[^\W_]{2}|\.[0-9]|:[0-9])")
_HOST = re.compile(r"://|::|\w:[0-9]+(?:/|$)|^localhost\b|^[0-9]+(?:\.[0-9]+){3}|\w\.[^\W\d_]{2}")
# Where a sentence goes on with no space: in another script, or with a footnote's number.
_SENTENCE = re.compile(rf"(?<=[A-Za-z0-9_~./\]])[{_UNSPACED}]|[²³¹\u2070-\u209f]")
_PAUSE = re.compile(r"(?:\.\.\.|--)[A-Za-z]+$")  # as in "example.com--thanks"
# No domain ends in a mix of alphabets, so a word has run into such a one.
_MIXED_END = re.compile(r"(?:\w+://)?[^/]*\.[A-Za-z]+[^\x00-\x7f][^./]*$")
# A host that ends so is taken to be whole. It only helps to tell a broken line from a next one.
_USUAL_END = re.compile(
    r"(?:\.(?:com|org|net|edu|gov|info|biz|io|ai|app|dev|xyz|cloud|tech|online|site|chat|run|link"
    r"|me|co|eu|us|uk|de|fr|es|it|nl|ch|se|no|pl|ru|in|cn|jp|kr|br|ca|au|sh|cc|to|tv"
    r"|local|lan|internal|test|example|onion)|localhost|[0-9]+(?:\.[0-9]+){3}|\]|:[0-9]+)/?$",
    re.IGNORECASE,
)


def relay_after(text: str, at: int) -> tuple[str | None, int]:
    """Read the @RELAY that follows offset `at` in plain text. Returns it, and where it ends.

    It is None if no @ follows, and empty if it is missing or its end is not certain.
    """
    sign = _AT.match(text, at)
    if not sign:
        return None, at
    url, end = _url_at(text, sign.end())
    if sign[1] and sign[0].endswith("@") and url and not is_host(url):
        return None, at  # as in "QUOTE @bea"
    return url, end


def urls(text: str) -> list[str]:
    """Find what looks like a URL or a host in plain text, or else its only word.

    One whose end is not certain is given as the empty string.
    """
    found, words, at = [], [], 0
    # A script that needs no spaces does not say where a host begins, but its alphabet does.
    text = re.sub(rf"(?<=[{_UNSPACED}])(?=[A-Za-z0-9])|(?<=:)(?=https?://)", " ", text)
    while first := _URL_START.search(text, at):
        start = first.start()
        if text[start - 1 : start] == "_" and "_" not in text[start : start + _LONGEST_URL]:
            start -= 1  # nothing closes it, so it is no emphasis
        url, end = _url_at(text, start)
        words.append(url)
        if is_host(url or text[start:end]):
            found.append(url)
        at = max(end, first.end())
    return found or (words if len(words) == 1 else [])


def is_host(word: str) -> bool:
    """Whether it could be nothing but a URL or a host."""
    return bool(_HOST.search(word))


def _url_at(text: str, start: int) -> tuple[str, int]:
    """Read the URL that starts here, and where it ends. It is empty if that is not certain."""
    url, end = _joined(text, start)
    if sentence := _SENTENCE.search(url):
        url, rest = url[: sentence.start()], url[sentence.start() :]
        is_open = url.endswith((".", "/")) and not _USUAL_END.search(_trimmed(url))
        if is_open and url.endswith(".") and url.count(".") == 1:
            url += rest  # a domain in that script
        elif is_open or _MORE_HOST.match(rest):
            return "", end
        else:
            end -= len(rest)
    pause = _PAUSE.search(_trimmed(url))
    if pause and _USUAL_END.search(url[: pause.start()]):
        url = url[: pause.start()]
    before = text[max(0, start - _LONGEST_URL) : start]
    url = _trimmed(_without_emphasis(_trimmed(url), before))
    return "" if _MIXED_END.match(url) else url, end


def _joined(text: str, start: int) -> tuple[str, int]:
    """Join the broken lines of a URL. Returns it, or nothing if not certain, and where it ends."""
    url, end = _piece(text, start)
    for _ in range(_PIECES):
        if len(url) >= _LONGEST_URL:
            break
        gap = _BREAK.match(text, end)
        if not gap:
            return url, end
        piece, beyond = _piece(text, gap.end())
        following = _UNSPACED_LETTER.split(_trimmed(piece))[0].rstrip("_~")
        if not following or "@" in following:
            return url, end
        if gap[0].endswith("\n"):
            is_last = not _WORD.match(text[beyond : beyond + 9].lstrip(" ,.*_~`"))
            goes_on = _goes_on_next_line(url, following, is_last=is_last)
        else:
            goes_on = _goes_on_after(url, gap[0], following)
        if goes_on is None:
            return "", beyond
        if not goes_on:
            return url, end
        url, end = url + ("-" if gap[0] == _EN_DASH else "") + piece, beyond
    return "", end


def _piece(text: str, start: int) -> tuple[str, int]:
    """Read all that a URL could hold from here on, and say where that ends."""
    dotted = _DOTTED.match(text, start, start + _LONGEST_URL)
    head = dotted[0].replace(_FULL_STOP, ".") if dotted else ""
    rest = _URL.match(text, start + len(head))
    piece = head + (rest[0] if rest else "")
    return piece, start + len(piece)


def _goes_on_after(url: str, gap: str, following: str) -> bool | None:
    """Whether a URL goes on after a space or a mark. None if nobody could tell."""
    host, _, path = url.rpartition("://")[2].partition("/")
    is_whole = _ends_as_usual(host)
    if gap == " ":
        # Spaces are what sentences are made of, but a shell also makes one of a line break.
        is_cut = "." in host and not is_whole and not path and _ends_as_usual(host + following)
        return None if is_cut or re.match(r"\.[a-z]|:[0-9]", following) else False
    if not following[0].isalnum():
        return False
    if _MORE_HOST.match(following):
        return True if gap == _EN_DASH and not is_whole else None
    is_dot = gap == _FULL_STOP and (not is_whole or _ends_as_usual(f".{following}"))
    return None if path or (is_dot and following.islower()) else False


def _goes_on_next_line(url: str, following: str, *, is_last: bool) -> bool | None:
    """Whether a line's first word is the rest of the URL before it. None if nobody could tell.

    `is_last` says that no more words follow on that line.
    """
    if re.match(r"https?://.", url + following) and not re.match(r"https?://.", url):
        return bool(url)  # broken within its scheme
    if "://" in following or (following[0].isupper() and not url.isupper()):
        return False
    if re.match(r"\.[a-z0-9]|:[0-9]|/[a-z0-9]", following):
        return True if following[0] != "/" or is_last else None
    if not re.match(r"[-_]?[^\W_]", following):
        return False
    host, slash, _ = url.rpartition("://")[2].partition("/")
    if slash:
        return None
    if re.search(r"(?:[0-9]\.?|:)$", host) and re.match(r"[0-9]+(?:$|/|[.:][0-9])", following):
        return True if is_last or not _ends_as_usual(host) else None
    if not _ends_as_usual(host):
        return True if _ends_as_usual(host + following) else None
    if following.isalpha() and _ends_as_usual(host + following):
        # As with .co and m. But after a sentence's full stop, "it" or "no" is only a word.
        if not host.endswith(".") or host.endswith((".example.", ".co.")):
            return True if is_last else None
        return None if is_last else False
    return None if _MORE_HOST.match(following) and ":" not in host else False


def _ends_as_usual(host: str) -> bool:
    """Whether a host has a common ending, and so is probably whole."""
    return bool(_USUAL_END.search(host.partition("/")[0].rstrip(".:")))


def _trimmed(url: str) -> str:
    """Drop the sentence's punctuation from the end of a URL."""
    return url if url.endswith("::") else url.rstrip(".:?\\")


def _without_emphasis(url: str, before: str) -> str:
    """Drop the _ and ~ that close what was opened before. Others can be part of a URL."""
    opened = list("".join(re.findall(r"(?<![A-Za-z0-9_~/])[_~]+(?!\s)", before)))
    while url and url[-1] in opened:
        opened.remove(url[-1])
        url = url[:-1]
    return url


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


def is_room(typed: str) -> bool:
    """Whether a # comes before the name."""
    return bool(re.match(r"[\W_]*?#", _label(typed.strip()[:LONGEST_NAME])))


def mentions(text: str, known: Collection[str]) -> set[str]:
    """Find which `known` names a message mentions with an @. They are in NFKC and case-folded."""
    runs = {
        found[1]
        for found in _MENTION.finditer(text)
        if not _is_within_word(text[max(0, found.start() - 1) : found.start()])
    }
    lengths, mentioned = {len(name) for name in known}, set()
    for run in runs:
        spellings = {unicodedata.normalize("NFKC", s).casefold() for s in (run, _unmarked(run))}
        fitting = [
            spelling[:length]
            for spelling, length in itertools.product(spellings, lengths)
            if spelling[:length] in known
            and not _is_within_word(spelling[length:].lstrip("._~-")[:1])
        ]
        if fitting:
            mentioned.add(max(fitting, key=len))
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
    if not character or _UNSPACED_LETTER.match(character):
        return False
    return character == "@" or unicodedata.category(character)[0] in "LMN"
