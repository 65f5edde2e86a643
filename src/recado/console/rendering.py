"""Pages from templates. Every value is escaped, and what would be invisible in it is spelt out."""

import difflib
import re
from datetime import datetime
from functools import lru_cache
from typing import Any

import jinja2
from markupsafe import Markup
from rich.filesize import decimal
from yarl import URL

from recado.render.consent import LINK, NO_KEYS, NOSTR, mailbox_of
from recado.render.data import OUT_OF_REACH, OUTGOING, RETIRING
from recado.render.friends import LEVELS, UNENCRYPTED, state, their_hold
from recado.render.messages import reference
from recado.render.pending import RETIRED, SECOND_COPY
from recado.render.tasks import as_text
from recado.util.escaping import spaced, visible

_SHOWN_CHARS, _SHOWN_LINES = 2000, 30  # of a message in a list


def render(template: str, content: dict[str, Any]) -> str:
    return _templates.get_template(f"{template}.html").render(content)


def _as_text(value: object) -> object:
    return visible(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def _link(page: str, **query: str | int | None) -> str:
    given = {name.rstrip("_"): value for name, value in query.items() if value}
    return str(URL(page).with_query(given))


def _when(moment: datetime) -> str:
    local, now = moment.astimezone(), datetime.now().astimezone()
    if local.date() == now.date():
        return f"{local:%H:%M}"
    year = "" if local.year == now.year else f" {local.year}"
    return f"{local.day} {local:%b}{year}, {local:%H:%M}"


def _start_of(words: str) -> str:
    return "".join(words[:_SHOWN_CHARS].splitlines(keepends=True)[:_SHOWN_LINES])


@lru_cache(maxsize=1024)
def _edits(before: str, after: str) -> list[tuple[str, str]]:
    """A change as runs of `same`, `del` and `ins`. Long texts go by sentences, to bound work."""
    unit = r"\S+|\s+" if len(before + after) < 1000 else r"(?s).{20,}?[.!?\n]|.+"
    old, new = (re.findall(unit, words) for words in (before, after))
    runs = []
    for kind, start, end, new_start, new_end in difflib.SequenceMatcher(a=old, b=new).get_opcodes():
        runs.append(("same" if kind == "equal" else "del", "".join(old[start:end])))
        if kind != "equal":
            runs.append(("ins", "".join(new[new_start:new_end])))
    return [run for run in runs if run[1]]


_templates = jinja2.Environment(
    loader=jinja2.PackageLoader("recado.console"),
    autoescape=True,
    finalize=_as_text,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters |= {
    "when": _when,
    "spaced": spaced,
    "size": decimal,
    "ref": reference,
    "start": _start_of,
}
_templates.globals |= {
    "link": _link,
    "edits": _edits,
    "their_hold": their_hold,
    "state": state,
    "as_text": as_text,
    "LEVELS": LEVELS,
    "UNENCRYPTED": UNENCRYPTED,
    "LINK": LINK,
    "OUTGOING": OUTGOING,
    "OUT_OF_REACH": OUT_OF_REACH,
    "RETIRED": RETIRED,
    "RETIRING": RETIRING,
    "SECOND_COPY": SECOND_COPY,
    "NO_KEYS": NO_KEYS,
    "NOSTR": NOSTR,
    "mailbox_of": mailbox_of,
}
