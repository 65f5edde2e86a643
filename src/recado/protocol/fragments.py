"""An envelope in fragments that fit Nostr's events, and putting them together again.

Fragments are runs of whole blocks, so that those cut for different relays' limits add up.
"""

import hashlib
import struct
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from recado import limits
from recado.errors import Malformed

BLOCK_BYTES = 2880  # with its header, in base64, under the 4,096 characters of the strictest relays
MOST_BLOCKS = 15  # in one fragment, whose event is then under the usual 65,536 bytes

_HEADER = struct.Struct(">B16sIHQ")  # version, envelope's digest, its size, first block, sequence
_VERSION = 1
_OVERHEAD = 256  # bytes of memory that a note of one event is counted as

Source = tuple[str, str]  # a relay, and the id of an event there


class Fragment(NamedTuple):
    digest: bytes
    size: int
    first_block: int
    sequence: int  # rises with each envelope of a sender's; it is a hint, and proves nothing
    data: bytes


def count_blocks(size: int) -> int:
    return -(-size // BLOCK_BYTES)


def split(envelope: bytes, sequence: int, blocks: int) -> Iterator[bytes]:
    """Cut an envelope into fragments of that many blocks."""
    digest = _digest(envelope)
    for first in range(0, count_blocks(len(envelope)), blocks):
        data = envelope[first * BLOCK_BYTES : (first + blocks) * BLOCK_BYTES]
        yield _HEADER.pack(_VERSION, digest, len(envelope), first, sequence) + data


def read(packed: bytes, largest: int) -> Fragment:
    """Parse a fragment of an envelope of at most `largest` bytes."""
    if len(packed) <= _HEADER.size or packed[0] != _VERSION:
        raise Malformed("bad_fragment")
    _, digest, size, first, sequence = _HEADER.unpack_from(packed)
    data = packed[_HEADER.size :]
    end = first * BLOCK_BYTES + len(data)
    if size > largest or end > size or (end < size and len(data) % BLOCK_BYTES):
        raise Malformed("bad_fragment")
    return Fragment(digest, size, first, sequence, data)


def name_of(author: str, fragment: Fragment) -> bytes:
    """What tells one author's envelope from every other, so that none can stand in for another."""
    return _digest(author.encode() + fragment.digest + fragment.size.to_bytes(4))


@dataclass(eq=False)
class Assembly:
    """An envelope, as far as it has come."""

    name: bytes
    author: str
    digest: bytes
    size: int
    sequence: int
    completed_at: float | None = None
    blocks: dict[int, bytes] = field(default_factory=dict, repr=False)
    sources: set[Source] = field(default_factory=set, repr=False)

    @property
    def weight(self) -> int:
        return len(self.blocks) * BLOCK_BYTES + len(self.sources) * _OVERHEAD

    def envelope(self) -> bytes:
        """Join the blocks of a complete one. Raises Malformed if they do not belong together."""
        whole = b"".join(block for _, block in sorted(self.blocks.items()))
        if _digest(whole) != self.digest:
            raise Malformed("bad_fragment")
        return whole


class Reassembly:
    """The envelopes under way, in bounded memory.

    When it is full, the author with the most in it loses their newest, so that nobody can crowd
    out another, and the oldest can always be completed. `has_dropped` then says to ask again.
    """

    def __init__(self) -> None:
        self.has_dropped = False
        self._assemblies: dict[str, dict[bytes, Assembly]] = {}  # by author, then by name
        self._weights = Counter[str]()
        self._weight = 0
        self._complete: dict[bytes, Assembly] = {}

    def add(self, author: str, fragment: Fragment, source: Source, now: float) -> bool:
        """Add a fragment, and say whether its envelope is whole."""
        name, theirs = name_of(author, fragment), self._assemblies.setdefault(author, {})
        if name not in theirs:
            theirs[name] = Assembly(name, author, fragment.digest, fragment.size, fragment.sequence)
        assembly = theirs[name]
        before = assembly.weight
        assembly.sources.add(source)
        for start in range(0, len(fragment.data), BLOCK_BYTES):
            block = fragment.data[start : start + BLOCK_BYTES]
            assembly.blocks.setdefault(fragment.first_block + start // BLOCK_BYTES, block)
        if name not in self._complete and len(assembly.blocks) == count_blocks(assembly.size):
            assembly.completed_at, self._complete[name] = now, assembly
        self._weigh(author, assembly.weight - before)
        if self._weight > limits.NOSTR_PENDING_BYTES:
            self._make_room()
        return name in self._complete

    def has(self, author: str, fragment: Fragment, source: Source) -> bool:
        """Whether that relay has already given that event."""
        assembly = self._assemblies.get(author, {}).get(name_of(author, fragment))
        return assembly is not None and source in assembly.sources

    def complete(self) -> list[Assembly]:
        """Those that are whole, in the order that their senders made them."""
        return sorted(self._complete.values(), key=lambda assembly: assembly.sequence)

    def abandoned_before(self, author: str, sequence: int) -> list[Assembly]:
        """That author's earlier ones that are not whole."""
        theirs = self._assemblies.get(author, {}).values()
        return [each for each in theirs if each.sequence < sequence and each.completed_at is None]

    def remove(self, assembly: Assembly) -> None:
        del self._assemblies[assembly.author][assembly.name]
        self._complete.pop(assembly.name, None)
        self._weigh(assembly.author, -assembly.weight)
        if not self._assemblies[assembly.author]:
            del self._assemblies[assembly.author], self._weights[assembly.author]

    def _weigh(self, author: str, more: int) -> None:
        self._weights[author] += more
        self._weight += more

    def _make_room(self) -> None:
        """Free an eighth at once, so that a flood does not cost a sort for each of its events."""
        self.has_dropped = True
        ((author, _),) = self._weights.most_common(1)
        theirs = sorted(self._assemblies[author].values(), key=lambda each: each.sequence)
        while theirs and self._weight > limits.NOSTR_PENDING_BYTES * 7 // 8:
            self.remove(theirs.pop())


def _digest(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()[:16]
