"""Other people's text, made safe to put before a terminal or a model."""

import re

# Controls, and whatever takes no room or turns the text around.
_HIDDEN = (
    r"\x00-\x08\x0b-\x1f\x7f-\x9f\xad\u034f\u061c\u115f\u1160\u17b4\u17b5\u180b-\u180f"
    r"\u200b-\u200f\u2028-\u202e\u2060-\u206f\u3164\ud800-\udfff\ufe00-\ufe0f\ufeff\uffa0"
    r"\ufff0-\ufffb\U0001bca0-\U0001bca3\U0001d173-\U0001d17a\U000e0000-\U000e0fff"
)
# Some of those are spelling: one selector and one joiner after an emoji or a non-ASCII letter,
# a keycap, and the three flags that are written with tag characters.
_SELECTOR = r"[\u180b-\u180f\ufe00-\ufe0f\U000e0100-\U000e01ef]"
_JOINER = r"[\u200c\u200d]"
_FLAGS = "|".join(
    "\U0001f3f4" + "".join(chr(0xE0000 + ord(letter)) for letter in f"gb{region}\x7f")
    for region in ("eng", "sct", "wls")
)
_SCAN = re.compile(
    rf"{_FLAGS}|[0-9#*]\ufe0f\u20e3"
    rf"|[^\x00-\x7f{_HIDDEN}](?:{_SELECTOR}{_JOINER}?|{_JOINER})"
    rf"|\r\n|(?P<hidden>[{_HIDDEN}])"
)


def visible(text: str) -> str:
    """Spell out what would be invisible or would steer a terminal. Other text is untouched."""
    return _SCAN.sub(lambda found: _escape(found[0]) if found["hidden"] else found[0], text)


def one_line(text: str) -> str:
    """Escape as `visible` does, and line breaks and tabs too."""
    return visible(text).replace("\r", r"\r").replace("\n", r"\n").replace("\t", r"\t")


def fenced(text: str) -> str:
    """Start every line with a bar, so that nothing in the text can pass for what is around it."""
    return "\n".join(f"| {line}" for line in re.split(r"\r?\n", visible(text)))


def spaced(fingerprint: str) -> str:
    """Write a fingerprint in groups of four, for reading aloud."""
    return " ".join(fingerprint[at : at + 4] for at in range(0, len(fingerprint), 4))


def _escape(character: str) -> str:
    return character.encode("unicode_escape").decode()
