"""Sending a message with files, and saving those of one."""

import asyncio
import os
import shutil
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from recado import limits
from recado.errors import RecadoError, StorageError
from recado.files import downloads, encryption, saving, uploads
from recado.messages import text
from recado.messages.send import Post
from recado.messages.text import Attachment
from recado.protocol import wire
from recado.results import Sent
from recado.store import outbox
from recado.store.home import Home
from recado.store.leases import Lease
from recado.store.peers import ACTIVE, Peer
from recado.transport.relay import Relays
from recado.util.paths import absolute

Paths = Iterable[str | os.PathLike[str]]
Progress = Callable[[str, int, int], object]  # a stage, the bytes done and their total

_UPLOAD_WAIT = 5  # seconds that an upload may stand still before we stop waiting for it
_PATIENCE = 3  # failures in a row, after which an upload is left to the courier


class _Attached(wire.Secret):
    files: tuple[Attachment, ...] = ()


def _unwatched(stage: str, done: int, total: int) -> None:
    """Nobody draws a bar."""


class Files:
    def __init__(self, home: Home, post: Post) -> None:
        self._home = home
        self._db = home.db
        self._post = post
        self.kinds = {text.TEXT}  # of message, whose bodies may have `files`
        self.drafts: Callable[[bytes], tuple[Attachment, ...]] = lambda id: ()  # not yet sent
        kinds = home.kinds
        kinds.on_arrival[uploads.FILE] = partial(uploads.hear, home)
        kinds.in_rooms.add(uploads.FILE)
        kinds.on_removal.append(partial(uploads.forget, home))
        kinds.on_files.append(self._notice)
        kinds.rounds |= {"uploads": partial(uploads.keep, home), "downloads": self._prefetch}

    async def send(
        self,
        to: str,
        words: str,
        reply_to: str | None,
        paths: Sequence[Path],
        progress: Progress = _unwatched,
    ) -> Sent:
        """Returns once the message and its files are on our disk."""
        if not paths:
            return await self._post.send(to, words, reply_to)
        text.check_text(words)
        if not Peer.open_talk(self._db, to).is_room:
            Peer.keyed_friend(self._db, to)
        files = await self.encrypt(paths, progress)
        try:
            letter = self._post.compose(to, words, reply_to, files)
            with self._home.write():
                uploads.begin(self._home, letter.item.id, files, self._post.queue(letter))
        except BaseException:
            self.discard(files)
            raise
        return Sent(letter.item.id.hex(), "queued")

    async def encrypt(
        self, paths: Sequence[Path], progress: Progress = _unwatched
    ) -> tuple[Attachment, ...]:
        if len(paths) > limits.FILES:
            message = f"A message holds {limits.FILES} files, and this one has {len(paths)}."
            raise RecadoError("too_many_files", message, "Send them as one archive.")
        advance = _counter(progress, "Encrypting", sum(map(encryption.size_of, paths)))
        files: list[Attachment] = []
        try:
            for path in paths:
                files.append(
                    await asyncio.to_thread(encryption.encrypt, self._home.path, path, advance)
                )
        except BaseException:
            self.discard(files)
            raise
        return tuple(files)

    def discard(self, files: Sequence[Attachment]) -> None:
        for file in files:
            encryption.sent(self._home.path, file.id).unlink(missing_ok=True)

    async def see_off(self, sent: Sent, progress: Progress = _unwatched) -> Sent:
        """Wait until its files are at the relay, or it is plain that they will not be soon."""
        sql = """SELECT total(done), total(size), coalesce(max(failures >= ? OR retry_at > ?), 0)
                 FROM uploads WHERE message = ?"""

        def is_settled() -> bool:
            soon = self._home.now() + _UPLOAD_WAIT
            done, size, is_stuck = self._db.row(sql, _PATIENCE, soon, bytes.fromhex(sent.id))
            if size:
                progress("Uploading", int(done), int(size))
            return bool(done == size or is_stuck)

        if uploads.relay_of(self._home):
            await self._home.until(is_settled)
        return await self._post.see_off(sent)

    async def save(
        self,
        message_id: str,
        folder: Path,
        progress: Progress = _unwatched,
        which: slice = slice(None),
    ) -> list[Path]:
        sender, files = (
            None,
            () if text.names_sender(message_id) else self.drafts(text.parse_id(message_id)),
        )
        if not files:
            sender, files = self._attached(text.row_of(self._home, message_id))
        if not files[which]:
            raise RecadoError("no_files", "That message has no files.", "Check its id.")
        return await self._save_all(sender, files[which], folder, progress)

    async def _save_all(
        self,
        sender: Peer | None,
        files: Sequence[Attachment],
        folder: Path,
        progress: Progress = _unwatched,
    ) -> list[Path]:
        """With no `sender`, they are our own."""
        total = sum(file.sealed for file in files)
        fetching, opening = (_counter(progress, stage, total) for stage in ("Fetching", "Checking"))
        with tempfile.TemporaryDirectory(dir=encryption.folder(self._home.path)) as workshop:
            drafts = [(Path(workshop, str(n)), file.name) for n, file in enumerate(files)]
            async with Relays() as relays:
                for file, (draft, _) in zip(files, drafts, strict=True):
                    if sender:
                        await self._receive(relays, sender, file, draft, fetching, opening)
                    elif (ours := encryption.sent(self._home.path, file.id)).exists():
                        await asyncio.to_thread(encryption.decrypt, ours, file, draft, opening)
                    else:
                        message = "That file was delivered, and our copy of it is gone."
                        raise RecadoError("unknown_file", message, "Use the file that you sent.")
            return await asyncio.to_thread(saving.place, drafts, folder)

    async def _receive(
        self,
        relays: Relays,
        sender: Peer,
        file: Attachment,
        draft: Path,
        fetching: encryption.Advance,
        opening: encryption.Advance,
    ) -> None:
        try:
            sealed = await self._fetch(relays, sender, file, fetching)
            await asyncio.gather(
                asyncio.to_thread(encryption.decrypt, sealed, file, draft, opening),
                downloads.make_durable(sealed),
            )
        except RecadoError as error:
            if error.code == "file_damaged":
                encryption.fetched(self._home.path, sender.id, file.id).unlink(missing_ok=True)
                self._report(sender, uploads.Report(file.id, has=False, damaged=True))
            raise
        self._report(sender, uploads.Report(file.id, has=True))

    async def _fetch(
        self, relays: Relays, sender: Peer, file: Attachment, advance: encryption.Advance
    ) -> Path:
        """It follows an upload for as long as that makes headway."""
        path, had, deadline = encryption.fetched(self._home.path, sender.id, file.id), -1, 0.0
        advance(path.stat().st_size if path.exists() else 0)
        while True:
            try:
                return await downloads.fetch(self._home, relays, sender, file, advance)
            except RecadoError as error:
                if error.code != "unknown_file":
                    raise
                if had < 0:
                    self._report(sender, uploads.Report(file.id, has=False))
                if had != (had := path.stat().st_size):
                    deadline = time.monotonic() + _UPLOAD_WAIT
                elif time.monotonic() > deadline:
                    raise
            await asyncio.sleep(0.05)

    def _report(self, sender: Peer, report: uploads.Report) -> None:
        with self._home.write():
            if Peer.get(self._db, sender.id).state == ACTIVE:
                outbox.post(self._home, sender.id, uploads.FILE, report)

    def _attached(self, n: int) -> tuple[Peer | None, tuple[Attachment, ...]]:
        text.one(self._home, n)  # refuses a damaged one
        row = self._db.row("SELECT peer, outgoing, kind, body FROM messages WHERE n = ?", n)
        peer, outgoing, kind, body = row
        files = wire.decode(body, _Attached, "bad_message").files if kind in self.kinds else ()
        return None if outgoing else Peer.get(self._db, peer), files

    def _notice(self, peer: int, n: int) -> None:
        if (sender := Peer.get(self._db, peer)).relay is None and not sender.hall:
            self._db.run("INSERT OR IGNORE INTO prefetches VALUES (?, 0)", n)

    async def _prefetch(self, lease: Lease, relays: Relays) -> None:
        self._sweep()
        # One that is further off than any wait was noted before the clock was set back.
        due = f"""SELECT n FROM prefetches
                  WHERE retry_at NOT BETWEEN ?1 AND ?1 + {limits.RETRY_CEILING} LIMIT 1"""
        while n := await self._home.at_leisure(lambda: self._db.value(due, self._home.now())):
            try:
                sender, files = self._attached(n)
                for file in files if sender and sender.state == ACTIVE else ():
                    assert sender
                    with tempfile.TemporaryDirectory(
                        dir=encryption.folder(self._home.path)
                    ) as scrap:
                        await self._receive(relays, sender, file, Path(scrap, "checked"), int, int)
            except RecadoError as error:
                if error.code not in ("unknown_file", "file_damaged", "message_damaged"):
                    later = self._home.now() + limits.RETRY_CEILING
                    self._db.run("UPDATE prefetches SET retry_at = ? WHERE n = ?", later, n)
                    continue
            with lease.write():
                self._db.run("DELETE FROM prefetches WHERE n = ?", n)

    def _sweep(self) -> None:
        """Ciphertexts that have had their time, and drafts that a crash left."""
        now = time.time()
        with suppress(OSError, StorageError):
            for path in (self._home.path / "files").glob("*"):
                if path.is_dir() and now - path.stat().st_mtime > limits.DAY:
                    shutil.rmtree(path)
                elif now - path.stat().st_mtime > limits.RETENTION + limits.DAY:
                    path.unlink()


def as_paths(paths: Paths) -> list[Path]:
    """One path is not a list of its letters."""
    return list(map(absolute, [paths] if isinstance(paths, str | os.PathLike) else paths))


def _counter(progress: Progress, stage: str, total: int) -> encryption.Advance:
    done = 0

    def advance(more: int) -> None:
        nonlocal done
        progress(stage, done := min(done + more, total), total)

    return advance
