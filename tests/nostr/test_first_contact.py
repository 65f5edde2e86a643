"""`setup` and `join`, invite links, and who may choose Nostr, through the real commands."""

import json
import os
import pty
import re
import subprocess
import sys

import pytest
from support.processes import Person

from recado.protocol.urls import host_of, parse_nostr_relay
from recado.render.consent import NOSTR
from recado.service.setup import Settings, open_home
from recado.transport.nostr.candidates import BUILT_IN, candidates


@pytest.fixture
def someone(tmp_path):
    """Makes a person with no relay of any kind named, and no agent host on their PATH."""

    def make(name):
        person = Person(tmp_path / name / "home", name, "")
        person.home.parent.mkdir()
        person.env["PATH"] = os.devnull
        return person

    return make


def at_terminal(person, *words, typed):
    main, side = pty.openpty()
    try:
        os.write(main, typed.encode())
        with person.spawn(*words, stdin=side) as process:
            out, said = process.communicate(timeout=60)
        return process.returncode, out.decode(), said.decode()
    finally:
        os.close(main)
        os.close(side)


@pytest.mark.parametrize("auth_dm", [False, True])
def test_two_commands_make_verified_friends_who_are_never_online_together(nostr, someone, auth_dm):
    urls = [relay.url for relay in nostr.local(auth_dm=auth_dm)]
    ada, bea = someone("ada"), someone("bea")
    made = ada.json("setup", "--yes")
    assert list(made) == ["identity", "link", "expires_at", "changes"]
    assert (made["identity"]["relay"], made["identity"]["nostr"]) == (None, urls)

    joined = bea.json("join", made["link"], "--yes")
    assert list(joined) == ["identity", "friend", "changes"]
    assert joined["identity"]["nostr"] == urls
    assert (joined["friend"]["name"], joined["friend"]["verified"]) == ("ada", True)
    sent = bea.json("send", "ada", "before you answered")
    assert sent["status"] == "sent"

    assert ada.inbox() == ["before you answered"]
    assert bea.json("status", sent["id"])["status"] == "read"
    for person in (ada, bea):
        (friend,) = person.json("friends")
        assert (friend["state"], friend["verified"], friend["route"]) == ("active", True, "nostr")


def test_both_are_safe_to_repeat_and_set_up_the_hosts_that_are_there(nostr, someone):
    nostr.local()
    ada, bea = someone("ada"), someone("bea")
    (ada.home.parent / ".codex").mkdir()
    (bea.home.parent / ".gemini").mkdir()
    (bea.home.parent / ".claude").mkdir()
    (bea.home.parent / ".claude/settings.json").write_text("{ broken")
    first, again = ada.json("setup", "--yes"), ada.json("setup", "--yes")
    assert first["identity"] == again["identity"]
    assert first["changes"]
    assert all(".codex" in change["file"] for change in first["changes"])
    assert again["changes"] == []

    assert bea.json("join", first["link"], "--yes", "--no-install")["changes"] == []
    done = bea.run("join", first["link"], "--yes", "--as", "boss")
    assert done.returncode == 0
    assert "claude is not set up" in done.stderr
    assert "Set up gemini" in done.stdout
    assert "recado send boss" in done.stdout
    assert [friend["name"] for friend in ada.json("friends")] == ["bea"]
    assert bea.json("join", first["link"], "--yes")["friend"]["state"] == "active"
    assert ada.json("requests") == []


def test_setup_says_what_public_relays_see_and_does_nothing_without_a_yes(nostr, someone):
    nostr.local(1)
    ada = someone("ada")
    assert ada.error("setup")["code"] == "confirmation_required"
    status, _, said = at_terminal(ada, "setup", typed="n\n")
    assert status == 1
    assert NOSTR in said
    assert len(re.findall(r"\.( |$)", NOSTR)) == 2
    assert not ada.home.exists()
    status, shown, _ = at_terminal(ada, "setup", typed="y\n")
    assert status == 0
    assert "recado join LINK" in shown


def test_a_spent_revoked_or_expired_link_says_so_and_leaves_no_identity(nostr, someone):
    nostr.local()
    ada, bea, cyd = someone("ada"), someone("bea"), someone("cyd")
    link = ada.json("setup", "--yes")["link"]
    other, brief = ada.json("invite", "--yes"), ada.json("invite", "--yes", "--hours", "0.0003")
    bea.json("join", link, "--yes")
    assert cyd.error("join", link, "--yes")["code"] == "link_spent"  # before ada has heard of it
    assert ada.json("invite", "--list") == [{key: other[key] for key in ("id", "expires_at")}]
    assert ada.json("invite", "--revoke", f"`{other['id'].upper()}`") == []
    assert ada.error("invite", "--revoke", "0123abcd")["code"] == "unknown_invite"
    codes = [cyd.error("join", each, "--yes")["code"] for each in (other["link"], brief["link"])]
    assert codes == ["link_revoked", "link_expired"]
    assert not cyd.home.exists()


