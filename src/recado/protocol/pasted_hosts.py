"""Finds relays and other hosts in text that `pasted.plain` has cleaned, and where each one ends.

Nothing in a URL marks its end, and a wrong guess is somebody else's host. So a URL is joined
across a gap or ended at it only on evidence, and is given as uncertain if both readings have some.
"""

import re

from recado.protocol.pasted import (
    EN_DASH,
    FULL_STOP,
    LONG_DASHES,
    LONGEST_URL,
    UNSPACED,
    UNSPACED_LETTER,
)

_PIECES = 8  # lines that one URL may be broken into

_IN_URL = r"(?:\[[0-9A-Fa-f:.]{2,45}\]|[^\s\"'`<>()\[\]{}|,;*!\x80-\U0010ffff]|[^\W\x00-\xbf])"
_URL = re.compile(rf"{_IN_URL}{{0,{LONGEST_URL}}}")
_URL_START = re.compile(r"\[[0-9A-Fa-f.]*:|::|[^\W_]")
_AT = re.compile(r"[*_~`\"')\]>]{0,4}(\s{0,3})@\s{0,3}[*`<]{0,4}")
_BREAK = re.compile(rf" {{0,2}}\n| |[,;'!*({LONG_DASHES}{FULL_STOP}]")
_DOTTED = re.compile(rf"(?:https?://)?[a-z0-9-]+(?:{FULL_STOP}[a-z0-9-]+)+", re.IGNORECASE)
_MORE_HOST = re.compile(r"[\w-]{0,63}(?:\.[^\W_]{2}|\.[0-9]|:[0-9])")
_HOST = re.compile(r"://|::|\w:[0-9]+(?:/|$)|^localhost\b|^[0-9]+(?:\.[0-9]+){3}|\w\.[^\W\d_]{2}")
# Where a sentence goes on with no space: in another script, or with a footnote's number.
_SENTENCE = re.compile(rf"(?<=[A-Za-z0-9_~./\]])[{UNSPACED}]|[²³¹\u2070-\u209f]")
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
    text = re.sub(rf"(?<=[{UNSPACED}])(?=[A-Za-z0-9])|(?<=:)(?=https?://)", " ", text)
    while first := _URL_START.search(text, at):
        start = first.start()
        if text[start - 1 : start] == "_" and "_" not in text[start : start + LONGEST_URL]:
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
    before = text[max(0, start - LONGEST_URL) : start]
    url = _trimmed(_without_emphasis(_trimmed(url), before))
    return "" if _MIXED_END.match(url) else url, end


def _joined(text: str, start: int) -> tuple[str, int]:
    """Join the broken lines of a URL. Returns it, or nothing if not certain, and where it ends."""
    url, end = _piece(text, start)
    for _ in range(_PIECES):
        if len(url) >= LONGEST_URL:
            break
        gap = _BREAK.match(text, end)
        if not gap:
            return url, end
        piece, beyond = _piece(text, gap.end())
        following = UNSPACED_LETTER.split(_trimmed(piece))[0].rstrip("_~")
        if not following or "@" in following:
            return url, end
        if gap[0].endswith("\n"):
            is_last = not re.match(r"[ ,.*_~`]*[0-9a-z]", text[beyond : beyond + 9])
            goes_on = _goes_on_next_line(url, following, is_last=is_last)
        else:
            goes_on = _goes_on_after(url, gap[0], following)
        if goes_on is None:
            return "", beyond
        if not goes_on:
            return url, end
        url, end = url + ("-" if gap[0] == EN_DASH else "") + piece, beyond
    return "", end


def _piece(text: str, start: int) -> tuple[str, int]:
    """Read all that a URL could hold from here on, and say where that ends."""
    dotted = _DOTTED.match(text, start, start + LONGEST_URL)
    head = dotted[0].replace(FULL_STOP, ".") if dotted else ""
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
        return True if gap == EN_DASH and not is_whole else None
    is_dot = gap == FULL_STOP and (not is_whole or _ends_as_usual(f".{following}"))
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
