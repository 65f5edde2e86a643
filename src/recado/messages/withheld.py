"""An agent's messages that wait for the owner: showing, releasing and discarding them."""

from contextlib import suppress
from functools import partial

from msgspec.structs import replace

from recado.errors import RecadoError
from recado.messages import text
from recado.messages.history import parse_id
from recado.policy.roles import Role
from recado.results import Mail, moment
from recado.store import conversations, erasure, projects, withheld
from recado.store.home import Home
from recado.store.profile import our_name
from recado.store.withheld import Withheld


def named(home: Home, role: Role, typed: str) -> Withheld | None:
    with suppress(RecadoError):  # it is no id, which whoever looks next will say
        found = withheld.find(home.db, parse_id(typed))
        return found if found and _is_visible(role, found) else None
    return None


def visible(home: Home, role: Role, conversation: int | None = None) -> list[bytes]:
    """Their ids, oldest first."""
    ids = withheld.ids(home.db, conversation)
    if not (ids and role.barred()):
        return ids
    return [id for id in ids if named(home, role, id.hex())]


def load(home: Home, ids: list[bytes]) -> list[Mail]:
    return [present(home, each) for each in map(partial(withheld.find, home.db), ids) if each]


def present(home: Home, message: Withheld) -> Mail:
    db, summary = home.db, home.registry.summarize(message.kind, message.body)
    speaker = conversations.speaker(db, message.conversation)
    to, files = speaker.name, summary.files
    if message.kind == text.TEXT:  # the owner sees every word that would leave
        content = text.decode(message.body)
        to += f":{content.project}" if content.project else ""
        files = text.describe(tuple(replace(each, name=each.path) for each in content.files))
    return Mail(
        id=message.id.hex(),
        sender=our_name(db),
        to=to,
        direction="out",
        text=summary.text,
        sent_at=moment(message.sent_at / 1000),
        reply_to=summary.reply_to.hex() if summary.reply_to else None,
        status="queued",
        trust=speaker.trust,
        room=speaker.room,
        files=files,
        kind=message.kind,
        call=summary.call,
        held=True,
        encrypted=not conversations.get(db, message.conversation).gateway,
        project=projects.name_of(db, message.project) if message.project else None,
        asks=summary.asks,
        withheld=message.reason,
    )


def release(home: Home, message: Withheld) -> None:
    """Queue it, in the caller's transaction. It raises if it can no longer be sent."""
    withheld.remove(home.db, message.id)
    home.registry.on_release[message.kind](home, message)


def discard(home: Home, id: bytes) -> None:
    """Erase it, in the caller's transaction."""
    if message := withheld.find(home.db, id):
        withheld.remove(home.db, id)
        erasure.want_compaction(home.db)
        for callback in home.registry.on_discarding:
            callback(home, message)


def _is_visible(role: Role, message: Withheld) -> bool:
    is_own = message.project == role.project != projects.COMMON
    return is_own or message.conversation not in role.barred()
