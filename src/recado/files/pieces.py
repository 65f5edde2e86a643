"""Files inside messages, for a sender on Nostr, who has no relay to leave them at."""

from collections.abc import Iterable, Iterator
from contextlib import suppress

from recado import limits
from recado.errors import Malformed, RecadoError
from recado.files import encryption
from recado.protocol import wire
from recado.protocol.card import PIECES, read_card
from recado.store import messages, outbox, pieces
from recado.store.arrivals import Arrivals, well_formed
from recado.store.direct_addresses import DirectAddress
from recado.store.home import Home
from recado.store.peers import Endpoint
from recado.store.pieces import PIECE
from recado.store.profile import Profile
from recado.util.sqlite import Database


class Piece(wire.Secret):
    """Part of a file's ciphertext."""

    file: wire.Bytes16
    offset: wire.Count
    data: bytes


def on_arrival(home: Home, peer: int, arrivals: Arrivals) -> None:
    """They stay where they are until their file is fetched."""
    well_formed(home.db, arrivals, Piece)


def check_size(db: Database, size: int, readers: Iterable[int] | None = None) -> None:
    """Refuse files that could not reach these endpoints or, with None, anyone."""
    if size <= limits.PIECES_BYTES or not Profile.of(db).nostr:
        return
    if readers is None:
        has_route = bool(DirectAddress.paired(db))
    else:
        has_route = all(_is_paired(db, Endpoint.get(db, peer)) for peer in readers)
    if not has_route:
        raise RecadoError(
            "file_too_large",
            f"Over Nostr a message holds {limits.PIECES_BYTES // limits.MIB} MiB of files, and "
            f"these have {size:,} bytes.",
            "Nothing was sent. For more, move to a recado relay with `recado init --relay URL`, or "
            "use the direct route: `recado pair`, then `recado listen`.",
        )


def are_taken_by(db: Database, peer: int) -> bool:
    return PIECES in read_card(Endpoint.get(db, peer).card).caps


def post(home: Home, file: bytes, peer: int) -> None:
    """Queue a file of ours for an endpoint, unless it is on its way there already."""
    db = home.db
    pieces.empty_receipted(db)
    if any(_of_file(db, peer, file, is_outgoing=True)):
        return
    path = encryption.sent(home.path, file)
    with encryption.writing(path):
        sealed = path.read_bytes()
    step = limits.PIECE_BYTES
    parts = (Piece(file, at, sealed[at : at + step]) for at in range(0, len(sealed), step))
    outbox.enqueue(db, peer, [outbox.compose(PIECE, part) for part in parts])


def received(db: Database, peer: int, file: bytes, offset: int) -> Iterator[bytes]:
    """What has come of a file, from an offset up to the first part that is missing."""
    for _, piece in _of_file(db, peer, file, is_outgoing=False):
        if piece.offset <= offset < piece.offset + len(piece.data):
            yield piece.data[offset - piece.offset :]
            offset = piece.offset + len(piece.data)


def forget(db: Database, peer: int, file: bytes) -> None:
    """Free the parts of a file that we now have whole, or that they do not add up to."""
    messages.empty(db, rows_of(db, peer, file, is_outgoing=False))


def rows_of(db: Database, peer: int, file: bytes, *, is_outgoing: bool) -> list[int]:
    return [n for n, _ in _of_file(db, peer, file, is_outgoing=is_outgoing)]


def _of_file(
    db: Database, peer: int, file: bytes, *, is_outgoing: bool
) -> Iterator[tuple[int, Piece]]:
    for message, piece in load(db, pieces.rows(db, peer, is_outgoing=is_outgoing)):
        if piece.file == file:
            yield message.n, piece


def load(db: Database, rows: Iterable[int]) -> Iterator[tuple[messages.StoredMessage, Piece]]:
    for n in rows:
        for message in messages.load_intact(db, [n]):
            with suppress(Malformed):  # the first release stored them unchecked
                yield message, wire.decode(message.body, Piece, "bad_message")


def _is_paired(db: Database, endpoint: Endpoint) -> bool:
    friend = Endpoint.of_friend(db, endpoint.fingerprint)
    address = DirectAddress.find(db, friend.id) if friend else None
    return bool(address and address.key_id)
