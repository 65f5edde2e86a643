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
# A terminal may pad a line with spaces, or draw a box around it.
_SPACE = r"[ |\u2502\u2503]*+\n[ \n\u2502\u2503]*+| ++"
_BREAK = re.compile(rf"{_SPACE}|[,;'!*({LONG_DASHES}{FULL_STOP}]")
_CONTINUED = re.compile(r"[=\\]$")  # how a mail or a shell marks a line that goes on
# A highlight's end, a smiley, or an emoji's name. One in hex digits may be part of an IPv6 address.
_DECORATION = re.compile(r"==|\^[_-]?\^|:(?![0-9A-Fa-f]{1,4}:)[\w+-]{1,40}:(?!//)")
_DOTTED = re.compile(rf"(?:https?://)?[a-z0-9-]+(?:{FULL_STOP}[a-z0-9-]+)+", re.IGNORECASE)
_MORE_HOST = re.compile(r"[\w-]{0,63}(?:\.[\w-]{1,63}){0,8}(?:\.[^\W_]{2}|\.[0-9]|:[0-9])")
_NEXT_PART = re.compile(r"\.[a-z0-9]|:[0-9]|/[A-Za-z0-9_~%]")
_UNFINISHED = re.compile(r"(?:-|/~|%[0-9A-Fa-f]?|^[^/]*\.[a-z])$")
_QUOTE = re.compile(r"[a-z]+(?:-[a-z]+){3}\.[a-z]+")
_TIME = re.compile(r"[0-9]{1,2}:[0-9]{2}")
_HOST = re.compile(r"://|::|\w:[0-9]+(?:/|$)|^localhost\b|^[0-9]+(?:\.[0-9]+){3}|\w\.[^\W\d_]{2}")
# Where a sentence goes on with no space: in another script, or with a footnote's number.
_SENTENCE = re.compile(rf"(?<=[A-Za-z0-9_~./\]])[{UNSPACED}]|[²³¹\u2070-\u209f]")
_PAUSE = re.compile(r"(?:\.\.\.|--)[A-Za-z]+$")  # as in "example.com--thanks"
# In a path, or in lower case, a word that has run in shows only by the sentence that goes on.
_RUN_IN = re.compile(r"^[^/]*\.(?:com|org|net)[-.][a-z]{3,}$|/.*\.[A-Z][a-z]*$")
_LAST_WORD = re.compile(r"(?P<host>[^A-Z]+?)(?P<dot>\.?)(?P<word>[^\W\d_a-z][^\W\d_]*)")
# No domain ends in a mix of alphabets, so a word has run into such a one.
_MIXED_END = re.compile(r"(?:\w+://)?[^/]*\.[A-Za-z]+[^\x00-\x7f][^./]*$")
# A host that ends so is taken to be whole. It only helps to tell a broken line from a next one.
_USUAL_END = re.compile(
    r"(?:\.(?:com|org|net|edu|gov|info|biz|io|ai|app|dev|xyz|cloud|tech|online|site|chat|run|link"
    r"|me|co|eu|us|uk|de|fr|es|it|nl|ch|se|no|pl|ru|in|cn|jp|kr|br|ca|au|sh|cc|to|tv"
    r"|agency|blog|business|center|codes|community|company|computer|design|digital|email|engineer"
    r"|group|host|house|life|live|media|network|news|page|pro|services|shop|social|software"
    r"|solutions|space|store|studio|systems|team|technology|tools|top|website|works|world|zone"
    r"|local|lan|internal|test|example|onion)|localhost|[0-9]+(?:\.[0-9]+){3}|\]|:[0-9]+)/?$",
    re.IGNORECASE,
)
_NEVER_WORDS = ("com", "org", "net")
_ONE_LETTER_WORDS = frozenset("aeiouy")
# Words that often start a sentence, although they could also be the ending of a host.
_OPENING_WORDS = frozenset(
    ["de", "es", "hi", "if", "in", "it", "link", "me", "no", "ok", "run", "se", "so", "to", "we"]
)


def relay_after(text: str, at: int) -> tuple[str | None, int]:
    """Read the @RELAY that follows offset `at` in plain text. Returns it, and where it ends.

    It is None if no @ follows, and empty if it is missing or its end is not certain.
    """
    sign = _AT.match(text, at)
    if not sign:
        return None, at
    url, end = _url_at(text, sign.end(), after_at=True)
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
        url, end = _url_at(text, start, after_at=False)
        words.append(url)
        if is_host(url or text[start:end]):
            found.append(url)
        at = max(end, first.end())
    return found or (words if len(words) == 1 else [])


