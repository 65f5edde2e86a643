"""Attaching files to what we send, and saving those of a message."""

import asyncio
import os
import tempfile
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager
from pathlib import Path

from recado import limits
from recado.errors import RecadoError
from recado.files import encryption, pieces, receiving, saving, uploads
from recado.files.receiving import Attached
from recado.messages.text import Attachment
from recado.policy.roles import Role
from recado.store.home import Home
from recado.store.pieces import PIECE
from recado.store.profile import Profile
from recado.store.registry import Kind, Registry
from recado.transport.relay import Relays
from recado.util.paths import AnyPath

Paths = Iterable[AnyPath]
Progress = Callable[[str, int, int], object]  # a stage, the bytes done and their total


def register(registry: Registry) -> None:
    registry.add_kinds(Kind(uploads.FILE, uploads.on_report, in_rooms=True))
    registry.add_kinds(Kind(PIECE, pieces.on_arrival, in_rooms=True))
    registry.on_removal.append(uploads.on_removal)
    registry.on_files.append(receiving.on_files)
    registry.background_tasks |= {"uploads": uploads.run, "downloads": receiving.run_prefetches}


@asynccontextmanager
async def encrypted(
    home: Home, role: Role, typed: Paths, to: str, progress: Progress | None = None
) -> AsyncIterator[tuple[Attachment, ...]]:
    """Encrypt the files that the role may send. If the block fails, they are deleted again."""
    each = [typed] if isinstance(typed, str | os.PathLike) else typed  # a path is not its letters
    paths = [role.attachable(path, to) for path in each]
    if len(paths) > limits.FILES:
        message = f"A message holds {limits.FILES} files, and this one has {len(paths)}."
        raise RecadoError("too_many_files", message, "Send them as one archive.")
    size = sum(map(encryption.size_of, paths))
    pieces.check_size(home.db, size)
    advance = _counter(progress, "Encrypting", size)
    files: list[Attachment] = []
    try:
        for path in paths:
            files.append(await asyncio.to_thread(encryption.encrypt, home.path, path, advance))
        yield tuple(files)
    except BaseException:
        for file in files:
            encryption.sent(home.path, file.id).unlink(missing_ok=True)
        raise


async def wait_for_upload(home: Home, message: bytes, progress: Progress | None = None) -> None:
    """Wait until a message's files are at the relay, or it is plain that they will not be soon."""

    def is_settled() -> bool:
        done, size, is_stuck = uploads.progress(home.db, message)
        if size and progress:
            progress("Uploading", done, size)
        return done == size or is_stuck

    if Profile.of(home.db).relay:
        await home.changes.until(is_settled)


async def save(
    home: Home, attached: Attached, folder: Path, progress: Progress | None = None
) -> list[Path]:
    """Fetch and check the files, and only then put them in the folder, under safe and new names."""
    sender, files = attached
    if not files:
        raise RecadoError("no_files", "That message has no files.", "Check its id.")
    total = sum(file.sealed for file in files)
    fetched, checked = _counter(progress, "Fetching", total), _counter(progress, "Checking", total)
    with tempfile.TemporaryDirectory(dir=encryption.folder(home.path)) as temp_dir:
        drafts = [(Path(temp_dir, str(n)), file.name) for n, file in enumerate(files)]
        async with Relays() as relays:
            for file, (draft, _) in zip(files, drafts, strict=True):
                if sender:
                    await receiving.receive(home, relays, sender, file, draft, fetched, checked)
                elif (ours := encryption.sent(home.path, file.id)).exists():
                    await asyncio.to_thread(encryption.decrypt, ours, file, draft, checked)
                else:
                    message = "That file was delivered, and our copy of it is gone."
                    raise RecadoError("unknown_file", message, "Use the file that you sent.")
        return await asyncio.to_thread(saving.place, drafts, folder)


def _counter(progress: Progress | None, stage: str, total: int) -> encryption.Advance:
    """Turn reports of so many more bytes into reports of one stage's progress."""
    done = 0

    def advance(more: int) -> None:
        nonlocal done
        done = min(done + more, total)
        if progress:
            progress(stage, done, total)

    return advance
