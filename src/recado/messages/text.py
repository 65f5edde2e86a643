"""The `text` kind of message: its body, what counts as valid, and how a stored one is shown."""

import re
from functools import cache, partial
from typing import Annotated

from msgspec import Meta

from recado import limits
from recado.errors import RecadoError
from recado.messages import damage
from recado.protocol import pasted, wire
from recado.results import File, Mail, Status, moment
from recado.store.home import Home
from recado.store.peers import Peer
from recado.store.registry import MessageSummary

TEXT = "text"


class Attachment(wire.Secret):
    id: wire.Bytes16
    key: wire.Bytes32
    name: Annotated[str, Meta(max_length=255)]
    size: Annotated[int, Meta(ge=0, le=limits.FILE_BYTES)]
    sha256: wire.Bytes32
    sealed: Annotated[int, Meta(ge=1, le=limits.SEALED_FILE_BYTES)]  # its size once encrypted


class Text(wire.Secret, omit_defaults=True, gc=False):
    text: str
    reply_to: wire.Bytes16 | None = None
    files: Annotated[tuple[Attachment, ...], Meta(max_length=limits.FILES)] = ()
    quiet: bool = False  # in a room: it does not mention this recipient


def show(body: bytes) -> MessageSummary:
    content = wire.decode(body, Text, "bad_message")
    return MessageSummary(content.text, content.reply_to, None, describe(content.files))


def describe(files: tuple[Attachment, ...]) -> tuple[File, ...]:
    return tuple(File(each.name, each.size, each.sha256.hex()) for each in files) if files else ()


def check_text(text: str) -> None:
    if not isinstance(text, str):
        raise RecadoError(
            "bad_text", f"Text must be a str, not {type(text).__name__}.", "Decode it first."
        )
    try:
        fits = len(text) <= limits.TEXT_BYTES and len(text.encode()) <= limits.TEXT_BYTES
    except UnicodeEncodeError as error:
        raise not_unicode(error.start) from None
    if not fits:
        raise too_long()


def too_long() -> RecadoError:
    return RecadoError(
        "text_too_long",
        f"The text is over the limit of 1 MiB ({limits.TEXT_BYTES:,} bytes) for one message.",
        "Nothing was sent. Split it into several messages.",
    )


def not_unicode(position: int) -> RecadoError:
    return RecadoError(
        "bad_text",
        f"The text is not valid Unicode, at position {position}.",
        "Nothing was sent. Convert it to UTF-8.",
    )


def parse_id(typed: str) -> bytes:
    digits = pasted.hex_id(typed)
    if not re.fullmatch(r"[0-9a-fA-F]{32}", digits):
        raise unknown_message(typed)
    return bytes.fromhex(digits)


def names_sender(message_id: str) -> bool:
    return bool(re.match(r"[0-9a-f]{32}:[^:]+:", message_id))


def row_of(home: Home, message_id: str) -> int:
    """The oldest with that id, so that a friend who copies an id cannot stand in for it.

    `ID:SENDER:RESULT_BUDGET` names one that came in, whichever others have its id.
    """
    id, *origin = message_id.split(":", 2) if names_sender(message_id) else [message_id]
    theirs = """NOT outgoing AND EXISTS (SELECT 1 FROM speakers
                WHERE speakers.id = peer AND name = ? AND coalesce(room, '') = ?)"""
    n: int | None = home.db.value(
        f"""SELECT n FROM messages WHERE id = ? AND {home.kinds.in_history}
            AND {theirs if origin else 1} ORDER BY n LIMIT 1""",
        *(parse_id(id), *origin),
    )
    if n is None:
        raise unknown_message(message_id)
    return n


def unknown_message(typed: str) -> RecadoError:
    return RecadoError(
        "unknown_message",
        f"There is no message with the id {pasted.shown(typed)} in this conversation or history.",
        "Copy the whole id, 32 hex digits, from the inbox or the history.",
    )


_HELD = "n IN (SELECT n FROM held)"
_STATUS = f"""CASE
    WHEN NOT outgoing THEN iif(n IN (SELECT n FROM unread) OR {_HELD}, 'delivered', 'read')
    WHEN read THEN 'read'
    WHEN failure IS NOT NULL THEN 'failed'
    WHEN messages.id IN (SELECT id FROM unfinished) THEN 'queued'
    WHEN n <= delivered AND gateway IS NULL THEN 'delivered'
    WHEN n <= sent THEN 'sent'
    ELSE 'queued' END"""
_JOINED = "messages CROSS JOIN peers ON peers.id = peer CROSS JOIN channels ON channels.id = peer"
_PROGRESS: list[Status] = ["queued", "sent", "delivered", "read", "failed"]


def by_member(home: Home, id: bytes) -> dict[str, Status]:
    copies = "messages.id = ? AND outgoing AND hall != peer"
    name = "(SELECT name FROM speakers WHERE speakers.id = peer)"
    return dict(home.db.run(f"SELECT {name}, {_STATUS} FROM {_JOINED} WHERE {copies}", id))


def select(home: Home, rows: str, *values: object, status: Status | None = None) -> list[Mail]:
    """The messages whose row numbers the query `rows` gives, oldest first, but for damaged ones."""
    while True:
        try:
            return select_intact(home, rows, *values, status=status)
        except Exception as error:
            if not damage.is_damage(error) or home.db.in_transaction:
                raise
            suspects = f"SELECT n FROM messages WHERE n IN ({rows}) AND {damage.NOT_SET_ASIDE}"
            if not damage.set_aside_damaged(home, [n for (n,) in home.db.run(suspects, *values)]):
                raise


def select_intact(
    home: Home, rows: str, *values: object, status: Status | None = None
) -> list[Mail]:
    """The same, raising at a damaged one that is not yet set aside."""
    me = home.db.value("SELECT name FROM profile")
    found = home.db.run(
        f"""SELECT messages.id, outgoing, kind, sent_at, body, checksum, peer, gateway, {_HELD},
                   coalesce(?, {_STATUS})
            FROM {_JOINED} WHERE n IN ({rows}) AND {damage.NOT_SET_ASIDE} ORDER BY n""",
        status,
        *values,
    )
    speaker = cache(partial(home.db.row, "SELECT name, trust, room FROM speakers WHERE id = ?"))
    mail = []
    for id, outgoing, kind, sent_at, body, checksum, peer, gateway, held, state in found:
        damage.verify(id, body, checksum)
        friend, trust, room = speaker(peer)
        shown = home.kinds.shown[kind](body)
        if outgoing and room:
            state = min(by_member(home, id).values(), key=_PROGRESS.index, default="sent")
        mail.append(
            Mail(
                id.hex(),
                me if outgoing else friend,
                friend if outgoing else f"#{room}" if room else me,
                "out" if outgoing else "in",
                shown.text,
                moment(sent_at / 1000),
                shown.reply_to.hex() if shown.reply_to else None,
                state,
                trust,
                room,
                shown.files,
                kind,
                shown.call,
                bool(held),
                not gateway,
            )
        )
    return mail


def one(home: Home, n: int) -> Mail:
    for mail in select(home, "?", n):
        return mail
    raise damage.Damaged


def within(talk: Peer) -> str:
    """A condition in SQL, on the column `peer`: all who speak in that conversation."""
    return (
        f"peer IN (SELECT id FROM peers WHERE hall = {talk.id})"
        if talk.is_room
        else f"peer = {talk.id}"
    )
