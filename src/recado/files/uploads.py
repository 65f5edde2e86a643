"""Our files, from their message until every recipient has them. The courier uploads each once."""

import asyncio
from collections import deque
from contextlib import suppress

from recado import limits
from recado.errors import RelayError
from recado.files import encryption
from recado.messages.text import Attachment
from recado.protocol import wire
from recado.store.channels import back_off
from recado.store.home import Home
from recado.store.leases import Lease
from recado.store.profile import Profile
from recado.store.record import Record
from recado.store.registry import Arrivals, well_formed
from recado.transport.relay import RelayLink, Relays
from recado.transport.relay_errors import unintelligible

FILE = "file"

_LONGEST_WAIT = limits.MINUTE  # a retry that is further off means that the clock was set back
_UNREAD = "NOT EXISTS (SELECT 1 FROM readers WHERE upload = uploads.id)"
_UPLOADING = "Its files are being uploaded."
_UNFETCHED = "Its files stay here until they are fetched, which needs `recado listen`."


class Report(wire.Secret):
    """A recipient has a file for good, or could not get it."""

    file: wire.Bytes16
    has: bool
    damaged: bool = False


class Upload(Record):
    table = "uploads"

    id: bytes
    message: bytes
    size: int
    made_at: float
    done: int = 0  # bytes at the relay
    is_stale: bool = False  # what the relay has is damaged
    retry_at: float = 0.0
    failures: int = 0


def begin(home: Home, message: bytes, files: tuple[Attachment, ...], readers: list[int]) -> None:
    for file in files:
        Upload(file.id, message, file.sealed, home.now()).save(home.db)
        home.db.run_many("INSERT INTO readers VALUES (?, ?)", [(file.id, peer) for peer in readers])
    _restate(home, message, _UPLOADING if relay_of(home) else _UNFETCHED)


def relay_of(home: Home) -> str | None:
    return Profile.of(home.db).identity.card.relay


def are_settled(home: Home) -> bool:
    """None is under way, or due to be."""
    sql = "SELECT 1 FROM uploads WHERE done < size AND failures < 2 AND retry_at < ?"
    return not (home.db.run(sql, home.now() + 1) and relay_of(home))


def hear(home: Home, peer: int, arrivals: Arrivals) -> None:
    db, theirs = home.db, "id = (SELECT upload FROM readers WHERE upload = ? AND peer = ?)"
    for _, _, report in well_formed(db, arrivals, Report):
        if not (upload := Upload.find(db, theirs, report.file, peer)):
            continue
        if report.has:
            db.run("DELETE FROM readers WHERE upload = ? AND peer = ?", upload.id, peer)
        elif upload.done == upload.size:
            upload.done, upload.is_stale = 0, report.damaged
            upload.save(db)
        _restate(home, upload.message, _UPLOADING if relay_of(home) else _UNFETCHED)


def forget(home: Home, peer: int) -> None:
    """What reached a member of a room stays for them, since one often leaves after handing in."""
    reached = """SELECT uploads.id FROM uploads CROSS JOIN messages ON messages.id = message
                 CROSS JOIN peers ON peers.id = peer CROSS JOIN channels ON channels.id = peer"""
    home.db.run(
        f"""DELETE FROM readers WHERE peer = ?1 AND upload NOT IN (
            {reached} WHERE messages.peer = ?1 AND hall IS NOT NULL AND n <= sent)""",
        peer,
    )


def chunk_for(home: Home, friend: int, id: bytes, offset: int) -> bytes | None:
    """For the direct route: only to someone whom it was sent to."""
    sql = """SELECT 1 FROM readers CROSS JOIN speakers ON id = peer
             WHERE upload = ? AND ? IN (peer, friend)"""
    if home.db.run(sql, id, friend):
        with suppress(OSError, ValueError), encryption.sent(home.path, id).open("rb") as file:
            file.seek(offset)
            return file.read(limits.DIRECT_CHUNK_BYTES)
    return None


