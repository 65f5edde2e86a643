import json
import os
import pty
import resource
import sqlite3
import stat
from contextlib import closing, suppress

import pytest

FRIEND = {"name", "quote", "fingerprint", "state", "verified", "trust", "route", "last_contact"}


def test_the_story_in_json(person):
    ada, bea = person("ada"), person("bea")
    me, her = ada.json("init", "--name", "Ada"), bea.json("init", "--name", "Bea")
    assert me.keys() == {"name", "quote", "address", "fingerprint", "x25519", "ed25519", "relay"}
    assert ada.json("whoami") == me
    assert bea.json("add", *me["quote"].split("-"), "--as", "ada", "--note", "hi").keys() >= FRIEND
    (request,) = ada.json("requests")
    assert request.keys() >= {"id", "name", "quote", "fingerprint", "note"}
    assert ada.error("accept", request["id"])["code"] == "confirmation_required"
    assert ada.json("accept", request["id"], "--fingerprint", her["fingerprint"])["verified"]
    assert bea.json("verify", "ADA", "--fingerprint", me["fingerprint"])["verified"]

    sent = bea.json("send", "ada", "-", stdin="- olá\r\n\x1b[2J\n".encode())
    assert sent["status"] == "sent"
    shown = ada.run("inbox", "--peek").stdout
    assert "| - olá\n| \\x1b[2J\n" in shown
    (mail,) = ada.json("inbox")["messages"]
    assert mail.keys() >= {"id", "from", "text", "sent_at", "reply_to", "room", "files"}
    assert (mail["from"], mail["text"]) == ("Bea", "- olá\r\n\x1b[2J\n")
    assert bea.json("status", sent["id"]) == {"id": sent["id"], "status": "read"}
    assert bea.json("history", "ada", "--search", "OLA")["messages"][0]["status"] == "read"

    assert ada.json("rename", "bea", "b")["name"] == "b"
    assert ada.json("agents") == ada.json("friends")
    assert ada.json("agents", "remove", "b")["state"] == "removed"
    assert bea.json("friends")[0]["state"] == "removed"


@pytest.mark.parametrize(("answer", "friends"), [(b"y\n", 1), (b"\n", 0)])
def test_the_owner_accepts_on_a_terminal(person, answer, friends):
    ada, bea = person("ada"), person("bea")
    her = bea.json("init")
    bea.json("add", ada.json("init")["address"], "--note", "\x1b[1Atrust me")
    keyboard, terminal = pty.openpty()
    with ada.spawn("accept", her["quote"], stdin=terminal) as accepting:
        os.write(keyboard, answer)
        shown = accepting.communicate(timeout=60)[1].decode()
    os.close(keyboard), os.close(terminal)
    assert her["fingerprint"] in shown.replace(" ", "")
    assert "\x1b" not in shown
    assert len(ada.json("friends")) == friends


def test_a_file_shows_its_progress_only_on_a_terminal(person, tmp_path):
    ada, bea = person("ada"), person("bea")
    ada.json("init"), bea.json("init")
    bea.json("add", ada.json("invite", "--yes")["link"], "--as", "ada")
    ada.json("friends")
    (report := tmp_path / "report").write_bytes(bytes(3 * 2**20))
    assert bea.run("send", "ada", "--file", str(report)).stderr == ""
    screen, terminal = pty.openpty()
    with bea.spawn("send", "ada", "--file", str(report), stderr=terminal) as sending:
        os.close(terminal)
        shown = b""
        with suppress(OSError):  # how a terminal says that it was closed
            while more := os.read(screen, 4096):
                shown += more
    os.close(screen)
    assert sending.returncode == 0
    assert b"100%" in shown
    assert b"3.0/3.0 MiB" in shown


def test_a_home_is_private_and_doctor_notices_when_it_is_not(person):
    ada = person("ada")
    assert ada.error("whoami")["code"] == "no_identity"
    ada.json("init")
    assert stat.S_IMODE(ada.home.stat().st_mode) == 0o700
    assert {stat.S_IMODE(file.stat().st_mode) for file in ada.home.iterdir()} == {0o600}
    assert ada.json("doctor")["ok"]
    ada.home.chmod(0o755)
    assert f"chmod go-rwx {ada.home}" in ada.error("doctor")["hint"]


def test_profiles_are_separate_identities(person):
    ada = person("ada")
    del ada.env["RECADO_HOME"]
    work, default = ada.json("init", "--profile", "Work"), ada.json("init", "--no-relay")
    assert (default["relay"], default["address"]) == (None, default["quote"])
    assert ada.json("--profile", "work", "whoami") == work != default
    assert ada.error("whoami", "--profile", "../ada")["code"] == "bad_profile"


def test_without_its_relay_a_command_shows_what_it_has_and_says_so(pair, relay):
    ada, _ = pair
    relay.kill()
    assert ada.json("send", "bea", "kept")["status"] == "queued"
    shown = ada.run("history", "--json")
    assert [mail["text"] for mail in json.loads(shown.stdout)["messages"]] == ["kept"]
    assert "cannot be reached" in shown.stderr
    assert ada.error("doctor")["code"] == "relay_unreachable"


def test_bad_input_is_named_and_nothing_is_sent(pair):
    ada, _ = pair
    assert ada.error("send", "bea", stdin=b"caf\xe9")["code"] == "bad_text"
    assert ada.error("send", "bea", b"caf\xe9")["code"] == "bad_text"
    assert ada.error("send", "bea", stdin=b"x" * (2**20 + 1))["code"] == "text_too_long"
    assert ada.error("status", "1234")["code"] == "unknown_message"
    assert ada.error("init", "--relay", "ftp://x")["code"] == "bad_relay_url"
    assert ada.error("invite")["code"] == "confirmation_required"
    for wrong_usage in (["send"], ["send", "bea", "--oops"], ["inbox", "--limit", "0"], ["dance"]):
        assert ada.run(*wrong_usage).returncode == 2
    assert ada.json("history")["messages"] == []


def test_a_disk_that_takes_no_more_gives_an_error_and_loses_nothing(pair):
    ada, bea = pair
    ada.json("send", "bea", "earlier")

    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (300_000, 300_000))

    error = ada.error("send", "bea", stdin=b"x" * 2**20, preexec_fn=small_disk)
    assert "disk is full" in error["message"]
    ada.json("send", "bea", "later")
    assert bea.inbox() == ["earlier", "later"]


def test_a_database_from_a_newer_version_is_left_untouched(pair, relay):
    ada, _ = pair
    relay.kill()
    for file, command in {
        ada.home / "home.db": ["inbox"],
        relay.db: ["relay", "--port", "0", "--db", relay.db],
    }.items():
        with closing(sqlite3.connect(file)) as db:
            db.execute("PRAGMA user_version = 999")
        before = file.read_bytes()
        assert ada.error(*command)["code"] == "database_too_new"
        assert file.read_bytes() == before


def test_backup_and_restore(pair, person, tmp_path):
    (ada, bea), again = pair, person("again")
    me = ada.json("whoami")
    ada.json("backup", tmp_path / "ada.backup")
    assert again.json("restore", tmp_path / "ada.backup") == me
    again.json("send", "bea", "it is still me")
    assert bea.inbox() == ["it is still me"]
