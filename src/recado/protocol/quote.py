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
    """Hash an identity's two public keys into its fingerprint."""
    return hashlib.sha256(x25519 + ed25519).digest()


def quote_of(fingerprint: bytes) -> str:
    """Spell the first 55 bits of a fingerprint as five words."""
    bits = int.from_bytes(fingerprint)
    numbers = [(bits >> (256 - _WORD_BITS * n)) & 0x7FF for n in range(1, 6)]
    return _spell([word_list()[number] for number in numbers])


def parse_quote(typed: str) -> str:
    """Read the one quote in pasted text, in its standard spelling, or raise `bad_quote`."""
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
    """Find the quote in pasted text, alone or in an address. None if it has none; two raise."""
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
    """Find each quote in plain text, with its start and end. A misspelt one raises."""
    found = pasted.quotes(text, _numbers(), in_words=in_words)
    return [(_checked(words), start, end) for words, start, end in found]


def as_quote(typed: str) -> str | None:
    """Return the quote if the text is just its five words, in any case and with any separators.

    What may be a name depends on this, so it must never take more or less than it does.
    """
    words = _words(typed)
    is_quote = len(words) == 5 and all(word in _numbers() for word in words)
    return _spell(words) if is_quote else None


def _words(typed: str) -> list[str]:
    return re.findall(r"[^\W_]+", typed[: limits.URL_CHARS].casefold())


def _checked(words: list[str]) -> str:
    """Spell the words as a quote, or raise with a suggestion for the first unknown one."""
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
    """Turn a quote's first four words into the number that a relay looks up."""
    prefix = 0
    for word in quote.partition(".")[0].split("-"):
        prefix = prefix << _WORD_BITS | _numbers()[word]
    return prefix


def fingerprints_of(prefix: int) -> tuple[bytes, bytes]:
    """Return the lowest and the highest fingerprint that start with this prefix."""
    free_bits = 256 - PREFIX_BITS
    lowest = prefix << free_bits
    highest = lowest + (1 << free_bits) - 1
    return lowest.to_bytes(32), highest.to_bytes(32)


def check_fingerprint(typed: str, fingerprint: bytes) -> None:
    """Raise unless what the owner typed is this fingerprint, or enough of its beginning."""
    found = pasted.fingerprints(typed, limits.FINGERPRINT_DIGITS)
    if len(found) > 1:
        message = "That text holds more than one fingerprint."
        raise RecadoError("bad_fingerprint", message, "Give only your friend's.")
    digits = found.pop() if found else ""
    if not digits or len(digits) > 64:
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
    """Return the 2,048 English BIP39 words, which quotes and pairing codes use."""
    return Mnemonic("english").wordlist


@cache
def _numbers() -> dict[str, int]:
    return {word: number for number, word in enumerate(word_list())}