def is_host(word: str) -> bool:
    """Whether it could be nothing but a URL or a host."""
    return bool(_HOST.search(word))


def _url_at(text: str, start: int, *, after_at: bool) -> tuple[str, int]:
    """Read the URL that starts here, and where it ends. It is empty if that is not certain.

    `after_at` says that an @ comes before it, so that even a bare word is the start of a host.
    """
    before = text[max(0, start - LONGEST_URL) : start]
    url, end = _joined(text, start, before, after_at=after_at)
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
    url = _without_next_sentence(_trimmed(_without_emphasis(_trimmed(url), before)))
    is_garbled = _MIXED_END.match(url) or "\\" in url or "^" in url
    return "" if is_garbled else url, end


def _without_next_sentence(url: str) -> str:
    """Drop a word whose capital sets it off from the host, as in "example.com.Let me know".

    Returns nothing if the word could as well be the end of the host.
    """
    found = None if "/" in _without_scheme(url) else _LAST_WORD.fullmatch(url)
    if not found or not found["word"][0].isupper():
        return url
    host, word = found["host"], found["word"]
    if not found["dot"]:
        return "" if _ends_as_usual(host) else url
    if word.lower() in _NEVER_WORDS or (word.isupper() and not _ends_as_usual(host)):
        return url if word.isascii() and len(word) > 1 else ""
    may_be_ending = len(word) == 2 or _ends_as_usual(url)  # any two letters may be a country
    return host if _ends_as_usual(_without_scheme(host)) and not may_be_ending else ""


def _joined(text: str, start: int, before: str, *, after_at: bool) -> tuple[str, int]:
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
        is_last = not re.match(r"[ ,.*_~`]*[0-9a-z]", text[beyond : beyond + 9])
        if "\n" in gap[0]:
            url = _CONTINUED.sub("", url)
        if "\n" in gap[0] or gap[0].isspace():
            bare = url if gap[0].count("\n") == 1 else _without_emphasis(url, before)
            goes_on = _goes_on_after_space(
                bare, gap[0], following, is_last=is_last, after_at=after_at
            )
        else:
            goes_on = _goes_on_after_mark(url, gap[0], following)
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
    piece = _DECORATION.split(head + (rest[0] if rest else ""), maxsplit=1)[0]
    return piece, start + len(piece)


def _goes_on_after_mark(url: str, mark: str, following: str) -> bool | None:
    """Whether a URL goes on after a comma, a dash or the like. None if nobody could tell."""
    host, _, path = _without_scheme(url).partition("/")
    is_whole = _ends_as_usual(host)
    if not following[0].isalnum():
        return False
    if _MORE_HOST.match(following):
        return True if mark == EN_DASH and not is_whole else None
    is_dot = mark == FULL_STOP and (not is_whole or _ends_as_usual(f".{following}"))
    return None if path or (is_dot and following.islower()) else False


def _goes_on_after_space(
    url: str, gap: str, following: str, *, is_last: bool, after_at: bool
) -> bool | None:
    """Whether a URL goes on after spaces or line breaks. None if nobody could tell.

    It is only ever joined across one line break, since spaces are what sentences are made of.
    """
    has_begun = after_at or is_host(url)
    if gap.count("\n") == 1:
        goes_on = _goes_on_next_line(url, following, is_last=is_last)
        if goes_on and not has_begun and url.isalpha() and _MORE_HOST.match(following):
            return None  # "use" above "relay.example.com" looks like "rel" above "ay.example.com"
        if goes_on is not False:
            return goes_on
    if not has_begun:
        is_cut = re.match(r"\.[a-z]|:[0-9]", following) or (
            "." in url and "\n" not in gap and _completes(url, following, is_last=is_last)
        )
        return None if is_cut else False
    if after_at and url.endswith("/") and following[0].isalnum():
        return None  # an address is never written with a slash at its end
    is_far = gap.count("\n") > 1
    return None if _may_be_cut(url, following, is_last=is_last, is_far=is_far) else False


