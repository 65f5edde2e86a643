"""Reading which files a repository tracks. Running git would run what its settings name."""

import os
import struct
from collections.abc import Iterator

_HEADER = struct.Struct(">4sII")  # signature, version, number of entries
_STAT_BYTES = 40
_EXTENDED = 0x40  # in the first byte of an entry's flags: two more bytes of them follow


def paths(index: bytes, hash_bytes: int) -> list[str]:
    """The paths in an index, as `gitformat-index` describes it. One that is damaged has none."""
    try:
        return list(map(os.fsdecode, _entries(index, hash_bytes)))
    except (struct.error, ValueError, IndexError):
        return []


def _entries(index: bytes, hash_bytes: int) -> Iterator[bytes]:
    signature, version, count = _HEADER.unpack_from(index)
    if signature != b"DIRC" or version not in (2, 3, 4):
        return
    at, path = _HEADER.size, b""
    for _ in range(count):
        flags = at + _STAT_BYTES + hash_bytes
        start = flags + (4 if index[flags] & _EXTENDED else 2)
        if version == 4:  # a path is the one before it, with another end
            dropped, start = _varint(index, start)
            end = index.index(0, start)
            path, at = path[: len(path) - dropped] + index[start:end], end + 1
        else:  # an entry is padded to a multiple of 8 bytes
            end = index.index(0, start)
            path, at = index[start:end], end + 8 - (end - at) % 8
        yield path


def _varint(index: bytes, start: int) -> tuple[int, int]:
    """The number at that offset, and the offset after it."""
    value = -1
    for at in range(start, start + 4):
        value = (value + 1) << 7 | index[at] & 0x7F
        if index[at] < 0x80:
            return value, at + 1
    raise ValueError