def test_revoking_wins_over_a_use_that_waits_at_the_relays(nostr, someone):
    nostr.local(1)
    ada, eve = someone("ada"), someone("eve")
    ada.json("init", "--nostr")
    made = ada.json("invite", "--yes")
    eve.json("join", made["link"], "--yes")
    eve.json("send", "ada", "let me in")
    ada.json("invite", "--revoke", made["id"])
    assert (ada.json("friends"), ada.inbox()) == ([], [])
    assert [request["name"] for request in ada.json("requests")] == ["eve"]


def test_on_a_recado_relay_join_goes_where_the_link_is_and_add_still_asks(relay, someone):
    ada, bea, cyd = someone("ada"), someone("bea"), someone("cyd")
    made = ada.json("setup", "--relay", relay.url, "--yes")
    open_home(bea.home, Settings("bea")).close()  # at the default relay, as `install` makes it
    joined = bea.json("join", made["link"], "--yes", "--no-install")
    assert joined["identity"]["relay"] == relay.url
    assert [friend["state"] for friend in ada.json("friends")] == ["active"]
    assert cyd.error("join", made["link"], "--yes")["code"] == "link_spent"
    cyd.json("init", "--relay", relay.url)
    assert cyd.error("join", made["link"], "--yes")["code"] == "link_spent"
    assert "used already" in cyd.run("add", made["link"]).stdout
    assert [request["name"] for request in ada.json("requests")] == ["cyd"]


def test_join_keeps_an_existing_mailbox_and_tells_the_owner_of_nostr(nostr, relay, someone):
    nostr.local(1)
    ada, bea = someone("ada"), someone("bea")
    bea.json("init", "--relay", relay.url)
    done = bea.run("join", ada.json("setup", "--yes")["link"], "--yes", "--json")
    assert NOSTR in done.stderr
    assert json.loads(done.stdout)["identity"]["relay"] == relay.url
    ada.json("send", "bea", "from nostr")
    assert bea.inbox() == ["from nostr"]


def test_the_setting_forbids_nostr_altogether(nostr, relay, someone):
    nostr.local(1)
    ada, bea = someone("ada"), someone("bea")
    made = ada.json("setup", "--yes")
    bea.env["RECADO_NOSTR_RELAYS"] = " OFF "
    for words in (["setup", "--yes"], ["init", "--nostr"], ["join", made["link"], "--yes"]):
        assert bea.error(*words)["code"] == "nostr_off"
    bea.json("init", "--relay", relay.url)
    assert bea.error("add", made["link"])["code"] == "nostr_off"
    ada.json("add", bea.json("invite", "--yes")["link"])
    (request,) = bea.json("requests")
    assert bea.error("accept", request["id"], "--yes")["code"] == "nostr_off"
    assert len(bea.json("invite", "--list")) == 1


async def test_an_agent_reaches_nostr_and_links_only_through_the_owners_dialog(nostr, person):
    nostr.local(1)
    ada, bea = person("ada"), person("bea")
    link, asked = ada.json("setup", "--nostr", "--yes", "--no-install")["link"], []

    def owner(answer):
        return lambda question: asked.append(question.message) or answer

    for dialog in (None, owner("later"), owner("reject")):
        async with bea.agent(dialog=dialog) as agent:
            assert "nostr" not in await agent.call("whoami")
            assert (await agent.error("add_friend", quote=link))["code"] == "owner_only"
            assert "link" not in await agent.call("invite_friend")
    assert (ada.json("friends"), bea.json("invite", "--list")) == ([], [])
    async with bea.agent(dialog=owner("accept")) as agent:
        assert (await agent.call("add_friend", quote=link))["route"] == "nostr"
        assert NOSTR in asked[-1]
        made = await agent.call("invite_friend")
    assert [each["id"] for each in bea.json("invite", "--list")] == [made["id"]]
    assert [friend["name"] for friend in ada.json("friends")] == ["bea"]


def test_the_built_in_relays_are_well_spelt_and_have_different_operators(monkeypatch):
    assert [parse_nostr_relay(url) for url in BUILT_IN] == list(BUILT_IN)
    assert all(url.startswith("wss://") for url in BUILT_IN)
    assert len({".".join(host_of(url).split(".")[-2:]) for url in BUILT_IN}) == len(BUILT_IN)
    monkeypatch.setenv("RECADO_NOSTR_RELAYS", " A.example/ ,WS://127.0.0.1:7,\na.example,")
    assert candidates() == ("wss://a.example", "ws://127.0.0.1:7")


def test_nobody_loads_the_nostr_library_who_stays_off_that_route(pair):
    ada = pair[0]
    script = """
import sys
from recado.cli.app import build
for words in (["send", "bea", "hi"], ["invite", "--yes"], ["doctor"]):
    build()(words, standalone_mode=False)
sys.exit("nostr_sdk" in sys.modules)
"""
    done = subprocess.run(
        [sys.executable, "-c", script], env=ada.env, capture_output=True, timeout=60
    )
    assert done.returncode == 0, done.stderr
    assert b"sent" in done.stdout
