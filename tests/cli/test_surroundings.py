"""Commands in a process whose folder, pipes or SQLite are not the tidy ones."""

import shlex
import shutil
import sqlite3
import subprocess
from types import SimpleNamespace

import psutil
import pytest
from support import eventually
from support.nodes import reaches, texts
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


@pytest.fixture
async def bea(pair):
    """She has two long messages to read."""
    async with Node.open(pair[0].home) as ada:
        for number in range(2):
            await ada.send("bea", f"message {number}\n" * 50)
    return pair[1]


def test_mail_that_head_swallows_is_pointed_to(bea):
    done = shell(bea, "recado inbox | head -5")
    assert "message 0" in done.stdout
    assert "message 1" not in done.stdout
    assert "recado history" in done.stderr


def test_the_pointer_comes_first_so_that_head_cannot_swallow_it_too(bea):
    assert "recado history" in shell(bea, "recado inbox 2>&1 | head -1").stdout


@pytest.mark.parametrize("nowhere", [">&-", ">/dev/full"])
def test_mail_that_cannot_be_written_stays_unread(bea, nowhere):
    done = shell(bea, f"recado inbox {nowhere}")
    assert (done.returncode, "could not be written" in done.stderr) == (1, True)
    assert len(bea.inbox()) == 2


def test_mail_is_shown_with_stdin_closed(bea):
    done = shell(bea, "recado inbox <&-")
    assert (done.returncode, "message 1" in done.stdout) == (0, True)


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


@pytest.fixture
def work(tmp_path, monkeypatch):
    """A folder that the program has changed to since it imported recado."""
    (folder := tmp_path / "work").mkdir()
    monkeypatch.chdir(folder)
    return folder


async def test_a_deleted_folder_does_not_give_way_to_the_one_that_a_program_began_in(net, work):
    ada, _ = await net.friends("ada", "bea")
    work.rmdir()
    with refused("no_folder"):
        await ada.send("bea", files="pyproject.toml")


async def test_the_folder_that_a_node_was_opened_in_can_be_deleted_and_made_again(net, work):
    ada, bea = await net.friends("ada", "bea")
    work.rmdir()
    work.mkdir()
    (work / "a.txt").write_text("anew")
    sent = await ada.send("bea", files="a.txt")
    await bea.read(wait=20)
    (saved,) = await bea.save(sent.id, net.folder / "in")
    assert saved.read_text() == "anew"


async def lose_home(node, home, caplog, *, is_replaced):
    """Delete the home of an open node, keeping a backup beside it, and wait until it notices."""
    await node.backup(backup := home.with_name("backup"))
    shutil.rmtree(home)
    if is_replaced:
        Node.restore(backup, home)
    await eventually(lambda: "was deleted or replaced" in caplog.text)


@pytest.mark.parametrize("is_replaced", [False, True], ids=["deleted", "replaced"])
async def test_a_process_that_lost_its_home_leaves_new_mail_to_the_next(net, caplog, is_replaced):
    ada, bea = await net.friends("ada", "bea")
    await lose_home(ada, net.folder / "ada", caplog, is_replaced=is_replaced)
    await reaches(bea, await bea.send("ada", "for the next"), "sent")
    if not is_replaced:
        Node.restore(net.folder / "backup", net.folder / "ada")
    assert await texts(await net.open("ada"), 1) == ["for the next"]
    assert await ada.history() == []


@pytest.mark.parametrize("is_replaced", [False, True], ids=["deleted", "replaced"])
async def test_a_process_that_lost_its_home_takes_no_message_to_send(net, caplog, is_replaced):
    ada, _ = await net.friends("ada", "bea")
    await lose_home(ada, net.folder / "ada", caplog, is_replaced=is_replaced)
    with refused("home_replaced"):
        await ada.send("bea", "it would never leave")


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


@pytest.mark.parametrize(
    ("word", "unneeded"), [("--version", "typer"), ("whoami", "aiohttp"), ("inbox", "mcp")]
)
def test_a_command_loads_only_what_it_needs(pair, word, unneeded):
    done = pair[0].run(word, env=pair[0].env | {"PYTHONPROFILEIMPORTTIME": "1"})
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert (done.returncode, "recado" in loaded, unneeded in loaded) == (0, True, False)
