"""What a relay needs of its storage. The rules that hold in any store are in `rules.py`."""

from collections.abc import Awaitable
from typing import NamedTuple, Protocol

from recado.protocol.frames import Put, Search
from recado.protocol.listing import ListingContent
from recado.relay.rules import PendingDeposit, Waiting


class Page(NamedTuple):
    """The oldest envelopes of a mailbox, with their ids."""

    envelopes: list[tuple[int, bytes]]
    is_last: bool


class Watcher(Protocol):
    """What a store tells when another process has changed it."""

    def notice_mail(self, owner: bytes) -> None:
        """Note that this mailbox has mail."""

    def notice_login(self, owner: bytes, session: int) -> None:
        """Note a login to this mailbox, which ends any earlier one."""

    def sessions(self) -> dict[bytes, int]:
        """Return the session number of each mailbox that is logged in here."""

    def end_session(self, owner: bytes, session: int) -> None:
        """End a login. Its owner then logs in again, and publishes afresh."""


class RelayStore(Protocol):
    """A relay's storage: mailboxes by fingerprint, pairings, files, listings and bans.

    A write returns only once it is on the disk, unless its method says otherwise.
    """

    async def watch(self, watcher: Watcher) -> None:
        """Tell `watcher` what other processes do to the store, until cancelled."""

    async def check(self) -> None:
        """Raise StorageError unless the store can be used."""

    async def register(self, owner: bytes, card: bytes, bearer_hash: bytes) -> None:
        """Make the mailbox, or give an existing one this bearer token and change nothing else."""

    async def log_in(self, owner: bytes, bearer_hash: bytes) -> int:
        """Check the bearer token, and return a session number above each earlier login's."""

    async def publish(
        self, owner: bytes, session: int, card: bytes, token_hashes: list[bytes]
    ) -> None:
        """Set the card and the delivery tokens. One left out is revoked, with its envelopes."""

    async def remind(self, owner: bytes, card: bytes) -> bool:
        """Take this card if the one held is behind it. Then the owner's session is over."""

    async def cards_between(self, low: bytes, high: bytes) -> list[bytes]:
        """Return the cards whose fingerprints are from `low` to `high`, up to a look-up's limit.

        Oldest first, so that a look-alike made later cannot push the real one out.
        """

    def deposit(self, parcel: PendingDeposit) -> Awaitable[None]:
        """Store an envelope, or raise the refusal that `rules.admit` gives.

        It takes its place in the order when it is called, not when it is awaited.
        """

    async def holds(self, to: bytes, digest: bytes) -> bool:
        """Say whether an envelope with this digest waits in that mailbox."""

    async def collect(self, owner: bytes, done: list[int], most: int) -> Page:
        """Delete `done`, then give the oldest that fit in `most` bytes, which may be none.

        There is no cursor that could skip a row.
        """

    async def waiting(self, owner: bytes, limit: int) -> list[Waiting]:
        """Describe the oldest envelopes."""

    async def read(self, owner: bytes, id: int, offset: int, length: int) -> bytes:
        """Read part of an envelope. It is empty if the mailbox has no such envelope."""

    async def pin(self, slot: int, step: int, body: bytes, now: float) -> bool:
        """Write a step of a pairing. False if it was written before, or has no step 0."""

    async def peek(self, slot: int, step: int, now: float) -> bytes | None:
        """Read a step of a pairing. None if it is unwritten or has expired."""

    async def put_chunk(self, owner: bytes, put: Put, now: float) -> int:
        """Append a chunk if it is the file's next, and return how many bytes are held.

        Only the last chunk need be on the disk when this returns, with all before it.
        """

    async def get_chunk(self, owner: bytes, file: bytes, offset: int, length: int) -> bytes:
        """Read one chunk of a file, or refuse with `unknown_file` if it is not all there."""

    async def drop_file(self, owner: bytes, file: bytes) -> None:
        """Delete a file, if it exists."""

    async def advertise(self, signed: bytes, listing: ListingContent) -> None:
        """Add a verified listing to the directory.

        One that was withdrawn stays so, since anyone who saw it could send it again.
        """

    async def listing(self, id: bytes) -> bytes | None:
        """Return a signed listing, or None if it is unknown or withdrawn."""

    async def withdraw(self, id: bytes) -> None:
        """Take a listing out of the directory, and remember its id until it expires."""

    async def search(self, query: Search, now: float) -> list[bytes]:
        """Return one page of the signed listings that match, best first."""

    async def ban(self, owner: bytes) -> None:
        """Delete an identity's mailbox, files and listings, and let it register no more."""

    async def unban(self, owner: bytes) -> None:
        """Let an identity register again."""

    async def bans(self) -> list[bytes]:
        """Return the banned fingerprints."""

    async def expire(self, now: float) -> None:
        """Delete the envelopes, files and listings whose time is over."""

    async def close(self) -> None:
        """Release the database."""
