"""Every failure that recado reports has a stable code, a message and a next step."""

import itertools
import traceback
from collections.abc import Iterable


class RecadoError(Exception):
    """`code` is for programs, `message` says what happened and `hint` what to do about it.

    None of them holds a key, a token or the text of a message.
    """

    def __init__(self, code: str, message: str, hint: str) -> None:
        super().__init__(code, message, hint)
        self.code = code
        self.message = message
        self.hint = hint

    def __str__(self) -> str:
        return f"{self.message} {self.hint}"

    def to_json(self) -> dict[str, dict[str, str]]:
        return {"error": {"code": self.code, "message": self.message, "hint": self.hint}}


class StorageError(RecadoError):
    """A database could not be read or written. What it held before is untouched."""


class RelayError(RecadoError):
    """A relay could not be reached, or refused."""

    retry_after: float = 0.0  # seconds
    card: bytes | None = None  # with `stale_card`: the newer card, not yet verified


class Malformed(RecadoError):
    """Bytes from the network that are damaged, forged or not meant for us."""

    def __init__(self, code: str) -> None:
        super().__init__(
            code,
            f"Data from the network was refused: {code.replace('_', ' ')}.",
            "Nothing was changed. If it keeps happening, run `recado doctor`.",
        )


def unexpected(error: BaseException) -> RecadoError:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, RecadoError):
        return error
    return RecadoError(
        "internal_error",
        f"recado failed with {whereabouts(error)}.",
        "Nothing stored is lost. Run `recado doctor`, and please report this.",
    )


def whereabouts(error: BaseException) -> str:
    """Only the type and the place are told: an exception's own text might quote a message."""
    last = traceback.extract_tb(error.__traceback__)[-1:]
    return type(error).__name__ + "".join(f" in {frame.name}:{frame.lineno}" for frame in last)


def listed(names: Iterable[str], most: int = 30) -> str:
    first = list(itertools.islice(names, most + 1))
    return ", ".join(first[:most]) + ", …" * (len(first) > most)


def quoted(typed: str, longest: int = 60) -> str:
    """Someone's input, made short and printable enough to stand in an error message."""
    return repr(typed[:longest] + "…" * (len(typed) > longest))
