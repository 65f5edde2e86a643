"""Saving archives and paths that recado itself would never send."""

import errno
import gzip
import os
import stat
import tarfile

import pytest
from support.refusals import refused

from recado import limits
from recado.files import saving, unpacking
from recado.messages.text import Attachment


def entry(name, type=tarfile.REGTYPE, data=b"", format=tarfile.GNU_FORMAT, **fields):
    info = tarfile.TarInfo(name)
    info.type, info.size = type, len(data)
    for field, value in fields.items():
        setattr(info, field, value)
    return info.tobuf(format) + data + bytes(-len(data) % 512)


def folder(name):
    return entry(name, tarfile.DIRTYPE)


def archive(*entries):
    return b"".join([folder("top"), *entries, bytes(1024)])


def archive_of(paths):
    parents = {path[:at] for path in paths for at, letter in enumerate(path) if letter == "/"}
    folders = (folder(f"top/{parent}") for parent in sorted(parents))
    return archive(*folders, *(entry(f"top/{path}", data=path.encode()) for path in paths))


def files_in(root):
    return {path.relative_to(root).as_posix() for path in root.rglob("*") if path.is_file()}


def as_folder(content, name="top.tar"):
    return content, {"name": name, "is_folder": True}


def as_file(name, **fields):
    return b"plain", {"name": name, **fields}


@pytest.fixture
def target(tmp_path):
    return tmp_path / "deep/down/saved"


@pytest.fixture
def save(tmp_path_factory, target):
    def save(*attached):
        drafts, home = [], tmp_path_factory.mktemp("drafts")
        for number, (content, fields) in enumerate(attached):
            (draft := home / str(number)).write_bytes(content)
            unused = {"id": bytes(16), "key": bytes(32), "sha256": bytes(32), "sealed": 1}
            drafts.append((draft, Attachment(size=len(content), **unused, **fields)))
        return saving.place(drafts, target)

    return save


PAX = {"format": tarfile.PAX_FORMAT}
HOSTILE = {
    "absolute": (archive(entry("/top/x")), "not a plain path"),
    "parent": (archive(entry("top/../../x")), "not a plain path"),
    "long parent": (archive(entry("top/" + "../" * 50 + "x")), "not a plain path"),
    "parent as top": (folder("..") + entry("../x") + bytes(1024), "not a plain path"),
    "second top": (archive(entry("other/x")), "outside it"),
    "symlink": (archive(entry("top/x", tarfile.SYMTYPE, linkname="..")), "not a plain file"),
    "hard link": (archive(entry("top/x", tarfile.LNKTYPE, linkname="y")), "not a plain file"),
    "device": (archive(entry("top/x", tarfile.CHRTYPE)), "not a plain file"),
    "pipe": (archive(entry("top/x", tarfile.FIFOTYPE)), "not a plain file"),
    "sparse": (archive(entry("top/x", tarfile.GNUTYPE_SPARSE)), "not a plain file"),
    "pax sparse": (
        archive(entry("top/x", pax_headers={"GNU.sparse.size": "9" * 12}, **PAX)),
        "not a plain file",
    ),
    "huge pax": (archive(entry("x", tarfile.XGLTYPE, size=2**40)), "not a plain file"),
    "huge name": (archive(entry("x", tarfile.GNUTYPE_LONGNAME, size=2**40)), "over 1,024 bytes"),
    "chain of names": (archive(entry("x", tarfile.GNUTYPE_LONGNAME, b"x") * 9), "not a plain file"),
    "huge size": (archive(entry("top/x", size=2**40)), "size that it claims"),
    "negative size": (archive(entry("top/x", size=-512)), "size that it claims"),
    "compressed": (gzip.compress(archive(entry("top/x", data=bytes(2**20)))), "uncompressed"),
    "cut short": (archive(entry("top/x"))[:-1024], "not a whole"),
    "nothing": (b"", "not a whole"),
    "no top": (entry("x") + bytes(1024), "start with a folder"),
    "twice": (archive(entry("top/x"), entry("top/x")), "one name"),
    "case": (archive(folder("top/a"), folder("top/A")), "one name"),
    "unicode": (archive(entry("top/\xe9"), entry("top/e\u0301")), "one name"),
    "below a file": (archive(entry("top/x"), entry("top/x/y")), "not in one of its folders"),
    "deep": (archive_of(["a/" * 33 + "x"]), "over 32 folders deep"),
}


@pytest.mark.parametrize("kind", HOSTILE)
def test_a_hostile_archive_is_refused_before_anything_is_written(save, tmp_path, kind):
    content, why = HOSTILE[kind]
    with refused("bad_folder", why):
        save(as_file("first.txt"), as_folder(archive(entry("top/x"))), as_folder(content))
    assert not list(tmp_path.iterdir())


