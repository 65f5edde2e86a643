"""What making a backup leaves on the disk, holds up, and lets an agent send."""

import asyncio
import os
import sqlite3
import threading
from contextlib import closing

import pyrage
import pytest
from support.nodes import home_of, texts
from support.refusals import refused

from recado.policy.workspace import Workspace
from recado.service import backup
from recado.util import age

EITHER_KIND = pytest.mark.parametrize("passphrase", [None, "open sesame"])
TEXT = b"the launch is on Thursday"


async def test_no_draft_is_on_the_disk_while_a_backup_is_encrypted(net, tmp_path, monkeypatch):
    ada, real_encrypt, seen = await net.open("ada"), age.encrypt, []

    def encrypt(image, passphrase):
        seen.append(set(tmp_path.rglob("*")))
        return real_encrypt(image, passphrase)

    monkeypatch.setattr(age, "encrypt", encrypt)
    before = set(tmp_path.rglob("*"))
    await ada.backup(tmp_path / "ada.age", passphrase="open sesame")
    new = [path for path in seen[0] - before if path.is_file() and path.stat().st_size]
    assert new == []


@EITHER_KIND
async def test_mail_flows_while_a_backup_is_made(net, tmp_path, monkeypatch, passphrase):
    ada, bea = await net.friends("ada", "bea")
    real_strip, started, delivered = backup.strip_for_backup, threading.Event(), threading.Event()

    def strip(*arguments):
        started.set()
        assert delivered.wait(30)
        real_strip(*arguments)

    monkeypatch.setattr(backup, "strip_for_backup", strip)
    saving = asyncio.create_task(ada.backup(tmp_path / "backup", passphrase=passphrase))
    assert await asyncio.to_thread(started.wait, 30)
    await ada.send("bea", "meanwhile")
    assert await texts(bea, 1) == ["meanwhile"]
    delivered.set()
    await saving


def test_encrypting_happens_in_another_process(monkeypatch):
    monkeypatch.setattr(pyrage, "passphrase", None)  # which would stop the event loop's thread
    assert age.is_encrypted(age.encrypt(TEXT, "open sesame"))


async def test_a_failure_to_encrypt_leaves_no_file(net, tmp_path, monkeypatch):
    ada = await net.open("ada")
    monkeypatch.setattr("sys.executable", "false")
    with refused("encryption_failed"):
        await ada.backup(tmp_path / "ada.age", passphrase="open sesame")
    assert not (tmp_path / "ada.age").exists()


@EITHER_KIND
@pytest.mark.parametrize("auto_vacuum", ["NONE", "INCREMENTAL"])
async def test_a_backup_holds_no_deleted_bytes(net, tmp_path, passphrase, auto_vacuum):
    await net.close(await net.open("ada"))
    with closing(sqlite3.connect(tmp_path / "ada/home.db", isolation_level=None)) as db:
        db.executescript(f"PRAGMA secure_delete = OFF; PRAGMA auto_vacuum = {auto_vacuum}; VACUUM")
        db.execute("CREATE TABLE gone AS SELECT ?", [TEXT * 10_000])
        db.execute("DROP TABLE gone")
    assert TEXT in (tmp_path / "ada/home.db").read_bytes()
    await (await net.open("ada")).backup(file := tmp_path / "backup", passphrase=passphrase)
    saved = file.read_bytes()
    assert TEXT not in (age.decrypt(saved, passphrase, "backup") if passphrase else saved)


async def test_the_drafts_of_an_earlier_release_are_swept(net, tmp_path):
    ada = await net.open("ada")
    old, recent = (tmp_path / "ada" / name / "draft.db" for name in ("tmpa1b2c3d4", "tmpe5f6g7h8"))
    for draft in (old, recent):
        draft.parent.mkdir()
        draft.write_bytes(TEXT)
    os.utime(old, (0, 0))
    await ada.backup(tmp_path / "backup")
    assert (old.parent.exists(), recent.exists()) == (False, True)


@pytest.mark.parametrize("kind", ["plain", "encrypted", "armoured"])
async def test_an_agent_can_attach_no_kind_of_backup(net, tmp_path, monkeypatch, kind):
    ada = await net.open("ada")
    (folder := tmp_path / "work/docs").mkdir(parents=True)
    monkeypatch.setenv("RECADO_WORKSPACE", str(folder.parent))
    (notes := folder / "notes.md").write_text("It starts with age-encryption.org/v1\n-> scrypt ")
    file = folder / "innocent.txt"
    await ada.backup(file, passphrase="open sesame" if kind == "encrypted" else None)
    if kind == "armoured":
        armoured = pyrage.passphrase.encrypt(file.read_bytes(), "open sesame", armored=True)
        file.write_bytes(armoured.replace(b"\n", b"\r\n"))
    workspace = Workspace(home_of(ada))
    assert workspace.attachable("docs/notes.md", "bea") == notes
    with refused("path_refused", "innocent.txt"):
        workspace.attachable("docs/innocent.txt", "bea")
    with refused("path_refused", "innocent.txt"):
        workspace.check_contents(folder, [notes, file], "bea")
