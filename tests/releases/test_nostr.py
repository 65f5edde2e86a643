"""What a release does when it meets Nostr, and what today's code does when it meets a release."""

from support import eventually
from support.nodes import texts
from support.release import TODAY


def test_a_release_that_is_given_a_link_is_told_which_version_it_needs(
    release, nostr, relay, tmp_path
):
    nostr.local(1)
    link = TODAY.person(tmp_path / "ada", "").json("setup", "--yes", "--no-install")["link"]
    old = release.person(tmp_path / "bea", relay.url)
    old.json("init")
    assert "'recado-0.2-or-later:" in old.error("add", link)["message"]


async def test_no_friend_on_a_release_is_left_behind_or_asked_in_vain(
    released, nostr, relay, tmp_path
):
    nostr.local(1)
    old = await released.open("ada", relay.url)
    bea, cyd = TODAY.person(tmp_path / "bea", relay.url), TODAY.person(tmp_path / "cyd", "")
    bea.json("join", (await old.friends.invite()).link, "--yes", "--no-install", "--as", "ada")
    refusal = bea.error("init", "--nostr")
    assert (refusal["code"], refusal["message"][-5:]) == ("upgrade_needed", " ada.")
    assert bea.json("whoami")["relay"] == relay.url
    cyd.json("init", "--nostr")
    assert cyd.error("add", (await old.whoami()).address)["code"] == "upgrade_needed"

    bea.json("join", cyd.json("invite", "--yes")["link"], "--yes", "--no-install")
    bea.json("room", "create", "team")
    bea.json("room", "invite", "team", "ada")
    await eventually(old.rooms.all)
    await old.rooms.join("team")
    await eventually(lambda: len(bea.json("room", "list")[0]["members"]) == 2)
    assert bea.error("room", "invite", "team", "cyd")["code"] == "upgrade_needed"


async def test_todays_process_takes_over_delivery_from_a_release_that_has_the_home_open(
    released, nostr, relay, tmp_path
):
    nostr.local(1)
    old = await released.open("bea", relay.url)
    await old.sync()
    ada, bea = TODAY.person(tmp_path / "ada", ""), TODAY.person(tmp_path / "bea", relay.url)
    bea.json("join", ada.json("setup", "--yes", "--no-install")["link"], "--yes", "--no-install")
    assert bea.json("send", "ada", "past the old process")["status"] == "sent"
    assert ada.inbox() == ["past the old process"]
    ada.json("send", "bea", "and back")
    assert await texts(old, 1) == ["and back"]