async def keep(home: Home, lease: Lease, relays: Relays) -> None:
    def due() -> Upload | None:
        now = home.now()
        return Upload.find(
            home.db,
            f"""retry_at NOT BETWEEN ? AND ? AND (done < size OR {_UNREAD} OR made_at < ?)
                ORDER BY {_UNREAD} DESC, size - done LIMIT 1""",
            *(now, now + _LONGEST_WAIT, now - limits.RETENTION),
        )

    with lease.jot():
        home.db.run("UPDATE uploads SET retry_at = 0, failures = 0")
    while upload := await home.at_leisure(due):
        try:
            await _attend(home, lease, relays, upload)
        except RelayError as error:
            with lease.jot():
                wait = max(error.retry_after, back_off(upload.failures + 1))
                retry_at = home.now() + min(wait, _LONGEST_WAIT)
                sql = "UPDATE uploads SET failures = failures + 1, retry_at = ? WHERE id = ?"
                home.db.run(sql, retry_at, upload.id)
                _restate(home, upload.message, f"Its files are not uploaded yet. {error}")


async def _attend(home: Home, lease: Lease, relays: Relays, upload: Upload) -> None:
    db, relay, path = home.db, relay_of(home), encryption.sent(home.path, upload.id)
    is_over = upload.made_at < home.now() - limits.RETENTION or not path.exists()
    if is_over or db.run(f"SELECT 1 FROM uploads WHERE id = ? AND {_UNREAD}", upload.id):
        if relay:
            with suppress(RelayError):  # then it expires there instead
                await (await relays.link(relay)).drop(upload.id)
        with lease.write():
            if is_over and upload.done < upload.size:
                sql = "UPDATE messages SET failure = ? WHERE id = ? AND outgoing"
                db.run(sql, "A file of it never left this machine.", upload.message)
            db.run("DELETE FROM uploads WHERE id = ?", upload.id)
            _restate(home, upload.message, None)
        path.unlink(missing_ok=True)
    elif relay:
        await _upload(home, lease, await relays.link(relay), upload)
    else:
        with lease.jot():
            db.run("UPDATE uploads SET retry_at = ? WHERE id = ?", home.now() + 1, upload.id)


async def _upload(home: Home, lease: Lease, link: RelayLink, upload: Upload) -> None:
    if upload.is_stale:
        await link.drop(upload.id)
    offset = await link.put(upload.id, upload.size, 0, b"")
    under_way: deque[tuple[int, asyncio.Task[int]]] = deque()
    try:
        with encryption.sent(home.path, upload.id).open("rb") as file:
            file.seek(min(max(offset, 0), upload.size))
            while (chunk := file.read(limits.CHUNK_BYTES)) or under_way:
                if chunk:
                    put = link.put(upload.id, upload.size, offset, chunk)
                    under_way.append((offset := offset + len(chunk), asyncio.create_task(put)))
                if len(under_way) == limits.CHUNKS_AT_ONCE or not chunk:
                    if await under_way[0][1] != under_way[0][0]:
                        raise unintelligible(link.url)
                    _advance(home, lease, upload, min(under_way.popleft()[0], upload.size - 1))
    finally:
        for _, task in under_way:
            task.cancel()
        await asyncio.gather(*(task for _, task in under_way), return_exceptions=True)
    _advance(home, lease, upload, upload.size)


def _advance(home: Home, lease: Lease, upload: Upload, done: int) -> None:
    with lease.jot():
        sql = "UPDATE uploads SET done = ?, is_stale = 0, failures = 0 WHERE id = ?"
        home.db.run(sql, done, upload.id)
        _restate(home, upload.message, _UPLOADING)


def _restate(home: Home, message: bytes, reason: str | None) -> None:
    """A message has not left while one of its files is nowhere but here."""
    db = home.db
    if not db.run(
        f"SELECT 1 FROM uploads WHERE message = ? AND done < size AND NOT {_UNREAD}", message
    ):
        db.run("DELETE FROM unfinished WHERE id = ?", message)
    elif reason:
        db.run("INSERT OR REPLACE INTO unfinished VALUES (?, ?)", message, reason)
