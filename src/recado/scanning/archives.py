"""Recognising archives by their first bytes, and reading them in memory."""

import io
import re
import tarfile
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from typing import NamedTuple

from recado.limits import MIB
from recado.scanning import bounds
from recado.scanning.stream import Stream

_COMPRESSIONS = [
    (rb"\x1f\x8b\x08", "gzip"),
    (rb"BZh[1-9]1AY&SY", "bz2"),
    (rb"\xfd7zXZ\x00", "lzma"),
]
_ZIP_ENTRY = b"PK\x01\x02"  # starts each row of a zip's index
_PAX_PATH = re.compile(rb"(?m)^\d+ path=(.*)$")
_EXTENDED = tarfile.GNUTYPE_LONGNAME, tarfile.XHDTYPE


class Unreadable(Exception):
    """Why some content cannot be scanned, in words that follow its name."""


class Member(NamedTuple):
    name: str  # empty for the content of a compressed file
    chunks: Iterator[bytes]
    is_compressed: bool = False


Reader = Callable[[Stream], Iterator[Member]]


def reader_for(head: bytes) -> Reader | None:
    """Give the function that reads an archive which starts so, if it is one."""
    if head[257:263] in (b"ustar\0", b"ustar "):
        return _tar
    if head.startswith(b"PK\x03\x04"):
        return _zip
    for magic, module in _COMPRESSIONS:
        if re.match(magic, head):
            return partial(_compressed, module)
    return None


@contextmanager
def _parsing() -> Iterator[None]:
    """The standard library's readers raise errors of a dozen classes on damaged input."""
    try:
        yield
    except Unreadable:
        raise
    except Exception:
        raise Unreadable("is damaged or cut short") from None


def _compressed(module: str, stream: Stream) -> Iterator[Member]:
    yield Member("", _decompressed(module, stream), is_compressed=True)


def _decompressed(module: str, stream: Stream) -> Iterator[bytes]:
    with _parsing(), import_module(module).open(stream) as file:
        while block := file.read1(bounds.SCAN_BLOCK_BYTES):
            yield block


def _tar(stream: Stream) -> Iterator[Member]:
    """`TarFile` is not used, as it reads an extended header of any size into memory."""
    long_name = b""
    with _parsing():
        while header := stream.read(tarfile.BLOCKSIZE):
            if not header.strip(b"\0"):  # the end, though another archive may follow
                continue
            info = tarfile.TarInfo.frombuf(header, "utf-8", "replace")
            size = 0 if info.isdir() else info.size
            content = _exactly(stream, size)
            if info.type in _EXTENDED and size <= bounds.SCAN_NAME_BYTES:
                long_name = _name_in(b"".join(content), info.type)
            else:
                yield Member(long_name.decode(errors="replace") or info.name, content)
                long_name = b""
            for _ in content:  # whatever was left unread
                pass
            stream.read(-size % tarfile.BLOCKSIZE)


def _exactly(stream: Stream, size: int) -> Iterator[bytes]:
    with _parsing():
        yield from stream.take(size)


def _name_in(extension: bytes, kind: bytes) -> bytes:
    if kind == tarfile.GNUTYPE_LONGNAME:
        return extension.rstrip(b"\0")
    found = _PAX_PATH.search(extension)
    return found[1] if found else b""


def _zip(stream: Stream) -> Iterator[Member]:
    data = stream.read(bounds.SCAN_ZIP_BYTES)
    if stream.peek(1):
        raise Unreadable(f"is a zip file of over {bounds.SCAN_ZIP_BYTES // MIB} MiB")
    if data.count(_ZIP_ENTRY) > bounds.SCAN_MEMBERS:  # before `ZipFile` makes an object of each
        raise Unreadable(f"holds over {bounds.SCAN_MEMBERS:,} files")
    with _parsing(), zipfile.ZipFile(io.BytesIO(data)) as archive:
        for info in archive.infolist():
            yield Member(info.filename, _unzipped(archive, info), is_compressed=True)


def _unzipped(archive: zipfile.ZipFile, info: zipfile.ZipInfo) -> Iterator[bytes]:
    if info.flag_bits & 1:
        raise Unreadable("is encrypted")
    # `zipfile` puts no bound on what one read of the other methods unpacks.
    if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise Unreadable("is compressed by a rare method")
    with _parsing(), archive.open(info) as file:
        while block := file.read(bounds.SCAN_BLOCK_BYTES):
            yield block
