"""Encrypting files into a home's folder of ciphertexts, and decrypting them. All of it blocks."""

import os
import secrets
import stat
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO

from cryptography.cobblestone import Cobblestone256Decryptor, Cobblestone256Encryptor
from cryptography.exceptions import InvalidTag
from msgspec.structs import replace

from recado import limits
from recado.errors import RecadoError, quoted
from recado.files.hashing import Hasher
from recado.messages.text import Attachment
from recado.util import write_behind
from recado.util.paths import sync_folder
from recado.util.sqlite import unwritable

Advance = Callable[[int], object]  # is told of so many more bytes

_CONTEXT = b"recado/1 file\0"
_FOLLOW_PAUSE = 0.02  # seconds


def folder(home: Path) -> Path:
    """The folder of ciphertexts, made if need be."""
    with writing(home / "files") as path:
        path.mkdir(0o700, exist_ok=True)
    return path


def sent(home: Path, id: bytes) -> Path:
    return folder(home) / f"sent-{id.hex()}"


def move_sent(draft_home: Path, home: Path, files: Iterable[Attachment]) -> None:
    """Move ciphertexts that were made in a scratch folder to their place, for good."""
    with writing(target := folder(home)):
        for file in files:
            sent(draft_home, file.id).rename(sent(home, file.id))
        sync_folder(target)


def plaintext(source: Path, file: Attachment) -> Iterator[bytes]:
    """The content of a ciphertext that we have just made."""
    cipher = Cobblestone256Decryptor(file.key, _CONTEXT + file.id)
    with source.open("rb") as sealed:
        yield from map(cipher.update, _following(sealed, lambda: False))
    yield cipher.finalize()


def fetched(home: Path, peer: int, id: bytes) -> Path:
    """Where a download is kept: by sender too, so that nobody can stand in for a file."""
    return folder(home) / f"from-{peer}-{id.hex()}"


def remove_fetched(home: Path, peer: int, id: bytes) -> None:
    path = fetched(home, peer, id)
    for each in (path, path.with_name(f"{path.name}.lock")):
        each.unlink(missing_ok=True)


def fetched_bytes(home: Path, peer: int) -> int:
    """The size of all the downloads that are kept from one sender."""
    total = 0
    for path in folder(home).glob(f"from-{peer}-*"):
        with suppress(FileNotFoundError):
            total += path.stat().st_size
    return total


def private(path: str, flags: int, mode: int = 0o600) -> int:
    return os.open(path, flags, mode)


def size_of(source: Path) -> int:
    """The size of a file. It refuses at once what could not be sent."""
    try:
        found = source.stat()
    except (OSError, ValueError) as error:
        raise unreadable(source, getattr(error, "strerror", "that is not a path")) from None
    if not stat.S_ISREG(found.st_mode):
        raise unreadable(source, "it is not a plain file or a folder")
    if found.st_size > limits.FILE_BYTES:
        raise too_large(source.name)
    return found.st_size


def encrypt(home: Path, source: Path, advance: Advance) -> Attachment:
    """Encrypt a file into the home, under a key of its own."""
    try:
        plain = source.open("rb")
    except OSError as error:
        raise unreadable(source, error.strerror) from None
    with plain:
        is_executable = bool(os.fstat(plain.fileno()).st_mode & stat.S_IXUSR)
        chunks = iter(partial(plain.read, limits.CHUNK_BYTES), b"")
        file = encrypt_chunks(home, source.name, chunks, advance)
    return replace(file, is_executable=is_executable)


def encrypt_chunks(home: Path, name: str, chunks: Iterable[bytes], advance: Advance) -> Attachment:
    """Encrypt content into the home, as a file of that name."""
    id, key, size = secrets.token_bytes(16), secrets.token_bytes(32), 0
    cipher = Cobblestone256Encryptor(key, _CONTEXT + id)
    with new_file(sent(home, id)) as sealed, Hasher() as digest:
        for chunk in chunks:
            if (size := size + len(chunk)) > limits.FILE_BYTES:
                raise too_large(name)
            digest.update(chunk)
            write_behind.write(sealed, cipher.update(chunk))
            advance(len(chunk))
        sealed.write(cipher.finalize())
        return Attachment(id, key, as_text(name)[-255:], size, digest.digest(), sealed.tell())


def as_text(name: str) -> str:
    """A file's name as a message can carry it, though it is not UTF-8."""
    return os.fsencode(name).decode(errors="replace")


def decrypt(
    source: Path,
    file: Attachment,
    target: Path,
    advance: Advance,
    is_growing: Callable[[], bool] = lambda: False,
) -> None:
    """Decrypt a file, and check its hash too, since every member of a room knows the key.

    For as long as the source `is_growing`, this waits at its end for more.
    """
    cipher = Cobblestone256Decryptor(file.key, _CONTEXT + file.id)
    with new_file(target) as plain, source.open("rb") as sealed, Hasher() as digest:
        try:
            for chunk in _following(sealed, is_growing):
                digest.update(opened := cipher.update(chunk))
                write_behind.write(plain, opened)
                advance(len(chunk))
            digest.update(opened := cipher.finalize())
            plain.write(opened)
        except (InvalidTag, ValueError):
            raise damaged() from None
        if (plain.tell(), digest.digest()) != (file.size, file.sha256):
            raise damaged()


def _following(file: BinaryIO, is_growing: Callable[[], bool]) -> Iterator[bytes]:
    while True:
        may_grow = is_growing()
        if chunk := file.read(limits.CHUNK_BYTES):
            yield chunk
        elif may_grow:
            time.sleep(_FOLLOW_PAUSE)
        else:
            return


def damaged() -> RecadoError:
    return RecadoError(
        "file_damaged",
        "A file was cut short or altered on its way, so nothing was saved.",
        "Its sender has been asked to upload it again. Try again later.",
    )


@contextmanager
def new_file(path: Path, mode: int = 0o600) -> Iterator[BinaryIO]:
    """Create a private file, which ends whole and on the disk, or not at all."""
    with writing(path), open(path, "xb", opener=partial(private, mode=mode)) as file:
        try:
            yield file
            file.flush()
            os.fsync(file.fileno())
        except BaseException:
            path.unlink()
            raise


@contextmanager
def writing(path: Path) -> Iterator[Path]:
    """Report the system's errors in the block as failures to write that path."""
    try:
        yield path
    except OSError as error:
        raise unwritable(path, error) from None


def unreadable(source: Path, why: str | None) -> RecadoError:
    message = f"{quoted(str(source), 200)} cannot be sent: {why}."
    return RecadoError("bad_file", message, "Nothing was sent. Check the path.")


def too_large(name: str) -> RecadoError:
    message = f"{quoted(name)} is over the limit of 1 GiB for a file or a folder."
    return RecadoError("file_too_large", message, "Nothing was sent. Compress it, or split it.")
