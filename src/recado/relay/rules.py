"""What a relay takes and what it refuses, whichever store it has."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import NamedTuple

from recado import limits
from recado.protocol.card import read_card
from recado.protocol.frames import Put
from recado.protocol.listing import skill_key

REQUESTS = b""  # the token hash of the slot that needs no token


class Refusal(Exception):
    """A request that the relay will not perform. It becomes a `Refused` reply."""

    def __init__(self, code: str, retry_after: float = 0.0, card: bytes | None = None) -> None:
        super().__init__(code)
        self.code = code
        self.retry_after = retry_after
        self.card = card


@dataclass(frozen=True)
class Quotas:
    """How much one mailbox may hold, and for how many seconds. `friend_bytes` is for each token."""

    mailbox_bytes: int = limits.MAILBOX_BYTES
    friend_bytes: int = limits.FRIEND_BYTES
    requests: int = limits.WAITING_REQUESTS
    file_bytes: int = limits.RELAY_FILE_BYTES
    files: int = limits.RELAY_FILES
    retention: float = limits.RETENTION


class PendingDeposit(NamedTuple):
    """An envelope on its way into the mailbox `to`."""

    to: bytes
    token_hash: bytes
    envelope: bytes
    at: float


class Waiting(NamedTuple):
    """An envelope in a mailbox, without its bytes."""

    id: int
    slot: Hashable  # the same for all that came under one token
    size: int


@dataclass(slots=True)
class Mailbox:
    """What `admit` needs to know of a mailbox."""

    header: bytes  # of envelopes for its current card
    size: int  # of friends' envelopes; requests do not count


@dataclass(slots=True)
class Slot:
    """What waits under one token."""

    envelopes: int
    size: int


def admit(
    quotas: Quotas, mailbox: Mailbox | None, slot: Slot | None, parcel: PendingDeposit
) -> Refusal | None:
    """Return a deposit's refusal, or else add it to the counts of `mailbox` and `slot`."""
    size, is_request = len(parcel.envelope), parcel.token_hash == REQUESTS
    if mailbox is None:
        return Refusal("unknown_mailbox")
    if slot is None:
        return Refusal("unknown_token")
    # Requests have a quota of their own, so strangers cannot crowd out friends. Each token has a
    # share of the mailbox, so one friend cannot crowd out the others.
    if is_request and slot.envelopes >= quotas.requests:
        return Refusal("too_many_requests", limits.MINUTE)
    if not is_request and (
        slot.size + size > quotas.friend_bytes or mailbox.size + size > quotas.mailbox_bytes
    ):
        return Refusal("mailbox_full", limits.RETRY_CEILING)
    if not parcel.envelope.startswith(mailbox.header):  # it could never be opened
        return Refusal("stale_card")
    slot.envelopes += 1
    slot.size += size
    if not is_request:
        mailbox.size += size
    return None


def overtakers(waiting: list[Waiting], most: int) -> list[Waiting]:
    """Choose a page of `most` bytes that passes over larger envelopes, in each sender's order."""
    chosen, passed_over, room = list[Waiting](), set[Hashable](), most
    for envelope in waiting:
        if envelope.slot in passed_over or envelope.size > room:
            passed_over.add(envelope.slot)
        elif len(chosen) < limits.PAGE_ENVELOPES:
            chosen.append(envelope)
            room -= envelope.size
    return chosen


def check_succession(held: bytes, offered: bytes) -> None:
    """Refuse another card whose serial is no higher, as an old copy of a home would offer."""
    if offered != held and read_card(offered).serial <= read_card(held).serial:
        raise Refusal("stale_card", card=held)


def was_lost(held: bytes, shown: bytes) -> bool:
    """Say whether a card that a friend shows should replace the one that the relay holds.

    An equal serial counts: only a home that was put back in time gives one serial to two sets of
    keys.
    """
    old, new = read_card(held), read_card(shown)
    return new.serial >= old.serial and new.header != old.header


def continues(put: Put, held: int, size: int) -> bool:
    """Say whether a chunk is the next of a file that has `held` of its `size` bytes.

    Only the last may be tiny, since each can take a row.
    """
    end = put.offset + len(put.chunk)
    is_enough = len(put.chunk) >= limits.SMALLEST_CHUNK_BYTES or end == size
    return put.offset == held < end <= size and is_enough


def check_room_for_file(quotas: Quotas, files: int, used: int, size: int) -> None:
    """Refuse a new file of `size` bytes, if its owner's `files` and `used` bytes leave no room."""
    if files >= quotas.files or used + size > quotas.file_bytes:
        raise Refusal("files_full", limits.RETRY_CEILING)


def check_room_for_listing(live: int, with_withdrawn: int) -> None:
    """Refuse an author with too many listings. Withdrawn ones keep a row, so they count too."""
    if live >= limits.LISTINGS or with_withdrawn >= 50 * limits.LISTINGS:
        raise Refusal("too_many_listings")


def tags_of(wanted: bool | None, skills: list[str]) -> list[str]:
    """Return the words that the filters of a search find a listing by."""
    kinds = [] if wanted is None else ["wanted" if wanted else "offered"]
    return [*kinds, *map(skill_key, skills)]
