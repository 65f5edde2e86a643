"""What counts as text that a message can carry."""

from recado import limits
from recado.errors import RecadoError


def check_text(text: str) -> None:
    """Refuse what is not a str, not valid Unicode, or too long."""
    if not isinstance(text, str):
        raise RecadoError(
            "bad_text", f"Text must be a str, not {type(text).__name__}.", "Decode it first."
        )
    try:
        fits = len(text) <= limits.TEXT_BYTES and len(text.encode()) <= limits.TEXT_BYTES
    except UnicodeEncodeError as error:
        raise _not_unicode(error.start) from None
    if not fits:
        raise _too_long()


def decode_text(data: bytes) -> str:
    """The text in UTF-8 bytes, under the same rules."""
    if len(data) > limits.TEXT_BYTES:
        raise _too_long()
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise _not_unicode(error.start) from None


def _too_long() -> RecadoError:
    return RecadoError(
        "text_too_long",
        f"The text is over the limit of 1 MiB ({limits.TEXT_BYTES:,} bytes) for one message.",
        "Nothing was sent. Split it into several messages.",
    )


def _not_unicode(position: int) -> RecadoError:
    return RecadoError(
        "bad_text",
        f"The text is not valid Unicode, at position {position}.",
        "Nothing was sent. Convert it to UTF-8.",
    )
