"""The `text` kind of message: its body, and what happens when one arrives."""

from typing import Annotated

from msgspec import Meta

from recado import limits
from recado.policy import holds
from recado.protocol import wire
from recado.results import File
from recado.store.arrivals import Arrivals, well_formed
from recado.store.history import MessageSummary
from recado.store.home import Home
from recado.store.registry import Kind, Registry

TEXT = "text"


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


class Text(wire.Secret, omit_defaults=True, gc=False):
    text: str
    reply_to: wire.Bytes16 | None = None
    files: Annotated[tuple[Attachment, ...], Meta(max_length=limits.FILES)] = ()
    quiet: bool = False  # in a room: it does not mention this recipient


def register(registry: Registry) -> None:
    registry.add_kinds(Kind(TEXT, _on_text, _summarize, is_mail=True, in_rooms=True))


def decode(body: bytes) -> Text:
    return wire.decode(body, Text, "bad_message")


def describe(files: tuple[Attachment, ...]) -> tuple[File, ...]:
    """Attachments as results, without their keys."""
    if not files:
        return ()
    return tuple(File(each.name, each.size, each.sha256.hex(), each.is_folder) for each in files)


def _summarize(body: bytes) -> MessageSummary:
    content = decode(body)
    return MessageSummary(content.text, content.reply_to, None, describe(content.files))


def _on_text(home: Home, peer: int, arrivals: Arrivals) -> None:
    readable = well_formed(home.db, arrivals, Text)
    holds.admit(home.db, peer, [(n, content.quiet) for n, _, content in readable])
    for n, _, content in readable:
        if content.files:
            for callback in home.registry.on_files:
                callback(home, peer, n)