def _goes_on_next_line(url: str, following: str, *, is_last: bool) -> bool | None:
    """Whether a line's first word is the rest of the URL before it. None if nobody could tell.

    `is_last` says that no more words follow on that line.
    """
    if _is_in_scheme(url, following):
        return bool(url)
    if "://" in following or (following[0].isupper() and not url.isupper()):
        return False
    if _NEXT_PART.match(following):
        is_doubtful = url.endswith("-") or (following[0] == "/" and not is_last)
        return None if is_doubtful else True
    if not re.match(r"[-_]?[^\W_]", following):
        return False
    host, slash, _ = _without_scheme(url).partition("/")
    if slash:
        return None
    if _continues_number(host, following):
        return True if is_last or not _ends_as_usual(host) else None
    if _completes(host, following, is_last=is_last):
        if not _ends_as_usual(host):
            return None if host.endswith(".") and following in _OPENING_WORDS else True
        # As with .co and m. But after a sentence's full stop, "it" or "no" is only a word.
        may_be_word = host.endswith(".") and not host.endswith((".example.", ".co."))
        is_certain = is_last and not may_be_word and _ends_as_usual(host + following)
        return True if is_certain else None
    return False if _ends_as_usual(host) else None


def _may_be_cut(url: str, following: str, *, is_last: bool, is_far: bool) -> bool:
    """Whether anything shows that the word after a gap is the rest of the URL, and not prose.

    `is_far` says that the gap holds an empty line.
    """
    if _is_in_scheme(url, following) or _NEXT_PART.match(following):
        return True
    if _UNFINISHED.search(_without_scheme(url)):
        return True
    if "://" in following or following == url:
        return False
    if _RUN_IN.search(_without_scheme(url)) and not _ends_as_usual(url.rpartition("/")[2]):
        return True
    if following[0].isupper() and not url.isupper():
        return False
    host, slash, _ = _without_scheme(url).partition("/")
    if slash:
        return not (is_far or _is_word(following) or _QUOTE.fullmatch(following))
    if _continues_number(host, following) or _completes(host, following, is_last=is_last):
        return True
    if not _ends_as_usual(host):
        return host.endswith(".") or not _is_word(following)
    # A host can look whole by chance, as "relay.dev" does before "ops.example.com".
    is_apart = is_far or _QUOTE.fullmatch(following) or _TIME.fullmatch(following)
    return bool(_MORE_HOST.match(following)) and ":" not in host and not is_apart


def _is_in_scheme(url: str, following: str) -> bool:
    """Whether the gap between the two is within http:// or https://, or right after it."""
    return bool(re.match(r"https?://.", url + following)) and not re.match(r"https?://.", url)


def _continues_number(host: str, following: str) -> bool:
    """Whether the digits that follow would still make a port, or an IPv4 address, of the host."""
    digits = re.match(r"[0-9]+(?=$|/|[.:][0-9])", following)
    number = re.search(r"(?::|(?<=[0-9])\.)[0-9]*$|^[0-9]+$", host)
    if not digits or not number:
        return False
    largest = 65535 if number[0].startswith(":") else 255
    return int(number[0].lstrip(":.") + digits[0]) <= largest


def _completes(host: str, following: str, *, is_last: bool) -> bool:
    """Whether the word that follows gives the host a common ending, as "m" does to ".co"."""
    if not _ends_as_usual(host):
        return _ends_as_usual(host + following)
    ending, slash, _ = following.partition("/")
    if not ending.isalpha():
        return False
    if not host.endswith("."):
        return _ends_as_usual(host + ending)
    if ending in _OPENING_WORDS and not is_last and not slash:
        return False  # the dot ends a sentence
    return _ends_as_usual(host + ending) or (len(ending) == 2 and ending not in _OPENING_WORDS)


def _is_word(text: str) -> bool:
    """Whether it looks like a word, a command's option or a mark, and not like part of a URL."""
    if len(text) == 1 and text.isascii() and text.isalpha():
        return text.lower() in _ONE_LETTER_WORDS
    if text.startswith("--") or not re.search(r"[A-Za-z0-9]", text):
        return not _MORE_HOST.match(text)
    return text.isalpha()


def _without_scheme(url: str) -> str:
    return url.rpartition("://")[2]


def _ends_as_usual(host: str) -> bool:
    """Whether a host has a common ending, and so is probably whole."""
    return bool(_USUAL_END.search(host.partition("/")[0].rstrip(".:")))


def _trimmed(url: str) -> str:
    """Drop the sentence's punctuation from the end of a URL."""
    return url if url.endswith("::") else url.rstrip(".:?\\")


def _without_emphasis(url: str, before: str) -> str:
    """Drop the _ and ~ that close what was opened before. Others can be part of a URL."""
    if not url.endswith(("_", "~")):
        return url
    opened = list("".join(re.findall(r"(?<![A-Za-z0-9_~/])[_~]+(?!\s)", before)))
    while url and url[-1] in opened:
        opened.remove(url[-1])
        url = url[:-1]
    return url
