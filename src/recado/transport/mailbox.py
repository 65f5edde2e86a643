"""A friend's mailbox as a sender sees it, at a recado relay or on Nostr."""

import time
from contextlib import suppress
from typing import Protocol

from recado import limits
from recado.errors import RelayError
from recado.protocol import nostr_events
from recado.protocol.card import NostrInbox, read_card
from recado.protocol.frames import digest
from recado.protocol.nostr import Key
from recado.protocol.quote import quote_of
from recado.protocol.wire import Secret
from recado.transport.nostr import depositing, records
from recado.transport.nostr.link import NostrLink
from recado.transport.relay import Relays


class Deposit(Secret):
    """An envelope, and what entitles us to leave it."""

    envelope: bytes
    token: bytes | None  # none with a friend request
    link_secret: bytes | None  # of the invite link that a request answers
    has_messages: bool
    is_resend: bool = False


class Mailbox(Protocol):
    """Each method raises RelayError if no relay of the mailbox does what it asks."""

    async def connect(self) -> None:
        """Return once a deposit could be tried."""

    async def deposit(self, deposit: Deposit) -> None:
        """Return once a relay has said that it has the envelope."""

    async def holds(self, envelope_digest: bytes) -> bool | None:
        """Whether an envelope still waits there, or None if this kind of mailbox cannot say."""

    async def cards(self) -> list[bytes]:
        """Cards that may be newer than ours, if this kind does not bring them in refusals."""


class RelayMailbox:
    def __init__(self, relays: Relays, url: str, signed_card: bytes) -> None:
        self._relays = relays
        self._url = url
        self._card = signed_card
        self._owner = read_card(signed_card).fingerprint

    async def connect(self) -> None:
        await self._relays.link(self._url)

    async def deposit(self, deposit: Deposit) -> None:
        link = await self._relays.link_for_deposit(self._url, len(deposit.envelope))
        try:
            await link.deposit(self._owner, deposit.token, deposit.envelope)
        except RelayError as error:
            if error.code == "stale_card":  # it may be the relay's that is stale
                with suppress(RelayError):
                    await link.remind(self._owner, self._card)
            raise

    async def holds(self, envelope_digest: bytes) -> bool | None:
        return await (await self._relays.link(self._url)).holds(self._owner, envelope_digest)

    async def cards(self) -> list[bytes]:
        return []


class NostrMailbox:
    """`inbox.relays` are those of the card that we may contact."""

    def __init__(self, relays: Relays, inbox: NostrInbox, owner: bytes) -> None:
        self._pool = relays.nostr
        self._inbox = inbox
        self._owner = owner

    async def connect(self) -> None:
        async def nothing(_: NostrLink) -> None: ...

        if not any(map(self._pool.is_up, self._inbox.relays)):
            await self._pool.first(self._inbox.relays, nothing)

    async def deposit(self, deposit: Deposit) -> None:
        keys, inbox = self._drop_keys(deposit), self._inbox.inbox.hex()
        sequence = int(time.time() * 1_000_000)

        async def write(link: NostrLink) -> None:
            for key in keys:
                await depositing.deposit(self._pool, link, key, inbox, deposit.envelope, sequence)

        # The quickest relay may be the one that dropped it, and this process may end soon.
        patience = limits.CONNECT_TIMEOUT if deposit.is_resend else 0
        await self._pool.first(self._inbox.relays, write, len(deposit.envelope), patience)

    async def holds(self, envelope_digest: bytes) -> bool | None:
        return None  # many relays show an event only to its recipient

    async def cards(self) -> list[bytes]:
        inbox = self._inbox
        return await records.look_up(
            self._pool, inbox.relays, quote_of(self._owner), inbox.publisher
        )

    def _drop_keys(self, deposit: Deposit) -> list[Key]:
        if deposit.token:
            return [nostr_events.drop_key(deposit.token)]
        keys = [nostr_events.link_key(digest(deposit.link_secret))] if deposit.link_secret else []
        # If the link turns out to be void, the bare request still reaches its owner.
        return keys if deposit.has_messages else [*keys, nostr_events.request_key(self._owner)]
