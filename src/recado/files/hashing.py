"""A file's SHA-256, on another core than its cipher."""

import hashlib
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Self


class Hasher:
    """Hashes one chunk while its caller works on the next."""

    def __init__(self) -> None:
        self._hash = hashlib.sha256()
        self._thread = ThreadPoolExecutor(1)
        self._busy: Future[None] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._thread.shutdown()

    def update(self, chunk: bytes) -> None:
        self._wait()
        self._busy = self._thread.submit(self._hash.update, chunk)

    def digest(self) -> bytes:
        self._wait()
        return self._hash.digest()

    def _wait(self) -> None:
        if self._busy:
            self._busy.result()
