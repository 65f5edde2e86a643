"""Running the rules over a stream of bytes, with RE2, whose time is linear in any input."""

import threading
from collections.abc import Callable, Iterable, Iterator
from functools import cache

import re2

from recado.scanning.bounds import SCAN_SECRET_BYTES
from recado.scanning.rules import Rule, all_rules

# JSON's escapes, which would hide where a secret starts or ends. None adds or removes a line.
_ESCAPES = {
    rb"\n": b" ",
    rb"\r": b" ",
    rb"\t": b" ",
    rb"\"": b'"',
    rb"\/": b"/",
}
_EDGE = b"\n"  # around all content, so that a rule can ask for a character on each side
_compiling = threading.Lock()


class _Compiled:
    def __init__(self) -> None:
        options = re2.Options()
        options.encoding = re2.Options.Encoding.LATIN1  # a byte is a character
        options.log_errors = False
        self._rules = [(rule, re2.compile(rule.pattern.encode(), options)) for rule in all_rules()]
        self._any = re2.Set.SearchSet(options)
        for rule, _ in self._rules:
            self._any.Add(rule.pattern.encode())
        self._any.Compile()

    def may_match(self, window: bytes) -> bool:
        return bool(self._any.Match(window))

    def matches(self, window: bytes) -> Iterator[tuple[Rule, int, bytes]]:
        """Give each match with its offset. One pass tells which rules are worth running."""
        for index in sorted(self._any.Match(window) or ()):
            rule, regex = self._rules[index]
            offset = 0
            while match := regex.search(window, offset):
                yield rule, match.start(), match.group()
                offset = match.end() - 1  # the character after one may be that before the next


_compiled = cache(_Compiled)


def is_plainly_clean(content: bytes) -> bool:
    """Whether no rule matches, by one pass. For short content, that is most of a scan's time."""
    with _compiling:
        compiled = _compiled()
    return b"\\" not in content and not compiled.may_match(_EDGE + content + _EDGE)


def secrets_in(blocks: Iterable[bytes], on_match: Callable[[], None]) -> Iterator[tuple[str, int]]:
    """Give the kind and the line of each secret. `on_match` may raise, to end a long search."""
    with _compiling:
        compiled = _compiled()
    lines_before = 0
    for window, end in _windows(blocks):
        for rule, start, found in compiled.matches(window):
            on_match()
            if start < end and rule.is_real(found):
                yield rule.kind, lines_before + window.count(b"\n", 0, start + 1)
        lines_before += window.count(b"\n", 0, end)


def _windows(blocks: Iterable[bytes]) -> Iterator[tuple[bytes, int]]:
    """Give overlapping stretches of the content, each with the offset at which the next begins."""
    window = _EDGE
    for block in blocks:
        window += block
        if b"\\" in window:
            for escape, plain in _ESCAPES.items():
                window = window.replace(escape, plain)
        if (end := len(window) - SCAN_SECRET_BYTES) > SCAN_SECRET_BYTES:
            yield window, end
            window = window[end:]
    yield window + _EDGE, len(window)
