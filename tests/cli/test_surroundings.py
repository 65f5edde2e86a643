"""Commands in a process whose folder, pipes or SQLite are not the tidy ones."""

import shlex
import sqlite3
import subprocess
from types import SimpleNamespace

import psutil
import pytest
from support.refusals import refused

from recado import Node


def shell(person, line, **how):
    script = f'recado() {{ {shlex.join(person.command)} "$@"; }}; {line}'
    done = subprocess.run(
        ["bash", "-c", script], env=person.env, capture_output=True, text=True, timeout=60, **how
    )
    assert "Traceback" not in done.stderr
    assert "internal_error" not in done.stdout
    assert "recado failed" not in done.stderr
    return done


async def test_mail_that_a_pipe_swallows_is_unread_or_pointed_to(pair):
    async with Node.open(pair[0].home) as ada:
        for number in range(2):
            await ada.send("bea", f"message {number}\n" * 50)
    for nowhere in (">&-", ">/dev/full"):
        done = shell(pair[1], f"recado inbox {nowhere}")
        assert (done.returncode, "could not be written" in done.stderr) == (1, True)
    assert len(pair[1].inbox("--peek")) == 2
    done = shell(pair[1], "recado inbox <&- | head -5")
    assert "message 1" not in done.stdout
    assert "recado history" in done.stderr


async def test_a_tilde_means_home_wherever_a_path_is_taken(pair, tmp_path):
    (tmp_path / "x").write_text("spec")
    job = pair[0].json("job", "offer", "bea", "--title=t", "--scope=s", "--file=~/x")
    assert job["timeline"][0]["files"][0]["name"] == "x"
    async with Node.open("~/ada") as ada, Node.open("~/bea") as bea:
        sent = await ada.send("bea", files="~/x")
        while sent.id not in [mail.id for mail in (await bea.read(wait=20)).messages]:
            pass
        assert await bea.save(sent.id, "~/in") == [tmp_path / "in/x"]
        await ada.backup("~/ada.backup")
    Node.restore("~/ada.backup", "~/again")
    assert (tmp_path / "again/home.db").exists()


async def test_commands_in_a_deleted_folder(pair, tmp_path):
    gone = "mkdir work; cd work; rmdir ../work"
    assert shell(pair[0], f"{gone}; recado doctor", cwd=tmp_path).returncode == 0
    done = shell(pair[0], f"{gone}; recado send bea --file a --json", cwd=tmp_path)
    assert "no_folder" in done.stdout
    anew = f'{gone}; mkdir "$PWD"; echo hi > "$PWD/a"'
    assert shell(pair[0], f"{anew}; recado send bea --file a", cwd=tmp_path).returncode == 0


async def test_an_old_sqlite_is_named_before_anything_is_written(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    with refused("sqlite_unfit", r"3\.34\.1, is too old. recado needs 3\.35"):
        async with Node.open(tmp_path / "home"):
            pass
    assert not (tmp_path / "home").exists()


@pytest.mark.parametrize("kind", ["nfs4", "fuse.sshfs", "ext4"])
async def test_a_network_file_system_is_named(net, tmp_path, monkeypatch, caplog, kind):
    mounts = [("/", "nfs"), (str(tmp_path), kind), (str(tmp_path / "ad"), "cifs")]
    table = [SimpleNamespace(mountpoint=point, fstype=kind) for point, kind in mounts]
    monkeypatch.setattr(psutil, "disk_partitions", lambda all: table)
    await net.open("ada")
    codes = [finding.code for finding in await (await net.open_service("ada")).examine()]
    assert ("network_file_system" in codes) == (kind != "ext4")
    assert ("network file system" in caplog.text) == (kind != "ext4")
