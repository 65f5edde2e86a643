"""The tar archive that a folder travels as: its headers, and what it may hold.

It has only folders and plain files, all below one folder, with GNU's header for a long name.
`TarFile` is not used to read it, as that acts on extended headers before they can be refused.
"""

import os
import tarfile
from collections.abc import Iterable, Iterator
from typing import BinaryIO, NamedTuple

from recado import limits
from recado.errors import quoted
from recado.files.names import Parts, folded

SUFFIX = ".tar"
END = bytes(2 * tarfile.BLOCKSIZE)

_PATH_BYTES = 1024  # the most that macOS takes
_MODIFIED = 946684800  # the year 2000: the real times are private, and tar warns of 1970
_NAMES = "utf-8", "surrogateescape"


class Unfit(Exception):
    """Why a folder cannot travel, in words that follow a colon."""


class Member(NamedTuple):
    parts: Parts  # below the archive's one folder
    is_folder: bool
    size: int = 0
    is_executable: bool = False


def header(top: str, member: Member) -> bytes:
    """The blocks that go before a member's content. They name no owner and no real time."""
    info = tarfile.TarInfo("/".join((top, *member.parts)))
    if len(info.name.encode(*_NAMES)) > _PATH_BYTES:
        raise Unfit(f"the path {shown(member.parts)} is over {_PATH_BYTES:,} bytes")
    info.type = tarfile.DIRTYPE if member.is_folder else tarfile.REGTYPE
    info.mode = 0o755 if member.is_folder or member.is_executable else 0o644
    info.size, info.mtime = member.size, _MODIFIED
    return info.tobuf(tarfile.GNU_FORMAT, *_NAMES)


def padding(size: int) -> int:
    return -size % tarfile.BLOCKSIZE


def shown(parts: Parts) -> str:
    return quoted("/".join(parts), 200)


def checked(members: Iterable[Member]) -> Iterator[Member]:
    """Pass on members until one breaks a limit, or would be the same file as another somewhere."""
    seen: dict[Parts, Parts] = {}
    folders: set[Parts] = {()}
    for member in members:
        parts = member.parts
        if len(parts) - (not member.is_folder) > limits.FOLDER_DEPTH:
            raise Unfit(f"{shown(parts)} is over {limits.FOLDER_DEPTH} folders deep")
        if parts[:-1] not in folders:
            raise Unfit(f"{shown(parts)} is not in one of its folders")
        if (key := (*parts[:-1], folded(parts[-1]))) in seen:
            both = f"{shown(seen[key])} and {shown(parts)}"
            raise Unfit(f"{both} are one name on some systems")
        seen[key] = parts
        if len(seen) > limits.FOLDER_FILES:
            raise Unfit(f"it has over {limits.FOLDER_FILES:,} files and folders")
        if member.is_folder:
            folders.add(parts)
        yield member


def read(file: BinaryIO) -> list[tuple[Member, int]]:
    """Check all of an archive by its headers, and give each member with its content's offset."""
    return [(member, file.tell()) for member in checked(_members(file))]


def _members(file: BinaryIO) -> Iterator[Member]:
    """Each member, with the file at the start of its content."""
    end = os.fstat(file.fileno()).st_size
    top = _next_header(file)
    if top is None or top.type != tarfile.DIRTYPE or top.size or len(_parts(top.name)) != 1:
        raise Unfit("it does not start with a folder")
    while info := _next_header(file):
        first, *parts = _parts(info.name)
        if first != top.name or not parts:
            raise Unfit(f"{quoted(info.name, 200)} is outside it")
        # Content is stored whole, so no archive unpacks to more than its own size.
        start = file.tell()
        if not 0 <= info.size <= (0 if info.isdir() else end - start):
            raise Unfit(f"{quoted(info.name, 200)} does not have the size that it claims")
        yield Member(tuple(parts), info.isdir(), info.size, bool(info.mode & 0o100))
        file.seek(start + info.size + padding(info.size))


def _next_header(file: BinaryIO) -> tarfile.TarInfo | None:
    block = file.read(tarfile.BLOCKSIZE)
    if block == END[: tarfile.BLOCKSIZE]:
        return None
    info = _parse(block)
    if info.type == tarfile.GNUTYPE_LONGNAME:
        if not 0 < info.size <= _PATH_BYTES + len("/\0"):
            raise Unfit(f"a path in it is over {_PATH_BYTES:,} bytes")
        name = file.read(info.size + padding(info.size))[: info.size].partition(b"\0")[0]
        info = _parse(file.read(tarfile.BLOCKSIZE))
        info.name = name.decode(*_NAMES).removesuffix("/")
    if info.type not in (tarfile.REGTYPE, tarfile.DIRTYPE):
        raise Unfit(f"{quoted(info.name, 200)} is not a plain file or a folder")
    return info


def _parse(block: bytes) -> tarfile.TarInfo:
    try:
        return tarfile.TarInfo.frombuf(block, *_NAMES)
    except tarfile.HeaderError:
        raise Unfit("it is not a whole, uncompressed tar archive") from None


def _parts(path: str) -> list[str]:
    parts = path.split("/")
    if {"", ".", ".."}.intersection(parts):
        raise Unfit(f"{quoted(path, 200)} is not a plain path below it")
    return parts
