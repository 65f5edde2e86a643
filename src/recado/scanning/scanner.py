"""One scan: it walks through a file and the archives in it, until it ends or meets a bound."""

import codecs
import time
from collections.abc import Iterable, Iterator
from itertools import islice

from recado.limits import MIB
from recado.scanning import archives, bounds
from recado.scanning.archives import Unreadable
from recado.scanning.findings import CLEAN, Hit, Scan
from recado.scanning.search import is_plainly_clean, secrets_in
from recado.scanning.stream import Stream

_HEAD = 8192  # bytes that tell what a file is
_HIDDEN = "(name hidden)"


class _Stop(BaseException):
    """Ends the whole scan. It is no `Exception`, which would pass for damage to an archive."""


def scan_text(text: str) -> Scan:
    is_clean = len(text) <= _HEAD and is_plainly_clean(text.encode(errors="replace"))
    return CLEAN if is_clean else Scanner().text(text)


class Scanner:
    """Used for one text or one file, in one thread."""

    def __init__(self) -> None:
        self._hits: dict[tuple[str, int], Hit] = {}  # by place, since rules overlap
        self._skipped: list[str] = []
        self._skipped_count = 0
        self._members = 0
        self._unpacked_bytes = 0
        self._deadline = time.thread_time() + bounds.SCAN_SECONDS

    def text(self, text: str) -> Scan:
        stream = Stream([text.encode(errors="replace")], self._check_time)
        try:
            self._search("", stream.blocks())
        except _Stop as stop:
            return self._result(*stop.args)
        return self._result()

    def file(self, name: str, chunks: Iterable[bytes]) -> Scan:
        stream = Stream(chunks, self._check_time)
        try:
            self._look_into(self._path_of(name, ""), stream, depth=0)
        except _Stop as stop:
            return self._result(*stop.args)
        return self._result()

    def _look_into(self, path: str, stream: Stream, depth: int) -> None:
        """Scan a stream, and note why if some of it could not be scanned."""
        why: Exception | None = None
        try:
            self._read(path, stream, depth)
        except Unreadable as unreadable:
            why = unreadable
        if stream.failure and not isinstance(stream.failure, Unreadable):
            raise stream.failure  # the caller's own error, and no damage to the file
        if why := stream.failure or why:
            self._skipped_count += 1
            if len(self._skipped) < bounds.SCAN_NOTES:
                self._skipped.append(f"{path} {why}")

    def _read(self, path: str, stream: Stream, depth: int) -> None:
        head = stream.peek(_HEAD)
        if reader := archives.reader_for(head):
            self._unpack(path, reader(stream), depth + 1)
        elif head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            text = codecs.iterdecode(stream.blocks(), "utf-16", "replace")
            self._search(path, map(str.encode, text))
        elif b"\0" in head:  # it is searched, but may hold a secret in a form of its own
            blocks = stream.blocks()
            self._search(path, islice(blocks, bounds.SCAN_BINARY_BLOCKS) if depth == 0 else blocks)
            raise Unreadable("is not text")
        else:
            self._search(path, stream.blocks())

    def _unpack(self, path: str, members: Iterator[archives.Member], depth: int) -> None:
        if depth > bounds.SCAN_DEPTH:
            raise Unreadable(f"is packed over {bounds.SCAN_DEPTH} layers deep")
        for member in members:
            self._members += 1
            if self._members > bounds.SCAN_MEMBERS:
                raise _Stop(f"the scan stopped after {bounds.SCAN_MEMBERS:,} files")
            chunks = self._counted(member.chunks) if member.is_compressed else member.chunks
            inner = self._path_of(member.name, path) if member.name else path
            self._look_into(inner, Stream(chunks, self._check_time), depth)

    def _counted(self, chunks: Iterator[bytes]) -> Iterator[bytes]:
        while self._unpacked_bytes <= bounds.SCAN_UNPACKED_BYTES:
            if not (chunk := next(chunks, b"")):
                return
            self._unpacked_bytes += len(chunk)
            yield chunk
        raise Unreadable(f"is past the {bounds.SCAN_UNPACKED_BYTES // MIB} MiB that are unpacked")

    def _search(self, path: str, blocks: Iterable[bytes]) -> None:
        for kind, line in secrets_in(blocks, self._check_time):
            self._add(Hit(kind, path, line))

    def _path_of(self, name: str, parent: str) -> str:
        """Give a file's path as it may be shown: short, on one line, and with no secret in it."""
        secret = next(secrets_in([name.encode(errors="replace")], self._check_time), None)
        path = "/".join(filter(None, [parent, _HIDDEN if secret else name]))
        if len(path) > bounds.SCAN_PATH_CHARACTERS:
            path = "…" + path[1 - bounds.SCAN_PATH_CHARACTERS :]
        if not path.isprintable():
            path = "".join(letter if letter.isprintable() else "?" for letter in path)
        if secret:
            self._add(Hit(secret[0], path, line=0))
        return path

    def _add(self, hit: Hit) -> None:
        self._hits.setdefault((hit.where, hit.line), hit)
        if len(self._hits) == bounds.SCAN_HITS:
            raise _Stop(f"the scan stopped after {bounds.SCAN_HITS} secrets")

    def _check_time(self) -> None:
        if time.thread_time() > self._deadline:
            raise _Stop(f"the scan stopped after {bounds.SCAN_SECONDS} seconds")

    def _result(self, *last_notes: str) -> Scan:
        notes = list(dict.fromkeys(self._skipped))  # each layer of a .tar.gz tells of its damage
        if more := self._skipped_count - len(self._skipped):
            notes.append(f"{more:,} more could not be scanned")
        return Scan(tuple(sorted(self._hits.values(), key=_place)), (*notes, *last_notes))


def _place(hit: Hit) -> tuple[str, int]:
    return hit.where, hit.line
