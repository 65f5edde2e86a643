"""Look for secrets in a text or a file. Both calls block, and any thread may make them."""

import re
from collections.abc import Callable, Iterable
from functools import cache

from recado.scanning.findings import CLEAN, Hit, Scan

__all__ = ["CLEAN", "Hit", "Scan", "scan_file", "scan_text"]

# Every rule needs one of these, so a short text with none is spared the loading of the rules.
_MIGHT_BE_SECRET = re.compile(r"[\w+/\\.-]{20}|[@\0]|_authToken", re.ASCII)
_SHORT = 1024  # characters; on more, the rules themselves are quicker


def scan_text(text: str) -> Scan:
    """Scan a message, or a payload written as JSON."""
    if len(text) <= _SHORT and not _MIGHT_BE_SECRET.search(text):
        return CLEAN
    return _text_scanner()(text)


@cache
def _text_scanner() -> Callable[[str], Scan]:
    from recado.scanning.scanner import scan_text  # its libraries are slow to load

    return scan_text


def scan_file(name: str, chunks: Iterable[bytes]) -> Scan:
    """Scan a file's name and content, and inside it if it is an archive.

    A scan that meets a bound leaves the rest of `chunks` unread. What `chunks` raises is passed on.
    """
    from recado.scanning.scanner import Scanner

    return Scanner().file(name, chunks)