def test_an_archive_of_too_many_files_is_refused_before_anything_is_written(save, tmp_path):
    with refused("bad_folder", "over 20,000 files"):
        save(as_folder(archive_of([str(n) for n in range(limits.FOLDER_FILES + 1)])))
    assert not list(tmp_path.iterdir())


def test_the_deepest_folder_that_is_allowed_is_saved(save):
    path = "a/" * limits.FOLDER_DEPTH + "x"
    assert files_in(*save(as_folder(archive_of([path])))) == {path}


def test_only_the_executable_bit_is_taken_from_a_mode(save):
    modes = entry("top/run", mode=0o6777), entry("top/shut", mode=0)
    (saved,) = save(as_folder(archive(*modes, entry("top/d", tarfile.DIRTYPE, mode=0o3000))))
    run, shut, inner = (
        stat.S_IMODE((saved / name).stat().st_mode) for name in ("run", "shut", "d")
    )
    assert (run, shut, inner & 0o7700) == (0o700, 0o600, 0o700)


@pytest.mark.parametrize(
    "ours",
    [
        *("_CLAUDE.md", "_claude.local.MD", "_AGENTS.override.md", "_AGENT\u017f.md", "_GEMINI.md"),
        *("_.claude/settings.json", "_.Codex/config.toml", "_.gemini/settings.json", "_.mcp.json"),
        *("_.cursorrules", "_.cursor/rules/a.mdc", "_.vscode/tasks.json", "_.GIT/config"),
        *("_.envrc", "_.env", "_.windsurfrules", "_.next-years-host/rules", "_opencode.json"),
        *(".github/_copilot-instructions.md", ".GitHub/_instructions/a.md", ".github/_hooks/a"),
        *("_HEAD", "_-rf", "_nul.txt"),
        *(".gitignore", ".env.example", ".editorconfig", ".github/workflows/ci.yml", "head/a.md"),
    ],
)
def test_nothing_is_planted_that_a_host_reads(save, ours):
    theirs = ours.replace("_", "")
    (saved,) = save(as_folder(archive_of([theirs, f"a/b/{theirs}"])))
    assert files_in(saved) == {ours, f"a/b/{ours}"}


@pytest.mark.parametrize(
    "theirs", ["CLAUDE.md. ", " CLAUDE.md", "CLAUDE.md" + " " * 300 + "x", "CLAUDE.md" + "." * 300]
)
def test_cleaning_a_name_does_not_make_it_special(save, theirs):
    assert files_in(*save(as_folder(archive_of([theirs])))) == {"_CLAUDE.md"}


def test_names_that_become_one_are_numbered(save):
    (saved,) = save(as_folder(archive_of(["a:b.txt", "a\\b.txt", "a_b.txt", "c?/x", "c*/x"])))
    assert files_in(saved) == {"a_b.txt", "a_b (2).txt", "a_b (3).txt", "c_/x", "c_ (2)/x"}
    assert (saved / "a_b (3).txt").read_text() == "a_b.txt"


def test_a_senders_paths_stay_below_the_target_and_out_of_its_settings(save, target, tmp_path):
    save(
        as_folder(archive(entry("top/x")), "../.claude.tar"),
        as_folder(archive(entry("top/x")), "...tar"),
        as_file("a", within="../../up"),
        as_file("b", within="/root/.claude"),
        as_file("ci.yml", within=".github/workflows"),
        as_file("../CLAUDE.md", within="up"),
        as_file(".gitignore"),
    )
    expected = "_.claude/x file/x up/a root/_.claude/b _.github/workflows/ci.yml up/_CLAUDE.md"
    assert files_in(target) == {*expected.split(), "_.gitignore"}
    assert len(files_in(tmp_path)) == len(files_in(target))


def test_a_full_disk_leaves_nothing_of_a_message(save, target, monkeypatch):
    def unpack_then_fail(draft, members, folder, real=unpacking.unpack):
        real(draft, members, folder)
        if len(members) > 1:
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(unpacking, "unpack", unpack_then_fail)
    folders = as_folder(archive_of(["x"])), as_folder(archive_of(["x", "y"]))
    with refused("cannot_write"):
        save(as_file("a"), as_file("b", within="v1"), *folders)
    assert not list(target.iterdir())


def test_a_file_stays_executable_on_another_file_system(save, monkeypatch):
    def link(*_):
        raise OSError(errno.EXDEV, "Invalid cross-device link")

    monkeypatch.setattr(os, "link", link)
    (saved,) = save(as_file("run.sh", is_executable=True))
    assert (saved.read_bytes(), os.access(saved, os.X_OK)) == (b"plain", True)
