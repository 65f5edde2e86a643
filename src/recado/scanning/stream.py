"""Chunks of any size, read as a file."""

from collections.abc import Callable, Iterable, Iterator

from recado.scanning.bounds import SCAN_BLOCK_BYTES


class Stream:
    """Bytes that are read once, from start to end.

    A read is short only at the end. If `chunks` fails, that is the end, and `failure` says why:
    so what comes before an archive's damage is still scanned.
    """

    def __init__(self, chunks: Iterable[bytes], on_read: Callable[[], None]) -> None:
        self.failure: Exception | None = None  # of `chunks`
        self._chunks = iter(chunks)
        self._on_read = on_read
        self._buffer = bytearray()

    def peek(self, size: int) -> bytes:
        self._on_read()
        while len(self._buffer) < size and (chunk := self._next_chunk()) is not None:
            self._buffer += chunk
        return bytes(self._buffer[:size])

    def read(self, size: int) -> bytes:
        data = self.peek(size)
        del self._buffer[:size]
        return data

    def blocks(self) -> Iterator[bytes]:
        while block := self.read(SCAN_BLOCK_BYTES):
            yield block

    def take(self, size: int) -> Iterator[bytes]:
        """Give the next `size` bytes in blocks. Raise EOFError if there are fewer."""
        while size > 0:
            if not (block := self.read(min(size, SCAN_BLOCK_BYTES))):
                raise EOFError
            size -= len(block)
            yield block

    def _next_chunk(self) -> bytes | None:
        try:
            return None if self.failure else next(self._chunks, None)
        except Exception as error:
            self.failure = error
            return None
