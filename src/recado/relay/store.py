"""What a relay needs of its storage. The rules that hold in any store are in `rules.py`."""

from collections.abc import Awaitable
from typing import Protocol

from recado.protocol.frames import Put, Search
from recado.protocol.listing import Listing
from recado.relay.rules import PendingDeposit

Page = list[tuple[int, bytes]]


class Watcher(Protocol):
    """Is told what other processes have done to the store."""

    def notice_mail(self, owner: bytes) -> None: ...

    def notice_login(self, owner: bytes, session: int) -> None: ...

    def sessions(self) -> dict[bytes, int]:
        """Of the owners who are logged in here."""

    def end_session(self, owner: bytes, session: int) -> None:
        """The owner then logs in again, and says afresh what the relay should hold."""


class RelayStore(Protocol):
    """Mailboxes are named by fingerprint. A write returns only once it is on the disk."""

    async def watch(self, watcher: Watcher) -> None:
        """Until it is cancelled."""

    async def check(self) -> None:
        """Raises StorageError unless it can be used."""

    async def register(self, owner: bytes, card: bytes, bearer_hash: bytes) -> None:
        """Make the mailbox, or give an existing one this bearer token and change nothing else."""

    async def log_in(self, owner: bytes, bearer_hash: bytes) -> int:
        """Gives a session: a number above that of each earlier login to this mailbox."""

    async def publish(
        self, owner: bytes, session: int, card: bytes, token_hashes: list[bytes]
    ) -> None: ...

    async def remind(self, owner: bytes, card: bytes) -> bool:
        """Take this card if the one held is behind it. Then the owner's session is over."""

    async def cards_between(self, low: bytes, high: bytes) -> list[bytes]:
        """Oldest first, so that a look-alike made later cannot push the real one out."""

    def deposit(self, parcel: PendingDeposit) -> Awaitable[None]:
        """It takes its place in the order when it is called, not when it is awaited."""

    async def holds(self, to: bytes, digest: bytes) -> bool: ...

    async def collect(self, owner: bytes, done: list[int]) -> Page:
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

    async def ban(self, owner: bytes) -> None:
        """Delete its mailbox, files and listings, and let it register no more."""

    async def unban(self, owner: bytes) -> None: ...

    async def bans(self) -> list[bytes]: ...

    async def expire(self, now: float) -> None: ...

    async def close(self) -> None: ...
