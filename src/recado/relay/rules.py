"""What a relay takes and what it refuses, whichever store it has."""

import hashlib
import time
from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import NamedTuple

from recado import limits
from recado.protocol.card import Card, can_be_overtaken, read_card
from recado.protocol.frames import Put
from recado.protocol.listing import skill_key

REQUESTS = b""  # the token hash of the slot that needs no token

SMALLEST_ENVELOPE_BYTES = 2169  # a header, HPKE's key and tag, and the least padding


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
    friend_envelopes: int = limits.FRIEND_ENVELOPES
    requests: int = limits.WAITING_REQUESTS
    file_bytes: int = limits.RELAY_FILE_BYTES
    files: int = limits.RELAY_FILES
    retention: float = limits.RETENTION

    @property
    def reserved_bytes(self) -> int:
        return int(self.mailbox_bytes * limits.RESERVED_SHARE)

    @property
    def common_bytes(self) -> int:
        """The part of a mailbox that goes to whoever comes first."""
        return self.mailbox_bytes - self.reserved_bytes


class PendingDeposit(NamedTuple):
    """An envelope on its way into the mailbox `to`."""

    to: bytes
    token_hash: bytes
    envelope: bytes
    at: float
    source: int | None = None  # of a request, from `source_of`


class Waiting(NamedTuple):
    """An envelope in a mailbox, without its bytes."""

    id: int
    slot: Hashable  # the same for all that came under one token
    size: int


class WaitingRequest(NamedTuple):
    """An envelope that came with no token."""

    id: int | None  # None until it is stored
    source: int | None  # None if the first release stored it
    at: float


@dataclass(slots=True)
class Mailbox:
    """What `admit` needs to know of a mailbox. A store adds the rest only where it is needed."""

    header: bytes  # of envelopes for its current card
    size: int  # of friends' envelopes; requests do not count
    tokens: int = 0  # if `needs_reserves`
    requests: list[WaitingRequest] = field(default_factory=list)  # oldest first, if one comes
    evicted: list[int] = field(default_factory=list)  # ids, for the store to delete


@dataclass(slots=True)
class Slot:
    """What waits under one token."""

    envelopes: int
    size: int


def source_of(to: bytes, client_key: bytes) -> int:
    """Tell apart the networks that a mailbox's requests come from: IPv4 addresses, or /48s.

    It goes on the disk, so it has only 16 bits, which many addresses share.
    """
    return int.from_bytes(hashlib.sha256(to + client_key[:6]).digest()[:2])


def by_mailbox(parcels: list[PendingDeposit]) -> dict[bytes, list[PendingDeposit]]:
    grouped: dict[bytes, list[PendingDeposit]] = {}
    for parcel in parcels:
        grouped.setdefault(parcel.to, []).append(parcel)
    return grouped


def needs_reserves(quotas: Quotas, mailbox: Mailbox, parcels: list[PendingDeposit]) -> bool:
    """Say whether these deposits could overflow a mailbox's common part."""
    return mailbox.size + sum(len(parcel.envelope) for parcel in parcels) > quotas.common_bytes


def admit(
    quotas: Quotas, mailbox: Mailbox | None, slot: Slot | None, parcel: PendingDeposit
) -> Refusal | None:
    """Return a deposit's refusal, or else add it to the counts of `mailbox` and `slot`."""
    if mailbox is None:
        return Refusal("unknown_mailbox")
    if slot is None:
        return Refusal("unknown_token")
    # Requests have a quota of their own, so strangers cannot crowd out friends.
    if parcel.token_hash == REQUESTS:
        return _admit_request(quotas, mailbox, parcel)
    size = len(parcel.envelope)
    if not _has_room(quotas, mailbox, slot, size):
        return Refusal("mailbox_full", limits.RETRY_CEILING)
    if refusal := _check_header(mailbox, parcel):
        return refusal
    slot.envelopes += 1
    slot.size += size
    mailbox.size += size
    return None


def _has_room(quotas: Quotas, mailbox: Mailbox, slot: Slot, size: int) -> bool:
    """Say whether an envelope fits in the common part, or else in its token's reserve.

    A cap for each token is not enough, since one person may hold several, as a room's member does.
    """
    theirs, total = slot.size + size, mailbox.size + size
    if theirs > quotas.friend_bytes or slot.envelopes >= quotas.friend_envelopes:
        return False
    if total <= quotas.common_bytes:
        return True
    # Reserves change with the number of tokens, so they alone do not bound the total.
    return theirs * mailbox.tokens <= quotas.reserved_bytes and total <= quotas.mailbox_bytes


def _admit_request(quotas: Quotas, mailbox: Mailbox, parcel: PendingDeposit) -> Refusal | None:
    is_full = len(mailbox.requests) >= quotas.requests
    loser = _giving_way(mailbox.requests, parcel) if is_full else None
    if is_full and loser is None:
        return Refusal("too_many_requests", limits.MINUTE)
    if refusal := _check_header(mailbox, parcel):
        return refusal
    if loser is not None:
        mailbox.requests = [each for each in mailbox.requests if each.id != loser]
        mailbox.evicted.append(loser)
    mailbox.requests.append(WaitingRequest(None, parcel.source, parcel.at))
    return None


def _giving_way(waiting: list[WaitingRequest], parcel: PendingDeposit) -> int | None:
    """Choose the request whose place a new one takes: the oldest of the source that has most.

    We cannot tell junk from a request, but a flood then displaces only itself. An honest sender
    sees that its envelope has gone, and deposits it again.
    """
    places = Counter([parcel.source, *(each.source for each in waiting)])
    most = max(places.values())
    is_fairer = places[parcel.source] < most
    for request in waiting:
        is_old = parcel.at - request.at > limits.REQUEST_TENURE
        if places[request.source] == most and (is_fairer or is_old):
            return request.id
    return None


def _check_header(mailbox: Mailbox, parcel: PendingDeposit) -> Refusal | None:
    """Refuse an envelope that could never be opened."""
    return None if parcel.envelope.startswith(mailbox.header) else Refusal("stale_card")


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
    if offered != held and _rank(read_card(offered)) <= _rank(read_card(held)):
        raise Refusal("stale_card", card=held)


def was_lost(held: bytes, shown: bytes) -> bool:
    """Say whether a card that a friend shows should replace the one that the relay holds.

    An equal serial counts: only a home that was put back in time gives one serial to two sets of
    keys.
    """
    old, new = read_card(held), read_card(shown)
    return _rank(new) >= max(_rank(old), 0) and new.header != old.header


def _rank(card: Card) -> int:
    """A card's serial, or less than any if nothing could overtake it, as a thief would choose."""
    return card.serial if can_be_overtaken(card.serial, time.time()) else -1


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
