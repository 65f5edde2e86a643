"""Scanning files, folders and archives, and saying what could not be scanned."""

import bz2
import gzip
import io
import itertools
import lzma
import random
import tarfile
import tracemalloc
import zipfile

import pytest
from support.made_up_secrets import ANTHROPIC, noise

from recado.files import archive
from recado.scanning import bounds
from recado.scanning.scan import Hit, Scan, scan_file

KIND = "an Anthropic API key"
NOTES = f"# Notes\r\nkey: {ANTHROPIC}\r\n".encode()
MIB = 2**20


def scan(name, data, size=1000):
    return scan_file(name, (data[start : start + size] for start in range(0, len(data), size)))


def tarred(files, form=tarfile.PAX_FORMAT):
    with tarfile.open(fileobj=(out := io.BytesIO()), mode="w", format=form) as tar:
        for name, data in files.items():
            info = tarfile.TarInfo(name)
            info.size = len(data)
            tar.addfile(info, io.BytesIO(data))
    return out.getvalue()


def zipped(files, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(out := io.BytesIO(), "w", method) as zip_file:
        for name, data in files.items():
            zip_file.writestr(name, data)
    return out.getvalue()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16-le", "utf-16-be", "cp1252"])
@pytest.mark.parametrize("size", [1, 1000])
def test_a_text_file_as_people_save_it(encoding, size):
    text = "\ufeff" * encoding.startswith("utf-16") + "Olá\r\n" + NOTES.decode()
    found = scan("notes.txt", text.encode(encoding), size)
    assert found == Scan((Hit(KIND, "notes.txt", 3),))
    assert found.hits[0].describe() == f"{KIND} on line 3 of notes.txt"


@pytest.mark.parametrize("compress", [bytes, gzip.compress, bz2.compress, lzma.compress])
@pytest.mark.parametrize("pack", [tarred, zipped])
def test_archives_are_known_by_their_content(pack, compress):
    data = compress(pack({"a/empty": b"", "a/clean": b"hello", "a/notes": NOTES}))
    assert scan("x", data) == Scan((Hit(KIND, "x/a/notes", 2),))


def test_a_folder_as_it_travels_with_archives_in_it():
    inner = gzip.compress(tarred({"in.zip": zipped({"notes": NOTES})}))
    data = archive.header("top", archive.Member((), is_folder=True))
    for name, content in {"data.bin": bytes(9), "n" * 100: NOTES, "a.tgz": inner}.items():
        data += archive.header("top", archive.Member((name,), False, len(content)))
        data += content + bytes(archive.padding(len(content)))
    assert scan("top.tar", data + archive.END) == Scan(
        (Hit(KIND, "top.tar/top/a.tgz/in.zip/notes", 2), Hit(KIND, f"top.tar/top/{'n' * 100}", 2)),
        ("top.tar/top/data.bin is not text",),
    )


def test_a_file_that_is_not_text_is_searched_and_reported():
    assert scan("a.db", bytes(9) + NOTES) == Scan((Hit(KIND, "a.db", 2),), ("a.db is not text",))
    assert scan("a.db", bytes(16 * 2**20) + NOTES) == Scan((), ("a.db is not text",))


async def test_a_backup_is_found_inside_an_archive(net, tmp_path):
    ada, _ = await net.friends("ada", "bea")
    await ada.backup(tmp_path / "backup")
    hits = scan("a.zip", zipped({"b": (tmp_path / "backup").read_bytes()})).hits
    assert Hit("a recado home or backup", "a.zip/b", 1) in hits  # its random bytes may match more


@pytest.mark.parametrize("pack", [tarred, zipped])
def test_names_are_tamed_and_a_secret_in_one_is_not_echoed(pack):
    files = {f"{ANTHROPIC}/a": NOTES, "b" * 500 + "\x1b[2J\r\u202e": bytes(1)}
    found = scan("x", pack(files))
    assert [hit.describe() for hit in found.hits] == [
        f"{KIND} in the name of x/(name hidden)",
        f"{KIND} on line 2 of x/(name hidden)",
    ]
    assert found.skipped == (f"…{'b' * 113}?[2J?? is not text",)
    assert scan(ANTHROPIC, b"hello").hits == (Hit(KIND, "(name hidden)", 0),)


def test_what_was_skipped_is_bounded():
    found = scan("x", tarred({str(number): bytes(1) for number in range(50)}))
    assert found.skipped[4:] == ("x/4 is not text", "45 more could not be scanned")


def test_what_cannot_be_opened_is_reported_and_the_scan_goes_on(monkeypatch):
    monkeypatch.setattr(bounds, "SCAN_ZIP_BYTES", 1000)
    locked = bytearray(zipped({"a": NOTES}))
    locked[locked.index(b"PK\x01\x02") + 8] |= 1
    files = {
        "cut.gz": gzip.compress(noise(5000).encode())[:-100],
        "locked.zip": bytes(locked),
        "rare.zip": zipped({"a": NOTES}, zipfile.ZIP_BZIP2),
        "big.zip": zipped({"a": noise(5000)}),
        "notes": NOTES,
    }
    assert scan("x", tarred(files)) == Scan(
        (Hit(KIND, "x/notes", 2),),
        (
            "x/cut.gz is damaged or cut short",
            "x/locked.zip/a is encrypted",
            "x/rare.zip/a is compressed by a rare method",
            "x/big.zip is a zip file of over 0 MiB",
        ),
    )


@pytest.mark.parametrize("compress", [bytes, gzip.compress])
def test_a_secret_before_the_damage_is_found(compress):
    data = compress(tarred({"log": NOTES + noise(50_000).encode()}))
    found = scan("x", data[:30_000])
    assert found.hits == (Hit(KIND, "x/log", 2),)
    assert found.skipped[0] == "x/log is damaged or cut short"


def test_damage_anywhere_raises_nothing():
    chance = random.Random(1)
    inner = {"a.zip": zipped({"a": NOTES}), "b.xz": lzma.compress(NOTES), "c": bz2.compress(NOTES)}
    for whole in [tarred(inner)[:4096], *inner.values(), b"\xff\xfe" + NOTES]:
        for _ in range(300):
            data = bytearray(whole)
            data[chance.randrange(len(data))] = chance.randrange(256)
            assert ANTHROPIC not in repr(scan("x", bytes(data)))


def test_a_bomb_is_left_in_little_memory_and_the_scan_goes_on():
    bomb = gzip.compress(b" " * 16 * MIB) * 640  # 10 GiB
    data = tarred({"bomb.gz": bomb, "notes": NOTES})
    scan("warm", b"")
    tracemalloc.start()
    found = scan("x", data, MIB)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found == Scan(
        (Hit(KIND, "x/notes", 2),), ("x/bomb.gz is past the 128 MiB that are unpacked",)
    )
    assert peak < 16 * MIB


def test_the_bound_on_depth():
    data = NOTES
    for _ in range(bounds.SCAN_DEPTH):
        data = gzip.compress(data)
    assert scan("x", data).hits
    assert scan("x", gzip.compress(data)) == Scan((), ("x is packed over 5 layers deep",))


def test_the_bound_on_members(monkeypatch):
    monkeypatch.setattr(bounds, "SCAN_MEMBERS", 3)
    files = dict.fromkeys("abcd", b"")
    assert scan("x", tarred(files)).skipped == ("the scan stopped after 3 files",)
    assert scan("x", zipped(files)).skipped == ("x holds over 3 files",)


def test_the_bound_on_time_ends_an_endless_file(monkeypatch):
    monkeypatch.setattr(bounds, "SCAN_SECONDS", 0.1)
    found = scan_file("x", itertools.repeat(b"hello\n" * 1000))
    assert found == Scan((), ("the scan stopped after 0.1 seconds",))


@pytest.mark.parametrize("pack", [bytes, gzip.compress, lambda data: tarred({"a": data})])
def test_an_error_of_the_source_is_passed_on(pack):
    def failing():
        yield pack(noise(50_000).encode())[:20_000]
        raise OSError("the disk failed")

    with pytest.raises(OSError, match="the disk failed"):
        scan_file("x", failing())
