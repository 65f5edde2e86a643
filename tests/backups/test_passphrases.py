"""Backups under a passphrase, from Python, from a script, at a terminal and with `age`."""

import os
import pty
import select
import stat
import subprocess
import termios
import time

import pytest
from support.programs import need
from support.refusals import refused

from recado import Node
from recado.service import passphrases

PASSPHRASE = "pão de queijo 42"
TEXT = "the launch is on Thursday"


def typing(command, answers, env=None):
    """Run a command on a terminal, and answer each hidden prompt. Give its status and screen."""
    keyboard, terminal = pty.openpty()
    answers, screen, unanswered = list(answers), b"", b""
    deadline = time.monotonic() + 60
    with subprocess.Popen(command, env=env, preexec_fn=lambda: os.login_tty(terminal)) as process:
        while (ready := select.select([keyboard], [], [], 0.05)[0]) or process.poll() is None:
            if time.monotonic() > deadline:
                process.kill()
            if ready:
                screen += (shown := os.read(keyboard, 4096))
                unanswered += shown
            is_hidden = not termios.tcgetattr(terminal)[3] & termios.ECHO
            if answers and is_hidden and unanswered.endswith(b": "):
                os.write(keyboard, f"{answers.pop(0)}\n".encode())
                unanswered = b""
    os.close(keyboard), os.close(terminal)
    assert not answers, screen
    return process.returncode, screen.decode()


def at_terminal(who, *words, answers):
    return typing([*who.command, *words], answers, who.env)


@pytest.fixture
async def ada(net):
    ada, _ = await net.friends("ada", "bea")
    await ada.send("bea", TEXT)
    return ada


async def test_an_encrypted_backup_shows_nothing_and_restores_all(ada, net, tmp_path):
    await ada.backup(file := tmp_path / "ada.age", passphrase=PASSPHRASE)
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    assert not any(word in file.read_bytes() for word in (TEXT.encode(), b"SQLite"))
    me = await ada.whoami()
    await net.close(ada)
    Node.restore(file, tmp_path / "again", passphrase=PASSPHRASE)
    again = await net.open("again")
    assert (await again.whoami()).fingerprint == me.fingerprint
    assert [mail.text for mail in await again.history("bea")] == [TEXT]


async def test_a_wrong_passphrase_or_a_cut_file_leaves_nothing_behind(ada, tmp_path):
    await ada.backup(file := tmp_path / "ada.age", passphrase=PASSPHRASE)
    await ada.backup(plain := tmp_path / "ada.backup")
    home = tmp_path / "again"
    with refused("passphrase_required"):
        Node.restore(file, home)
    with refused("wrong_passphrase", "ada.age"):
        Node.restore(file, home, passphrase="another")
    for size in (file.stat().st_size - 1, 60):
        os.truncate(file, size)
        with refused("file_damaged", "cut short"):
            Node.restore(file, home, passphrase=PASSPHRASE)
    for size in (plain.stat().st_size // 2, 0):
        os.truncate(plain, size)
        with refused("database_damaged", "ada.backup"):
            Node.restore(plain, home)
    assert not home.exists()


@pytest.mark.parametrize("passphrase", ["", "two\nlines", b"bytes", "\udc80", "a" * 2000])
async def test_a_passphrase_that_cannot_be_typed_is_refused(net, tmp_path, passphrase):
    with refused("bad_passphrase"):
        await (await net.open("ada")).backup(tmp_path / "ada.age", passphrase=passphrase)
    assert not (tmp_path / "ada.age").exists()


@pytest.mark.parametrize("form", ["{}", "{}\n", "{}\r\n", "{}\r", "\ufeff{}\r\n", "\n{}\n\n"])
def test_a_passphrase_file_as_people_save_it(tmp_path, form):
    (file := tmp_path / "passphrase").write_bytes(form.format(PASSPHRASE).encode())
    assert passphrases.read(file) == PASSPHRASE


@pytest.mark.parametrize(
    ("content", "why"),
    [
        (b"\n", "empty"),
        (b"one\ntwo\n", "several lines"),
        (b"word \n", "space"),
        ("two\xa0words".encode(), "special space"),
        ("pa\u0303o".encode(), "accent"),
        (PASSPHRASE.encode("utf-16"), "not UTF-8"),
        (PASSPHRASE.encode("cp1252"), "not UTF-8"),
        (None, "cannot be read"),
    ],
)
def test_an_unclear_passphrase_file_is_refused(tmp_path, content, why):
    if content:
        (tmp_path / "passphrase").write_bytes(content)
    with refused("bad_passphrase", why):
        passphrases.read(tmp_path / "passphrase")


def test_a_script_gives_a_file_or_is_warned(person, tmp_path):
    ada, again = person("ada"), person("again")
    me = ada.json("init")
    done = ada.run("backup", tmp_path / "plain", "--json")
    assert (done.returncode, "unencrypted" in done.stderr) == (0, True)
    assert (tmp_path / "plain").read_bytes().startswith(b"SQLite")
    (secret := tmp_path / "passphrase").write_text(f"{PASSPHRASE}\n", "utf-8")
    flag = "--passphrase-file", secret
    assert ada.json("backup", file := tmp_path / "ada.age", *flag) == {"path": str(file)}
    assert again.error("restore", file)["code"] == "passphrase_required"
    assert again.json("restore", file, *flag) == me


def test_a_terminal_is_asked_twice_and_shows_no_passphrase(person, tmp_path):
    ada, again = person("ada"), person("again")
    me, file = ada.json("init"), tmp_path / "ada.age"
    status, screen = at_terminal(ada, "backup", file, answers=[PASSPHRASE, "a slip"])
    assert (status, "differ" in screen, file.exists()) == (1, True, False)
    status, screen = at_terminal(ada, "backup", file, answers=[PASSPHRASE] * 2)
    assert (status, PASSPHRASE in screen, "unencrypted" in screen) == (0, False, False)
    status, screen = at_terminal(again, "restore", file, answers=[PASSPHRASE])
    assert (status, PASSPHRASE in screen, me["quote"] in screen) == (0, False, True)


def test_an_empty_answer_gives_a_plain_file_with_a_warning(person, tmp_path):
    (ada := person("ada")).json("init")
    status, screen = at_terminal(ada, "backup", tmp_path / "plain", answers=[""])
    assert (status, "unencrypted" in screen) == (0, True)
    assert at_terminal(person("again"), "restore", tmp_path / "plain", answers=[])[0] == 0


async def test_the_age_program_opens_a_backup(ada, tmp_path):
    await ada.backup(file := tmp_path / "ada.age", passphrase=PASSPHRASE)
    assert typing([need("age"), "-d", "-o", tmp_path / "plain", file], [PASSPHRASE])[0] == 0
    Node.restore(tmp_path / "plain", tmp_path / "again")
    assert TEXT.encode() in (tmp_path / "again/home.db").read_bytes()


@pytest.mark.parametrize("flags", [["-p"], ["-p", "--armor"]])
async def test_a_backup_that_the_age_program_encrypted_restores(ada, tmp_path, flags):
    await ada.backup(plain := tmp_path / "plain")
    command = [need("age"), *flags, "-o", tmp_path / "ada.age", plain]
    assert typing(command, [PASSPHRASE] * 2)[0] == 0
    Node.restore(tmp_path / "ada.age", tmp_path / "again", passphrase=PASSPHRASE)
    assert TEXT.encode() in (tmp_path / "again/home.db").read_bytes()
