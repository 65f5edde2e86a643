"""Fetching a file's ciphertext into the home. It goes on from whatever an earlier try left."""

import asyncio
import os
from collections.abc import AsyncGenerator
from contextlib import aclosing
from pathlib import Path

from filelock import AsyncFileLock

from recado import limits
from recado.contacts import local_relays
from recado.errors import RecadoError, RelayError
from recado.files import encryption, pieces
from recado.messages.text import Attachment
from recado.protocol.direct import FILE_REQUEST
from recado.store import conversations
from recado.store.direct_addresses import DirectAddress
from recado.store.home import Home
from recado.store.peers import Endpoint
from recado.store.profile import Profile
from recado.transport import direct
from recado.transport.relay import Relays
from recado.util import write_behind

_Chunks = AsyncGenerator[bytes, None]


async def fetch(
    home: Home, relays: Relays, sender: Endpoint, file: Attachment, advance: encryption.Advance
) -> Path:
    """Take it from their messages, their listener or their relay. It is not checked."""
    path, failure = encryption.fetched(home.path, sender.id, file.id), _no_source(home, sender)
    async with AsyncFileLock(f"{path}.lock", mode=0o600):
        with encryption.writing(path), open(path, "ab", opener=encryption.private) as sealed:
            for source in (_from_pieces, _from_listener, _from_relay):
                if sealed.tell() < file.sealed:
                    try:
                        async with aclosing(
                            source(home, relays, sender, file, sealed.tell())
                        ) as chunks:
                            async for chunk in chunks:
                                advance(write_behind.write(sealed, chunk))
                    except RelayError as error:
                        failure = error
            if sealed.tell() < file.sealed:
                raise failure
    return path


async def make_durable(path: Path) -> None:
    with encryption.writing(path), path.open("rb") as file:
        await asyncio.to_thread(os.fsync, file.fileno())


async def _from_pieces(
    home: Home, relays: Relays, sender: Endpoint, file: Attachment, offset: int
) -> _Chunks:
    for data in pieces.received(home.db, sender.id, file.id, offset):
        yield data[: max(file.sealed - offset, 0)]
        offset += len(data)
    if sender.nostr and offset < file.sealed and file.size <= limits.PIECES_BYTES:
        message = "Not all of that file has come, and its sender has been asked for it again."
        raise RelayError("unknown_file", message, "Try again once their recado has run.")


async def _from_listener(
    home: Home, relays: Relays, sender: Endpoint, file: Attachment, offset: int
) -> _Chunks:
    address = DirectAddress.of_identity(home.db, sender.fingerprint)
    if address is None:
        return
    known = (address.host, address.port), (address.seen_host, address.seen_port)
    places = [direct.Place(host, port) for host, port in dict.fromkeys(known) if host and port]
    while places and offset < file.sealed:
        try:
            asked = FILE_REQUEST.pack(file.id, offset)
            chunk = await direct.deposit(relays.direct, places[0], address.our_key, None, asked)
        except RelayError as error:
            if error.code == "rate_limited":
                await asyncio.sleep(max(error.retry_after, 1))
                continue
            places.pop(0)
            if not places:
                raise
        else:
            if not chunk:
                raise encryption.damaged()
            offset += len(chunk)
            yield chunk


async def _from_relay(
    home: Home, relays: Relays, sender: Endpoint, file: Attachment, offset: int
) -> _Chunks:
    if sender.relay is None:
        return
    Profile.of(home.db).require_tls(sender.relay)
    local_relays.require_allowed(home.db, sender.relay)
    link = await relays.link(sender.relay)
    async with aclosing(link.download(sender.fingerprint, file.id, offset, file.sealed)) as chunks:
        async for chunk in chunks:
            offset += len(chunk)
            yield chunk
    if offset < file.sealed:
        raise encryption.damaged()


def _no_source(home: Home, sender: Endpoint) -> RecadoError:
    name = conversations.speaker(home.db, sender.id).name
    return RecadoError(
        "no_route",
        f"{name} has no relay, and no direct address that we know.",
        "They have to run `recado listen`, and be paired with you.",
    )
