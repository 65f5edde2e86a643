"""A hint to the memory allocator."""

from functools import cache

from recado import limits


@cache
def reuse_large_blocks() -> None:
    """Keep glibc from giving each chunk's memory back to the system, which halves a file's speed.

    It keeps blocks up to the size of the largest that was ever freed: see mallopt(3).
    """
    bytes(8 * limits.CHUNK_BYTES)
