"""Fingerprints, and quotes: the five words that find an identity without proving it."""

import difflib
import hashlib
import re
from functools import cache

from mnemonic import Mnemonic

from recado import limits
from recado.errors import RecadoError, quoted
from recado.protocol import pasted

PREFIX_BITS = 44  # the first four words, which a relay looks up

_WORD_BITS = 11
_EXAMPLE = "worth-fiction-hen-tragic.awake"


def fingerprint_of(x25519: bytes, ed25519: bytes) -> bytes:
    return hashlib.sha256(x25519 + ed25519).digest()


def quote_of(fingerprint: bytes) -> str:
    bits = int.from_bytes(fingerprint)
    return _spell([word_list()[bits >> (256 - _WORD_BITS * n) & 0x7FF] for n in range(1, 6)])


def parse_quote(typed: str) -> str:
    """The one quote in pasted text, as we write it."""
    if quote := quote_in(typed):
        return quote
    text = pasted.plain(typed)
    find_quotes(text)  # which names a misspelt word
    words = _words(text)
    if len(words) != 5 or pasted.has_link(text):
        raise RecadoError(
            "bad_quote",
            f"{pasted.shown(typed)} is not a quote, which has five words, like {_EXAMPLE}.",
            "Ask your friend for the address that `whoami` shows.",
        )
    return _checked(words)


def quote_in(typed: str) -> str | None:
    """The quote in pasted text, alone or in an address, if it has one. Two are an error."""
    written = pasted.quotes(pasted.plain(typed), _numbers(), in_words=True)
    found = {_spell(words) for words, _, _ in written}
    if len(found) > 1:
        raise RecadoError(
            "bad_quote",
            "That text holds more than one quote, and they are different.",
            "Give only the one that you mean.",
        )
    return as_quote(found.pop() if found else typed.partition("@")[0])


def find_quotes(text: str, *, in_words: bool = True) -> list[tuple[str, int, int]]:
    """Each quote in plain text, with where it starts and ends. A misspelt one is an error."""
    found = pasted.quotes(text, _numbers(), in_words=in_words)
    return [(_checked(words), start, end) for words, start, end in found]


def as_quote(typed: str) -> str | None:
    """The quote, if the text has its five words and no other, in any case and with any separators.

    What may be a name depends on this, so it must never take more or less than it does.
    """
    words = _words(typed)
    is_quote = len(words) == 5 and all(word in _numbers() for word in words)
    return _spell(words) if is_quote else None


def _words(typed: str) -> list[str]:
    return re.findall(r"[^\W_]+", typed[: limits.URL_CHARS].casefold())


def _checked(words: list[str]) -> str:
    for word in words:
        if word not in _numbers():
            nearest = difflib.get_close_matches(word, word_list(), n=1, cutoff=0.7)
            raise RecadoError(
                "bad_quote",
                f"{quoted(word)} is not a word that quotes use.",
                f"Did you mean '{nearest[0]}'?" if nearest else "Check it with your friend.",
            )
    return _spell(words)


def prefix_of(quote: str) -> int:
    prefix = 0
    for word in quote.partition(".")[0].split("-"):
        prefix = prefix << _WORD_BITS | _numbers()[word]
    return prefix


def fingerprints_of(prefix: int) -> tuple[bytes, bytes]:
    """The lowest and the highest that have it."""
    free_bits = 256 - PREFIX_BITS
    return (prefix << free_bits).to_bytes(32), ((prefix + 1 << free_bits) - 1).to_bytes(32)


def check_fingerprint(typed: str, fingerprint: bytes) -> None:
    """Raise unless what the owner typed is this fingerprint, or enough of its beginning."""
    found = pasted.fingerprints(typed, limits.FINGERPRINT_DIGITS)
    if len(found) > 1:
        message = "That text holds more than one fingerprint."
        raise RecadoError("bad_fingerprint", message, "Give only your friend's.")
    if not found or len(digits := found.pop()) > 64:
        raise RecadoError(
            "bad_fingerprint",
            f"A fingerprint counts from {limits.FINGERPRINT_DIGITS} hex digits, and has 64 in all.",
            "Ask your friend for the one that `recado whoami` shows.",
        )
    if not fingerprint.hex().startswith(digits):
        raise RecadoError(
            "fingerprint_mismatch",
            "That is not this identity's fingerprint. Nothing was changed.",
            "Check it for a typing slip. If there is none, someone is posing as your friend.",
        )


def _spell(words: list[str]) -> str:
    return f"{'-'.join(words[:4])}.{words[4]}"


@cache
def word_list() -> list[str]:
    return Mnemonic("english").wordlist


@cache
def _numbers() -> dict[str, int]:
    return {word: number for number, word in enumerate(word_list())}
