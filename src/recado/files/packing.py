"""Listing a folder that is to be sent, and reading it as one archive. All of it blocks."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from recado import limits
from recado.errors import RecadoError, quoted
from recado.files import archive, encryption
from recado.files.archive import Member, Unfit, shown
from recado.files.ignoring import Rules
from recado.files.names import Parts


class Folder:
    """A folder as it was listed, without what git ignores. It refuses what could not be saved.

    - `name`, `size`: those of its archive.
    """

    def __init__(self, path: Path) -> None:
        self.path = path.resolve()
        top = self.path.name or "folder"
        self.name = top + archive.SUFFIX
        self._found: dict[Parts, os.stat_result] = {}
        self._links: dict[Parts, Parts] = {}  # to their targets
        with self._refusing():
            listed = archive.checked(self._walk(self.path, (), Rules.at(self.path)))
            members = [Member((), is_folder=True), *listed]
            self._check_links()
            if not self._found:
                raise Unfit("it holds no file, or only files that git ignores")
            self._members = [(archive.header(top, member), member) for member in members]
        self.size = len(archive.END) + sum(
            len(header) + member.size + archive.padding(member.size)
            for header, member in self._members
        )
        if self.size > limits.FILE_BYTES:
            raise encryption.too_large(top)

    def files(self) -> Iterator[Path]:
        return (self.path.joinpath(*parts) for parts in self._found)

    def chunks(self) -> Iterator[bytes]:
        """The archive, in pieces that are large enough to be worth encrypting."""
        gathered = bytearray()
        with self._refusing():
            for piece in self._pieces():
                gathered += piece
                if len(gathered) >= limits.CHUNK_BYTES:
                    yield bytes(gathered)
                    gathered.clear()
        yield bytes(gathered)

    def _walk(self, folder: Path, parts: Parts, rules: Rules) -> Iterator[Member]:
        """The members in a folder, after the folder itself unless all that it holds is ignored."""
        with os.scandir(folder) as listing:
            entries = sorted(listing, key=lambda entry: entry.name)
        waiting = [Member(parts, is_folder=True)] if parts else []
        if not entries or len(parts) > limits.FOLDER_DEPTH:  # which `checked` then refuses
            yield from waiting
            return
        for entry in entries:
            for member in self._members_of(entry, (*parts, entry.name), rules):
                if waiting:
                    yield waiting.pop()
                yield member

    def _members_of(self, entry: os.DirEntry[str], parts: Parts, rules: Rules) -> Iterator[Member]:
        is_folder = entry.is_dir(follow_symlinks=False)
        if rules.ignores(entry.name, is_folder):
            return
        if is_folder:
            yield from self._walk(Path(entry), parts, rules.inside(Path(entry)))
            return
        found = self._follow(entry, parts) if entry.is_symlink() else os.lstat(entry)
        if not stat.S_ISREG(found.st_mode):
            raise Unfit(f"{shown(parts)} is not a plain file or a folder")
        self._found[parts] = found
        yield Member(parts, False, found.st_size, bool(found.st_mode & stat.S_IXUSR))

    def _follow(self, link: os.DirEntry[str], parts: Parts) -> os.stat_result:
        """Look at the file in the folder that a link stands for, since it is sent as a copy."""
        target = Path(os.path.realpath(link))
        if not (target.is_relative_to(self.path) and target.is_file()):
            raise _stray_link(parts)
        self._links[parts] = target.relative_to(self.path).parts
        return target.lstat()

    def _check_links(self) -> None:
        for link, target in self._links.items():
            if target not in self._found:  # git ignores it, perhaps as a secret
                raise _stray_link(link)

    def _pieces(self) -> Iterator[bytes]:
        for header, member in self._members:
            yield header
            if not member.is_folder:
                yield from self._content(member)
                yield bytes(archive.padding(member.size))
        yield archive.END

    def _content(self, member: Member) -> Iterator[bytes]:
        """Read the very file that was listed, whatever has been put at its path since."""
        with open(self.path.joinpath(*member.parts), "rb", 0, opener=_never_waiting) as file:
            found, listed, left = os.fstat(file.fileno()), self._found[member.parts], member.size
            is_same = os.path.samestat(found, listed) and found.st_mode == listed.st_mode
            while is_same and left and (chunk := file.read(min(left, limits.CHUNK_BYTES))):
                left -= len(chunk)
                yield chunk
            if not is_same or left or file.read(1):
                raise Unfit(f"{shown(member.parts)} changed while it was read")

    @contextmanager
    def _refusing(self) -> Iterator[None]:
        try:
            yield
        except Unfit as why:
            raise self._unfit(str(why)) from None
        except OSError as error:
            raise encryption.unreadable(Path(error.filename or self.path), error.strerror) from None

    def _unfit(self, why: str) -> RecadoError:
        return RecadoError(
            "bad_file",
            f"The folder {quoted(str(self.path), 200)} cannot be sent: {why}.",
            "Nothing was sent. Attach its parts, or change what its .gitignore leaves out.",
        )


def _stray_link(parts: Parts) -> Unfit:
    return Unfit(f"{shown(parts)} is a link, and not to a file that is sent with it")


def _never_waiting(path: str, flags: int) -> int:
    """Open a file, and do not hang if it has become a pipe."""
    return os.open(path, flags | getattr(os, "O_NONBLOCK", 0))
