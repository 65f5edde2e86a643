"""The `text` kind of message: its body, and what happens when one arrives."""

import asyncio
from contextlib import suppress
from typing import Annotated

from msgspec import Meta

from recado import limits
from recado.contacts import names
from recado.errors import Malformed
from recado.messages import threads
from recado.policy import holds
from recado.protocol import wire
from recado.protocol.batch import Name
from recado.results import File
from recado.store import conversations, history, messages
from recado.store.arrivals import Arrivals, refuse, well_formed
from recado.store.history import MessageSummary
from recado.store.home import Home
from recado.store.projects import COMMON
from recado.store.registry import Kind, Registry

TEXT = "text"
_THREADED_AT_ONCE = 200  # messages, which keeps each transaction short


class Attachment(wire.Secret, omit_defaults=True):
    """A file as its message describes it. The key travels here, and the ciphertext apart."""

    id: wire.Bytes16
    key: wire.Bytes32
    name: Annotated[str, Meta(max_length=255)]
    size: Annotated[int, Meta(ge=0, le=limits.FILE_BYTES)]
    sha256: wire.Bytes32
    sealed: Annotated[int, Meta(ge=1, le=limits.SEALED_FILE_BYTES)]  # its size once encrypted
    is_folder: bool = False  # then it is a tar archive, which the first release saves as such
    is_executable: bool = False
    within: Annotated[str, Meta(max_length=1000)] = ""  # the subfolder that it belongs in

    @property
    def path(self) -> str:
        return f"{self.within}/{self.name}" if self.within else self.name


class Text(wire.Secret, omit_defaults=True, gc=False):
    text: str
    reply_to: wire.Bytes16 | None = None
    files: Annotated[tuple[Attachment, ...], Meta(max_length=limits.FILES)] = ()
    quiet: bool = False  # in a room: it does not mention this recipient
    asks: bool = False  # this recipient is asked for a reply
    project: Name | None = None  # the recipient's, which counts only if they share it with us
    passed_on: Name | None = None  # in a room: who wrote it before this recipient had joined
    is_invitation: bool = False  # never sent: it stands in our inbox for an invitation to a room

    @property
    def links(self) -> threads.Links:
        return threads.Links(self.reply_to, self.asks, self.project)


def register(registry: Registry) -> None:
    registry.add_kinds(Kind(TEXT, _on_text, _summarize, is_mail=True, in_rooms=True))
    registry.background_tasks["threads"] = lambda home, *_: thread_earlier_mail(home)


def decode(body: bytes) -> Text:
    return wire.decode(body, Text, "bad_message")


def describe(files: tuple[Attachment, ...]) -> tuple[File, ...]:
    """Attachments as results, without their keys."""
    if not files:
        return ()
    return tuple(File(each.name, each.size, each.sha256.hex(), each.is_folder) for each in files)


async def thread_earlier_mail(home: Home) -> None:
    """Place the replies and questions that an earlier release has stored."""
    db = home.db
    while history.unthreaded(db, 1):
        with home.write_unsynced():
            for n, is_copy in history.unthreaded(db, _THREADED_AT_ONCE):
                history.place(db, n, COMMON, None)
                for message in [] if is_copy else messages.load_intact(db, [n]):
                    with suppress(Malformed):
                        links = decode(message.body).links
                        if message.is_outgoing:
                            threads.place_ours(
                                db,
                                n,
                                conversations.get(db, message.peer),
                                message.id,
                                links,
                                COMMON,
                            )
                        else:
                            threads.place_incoming(db, n, message.peer, message.id, links)
        await asyncio.sleep(0)


def _summarize(body: bytes) -> MessageSummary:
    content = decode(body)
    return MessageSummary(
        text=content.text,
        reply_to=content.reply_to,
        files=describe(content.files),
        asks=content.asks,
        passed_on=content.passed_on and names.tidied(content.passed_on),
        kind="invitation" if content.is_invitation else None,
    )


def _on_text(home: Home, peer: int, arrivals: Arrivals) -> None:
    readable = well_formed(home.db, arrivals, Text)
    if forged := [n for n, _, content in readable if content.is_invitation]:
        refuse(home.db, forged)
        readable = [each for each in readable if not each[2].is_invitation]
    admitted = []
    for n, item, content in readable:
        is_for_us = False
        if content.reply_to or content.asks or content.project:
            is_for_us = threads.place_incoming(home.db, n, peer, item.id, content.links)
        admitted.append((n, content.quiet and not is_for_us))
    holds.admit(home.db, peer, admitted)
    for n, _, content in readable:
        if content.files:
            for callback in home.registry.on_files:
                callback(home, peer, n)
