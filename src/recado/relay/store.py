"""What a relay needs of its storage, and the rules that hold in any of them."""

from dataclasses import dataclass
from typing import Protocol

from recado import limits
from recado.protocol.card import read_card
from recado.protocol.frames import Put, Search
from recado.protocol.listing import Listing

REQUESTS = b""  # the token hash of the slot that needs no token


class Refusal(Exception):
    """Becomes a `Refused` reply."""

    def __init__(self, code: str, retry_after: float = 0.0, card: bytes | None = None) -> None:
        super().__init__(code)
        self.code = code
        self.retry_after = retry_after
        self.card = card


@dataclass(frozen=True)
class Quotas:
    mailbox_bytes: int = limits.MAILBOX_BYTES
    friend_bytes: int = limits.FRIEND_BYTES
    requests: int = limits.WAITING_REQUESTS
    file_bytes: int = limits.RELAY_FILE_BYTES
    files: int = limits.RELAY_FILES
    retention: float = limits.RETENTION


class Store(Protocol):
    """Mailboxes are named by fingerprint. A write returns only once it is on the disk."""

    async def register(self, owner: bytes, card: bytes, bearer_hash: bytes) -> None:
        """Make the mailbox, or give an existing one this bearer token and change nothing else."""

    async def bearer_hash(self, owner: bytes) -> bytes | None: ...

    async def publish(self, owner: bytes, card: bytes, token_hashes: list[bytes]) -> None: ...

    async def cards_between(self, low: bytes, high: bytes) -> list[bytes]:
        """Oldest first, so that a look-alike made later cannot push the real one out."""

    async def deposit(self, to: bytes, token_hash: bytes, envelope: bytes, now: float) -> None: ...

    async def holds(self, to: bytes, digest: bytes) -> bool: ...

    async def collect(self, owner: bytes, done: list[int]) -> list[tuple[int, bytes]]:
        """Delete `done`, then give the oldest page. There is no cursor that could skip a row."""

    async def pin(self, slot: int, step: int, body: bytes, now: float) -> bool: ...

    async def peek(self, slot: int, step: int, now: float) -> bytes | None: ...

    async def put_chunk(self, owner: bytes, put: Put, now: float) -> int:
        """Only the last chunk need be on the disk when this returns, with all before it."""

    async def get_chunk(self, owner: bytes, file: bytes, offset: int) -> bytes: ...

    async def drop_file(self, owner: bytes, file: bytes) -> None: ...

    async def advertise(self, signed: bytes, listing: Listing) -> None:
        """One that was withdrawn stays so, since anyone who saw it could send it again."""

    async def listing(self, id: bytes) -> bytes | None: ...

    async def withdraw(self, id: bytes) -> None: ...

    async def search(self, query: Search, now: float) -> list[bytes]: ...

    async def expire(self, now: float) -> None: ...

    async def close(self) -> None: ...


def check_succession(held: bytes, offered: bytes) -> None:
    if offered != held and read_card(offered).serial <= read_card(held).serial:
        raise Refusal("stale_card", card=held)


def check_key(card: bytes, envelope: bytes) -> None:
    """An envelope for a retired key could never be opened, so the sender gets the new card."""
    if not envelope.startswith(read_card(card).header):
        raise Refusal("stale_card", card=card)
