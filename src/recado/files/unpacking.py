"""Unpacking a friend's folder, which may be hostile. All of it blocks."""

from functools import partial
from pathlib import Path

from recado import limits
from recado.errors import RecadoError, quoted
from recado.files import archive, encryption
from recado.files.archive import Member
from recado.files.names import Tree
from recado.messages.text import Attachment


def read(draft: Path, file: Attachment) -> list[tuple[Member, int]]:
    """List an archive, or refuse it, before anything is written."""
    try:
        with draft.open("rb") as source:
            return archive.read(source)
    except archive.Unfit as why:
        raise RecadoError(
            "bad_folder",
            f"The folder {quoted(file.name)} is not safe to unpack: {why}.",
            "Nothing was saved. Ask its sender to attach the folder again.",
        ) from None


def unpack(draft: Path, members: list[tuple[Member, int]], folder: Path) -> None:
    """Write what `read` listed into a new folder, under safe names.

    Nothing is synced: that takes milliseconds for each file, and the home keeps the ciphertext.
    """
    tree = Tree()
    folder.mkdir()
    with draft.open("rb") as source:
        for member, offset in members:
            if member.is_folder:
                folder.joinpath(*tree.folder(member.parts)).mkdir()
                continue
            opener = partial(encryption.private, mode=0o700 if member.is_executable else 0o600)
            source.seek(offset)
            with open(folder.joinpath(*tree.file(member.parts)), "xb", opener=opener) as target:
                for done in range(0, member.size, limits.CHUNK_BYTES):
                    target.write(source.read(min(member.size - done, limits.CHUNK_BYTES)))
