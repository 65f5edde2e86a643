"""Text as it is pasted from a chat, a sentence or Markdown."""

import re
import unicodedata


def hex_id(typed: str) -> str:
    """The one id in the text, in lower case. If none is certain, the empty string."""
    text = unicodedata.normalize("NFKC", typed[:10_000]).lower()
    found = set(re.findall(r"(?<![0-9a-z])[0-9a-f]{6,}(?![0-9a-z])", text))
    return found.pop() if len(found) == 1 else ""
