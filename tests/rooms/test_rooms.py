"""Rooms whose members are friends with the owner alone."""

import pytest
from support import eventually
from support.nodes import befriend, home_of, reaches, texts
from support.processes import make_friends
from support.refusals import refused

from recado import limits
from recado.protocol import roster
from recado.rooms.membership import Membership
from recado.rooms.wire import ROSTER, RosterUpdate
from recado.sessions import sessions, wake_ups
from recado.store import outbox
from recado.store.peers import RoomMember, RoomRecord
from recado.store.profile import Profile


async def sees(node, **expected):
    async def there():
        rooms = await node.rooms.all()
        return rooms and all(getattr(rooms[0], key) == value for key, value in expected.items())

    await eventually(there)


async def bring_in(owner, guest):
    await owner.rooms.invite("team", (await guest.whoami()).quote)
    await sees(guest, state="invited")
    await guest.rooms.join("#Team")
    await sees(guest, state="active")


@pytest.fixture
async def team(net):
    ada, bea = await net.friends("ada", "bea")
    await befriend(ada, cid := await net.open("cid", relay=(await net.add_relay()).url))
    await ada.rooms.create("team")
    for guest in (bea, cid):
        await bring_in(ada, guest)
    await sees(bea, members=["ada", "bea", "cid"])
    return ada, bea, cid


def send_raw(node, to, kind, body):
    with (home := home_of(node)).write():
        (room,) = RoomRecord.joined(home.db)
        (member,) = [each for each in RoomMember.present_in(home.db, room.id) if each.name == to]
        outbox.post(home.db, member.id, kind, body)


async def test_strangers_on_two_relays_talk_and_gain_nothing_else(team, net):
    ada, bea, cid = team
    send_raw(
        bea,
        "cid",
        "task",
        {"agent": "*", "action": "list", "payload": "{}", "meta": "{}", "timeout": 9.0},
    )
    sent = await bea.send("#team", "swordfish")
    (mail,) = (await cid.read(wait=20)).messages
    assert (mail.sender, mail.room, mail.text) == ("bea", "team", "swordfish")
    await reaches(bea, sent, "delivered")

    async def statuses():
        return (await bea.status(sent.id)).members == {"ada": "delivered", "cid": "read"}

    await eventually(statuses)
    await cid.send("#team", "noted", reply_to=mail.id)
    assert await texts(bea, 1) == ["noted"]
    for node in (bea, cid):
        assert [m.text for m in await node.history()] == ["swordfish", "noted"]
    assert [friend.name for friend in await cid.friends.all()] == ["ada"]
    with refused("unknown_friend"):
        await cid.send("bea", "psst")
    with refused("not_the_owner"):
        await bea.rooms.remove("team", "cid")
    assert await ada.history("bea") == []
    stored = b"".join(file.read_bytes() for file in net.folder.glob("relay-*.db*"))
    assert [word for word in (b"team", b"swordfish") if word in stored] == []


async def test_a_member_who_is_away_while_the_roster_changes_twice(team, net):
    ada, bea, cid = team
    await net.close(cid)
    await reaches(bea, await bea.send("#team", "before"), "sent")
    await befriend(ada, dan := await net.open("dan"))
    await bring_in(ada, dan)
    await reaches(dan, await dan.send("#team", "new here"), "sent")
    await ada.rooms.remove("team", "BEA")
    await sees(bea, state="removed")
    await reaches(ada, await ada.send("#team", "after"), "sent")
    for node in (ada, dan):
        await net.close(node)

    cid = await net.open("cid")
    assert await texts(cid, 3) == ["before", "new here", "after"]
    for node in (cid, dan := await net.open("dan"), await net.open("ada")):
        await sees(node, members=["ada", "cid", "dan"])
    assert [m.text for m in await dan.history("#team")] == ["new here", "after"]
    assert "after" not in [m.text for m in await bea.history()]


async def test_what_a_removed_member_sends_is_refused_and_it_gets_nothing(team, net):
    ada, bea, cid = team
    await net.close(bea)
    await ada.friends.remove("bea")
    await sees(cid, members=["ada", "cid"])
    await cid.sync()
    sent = await cid.send("#team", "without her")
    assert list((await cid.status(sent.id)).members) == ["ada"]
    await net.relay.stop()  # her own, so that she does not learn of it
    bea = await net.open("bea")
    sent = await bea.send("#team", "still here")

    async def deposited():
        return (await bea.status(sent.id)).members["cid"] == "sent"

    await eventually(deposited)
    await cid.sync()
    assert (await cid.read()).messages == []


async def test_a_forged_or_stale_roster_changes_nothing(team):
    ada, bea, cid = team
    held = Membership.all(home_of(bea).db)[0]
    forged, stale = held.current, held.current
    forged.epoch, forged.members = forged.epoch + 10**6, forged.members[:2]
    stale.members = stale.members[:2]
    signers = [Profile.of(home_of(node).db).identity for node in (bea, ada)]
    for signed in (*map(roster.sign, signers, (forged, stale)), b"junk"):
        send_raw(bea, "cid", ROSTER, RosterUpdate([signed], []))
    await bea.send("#team", "behind them")
    assert await texts(cid, 1) == ["behind them"]
    assert (await cid.rooms.get("team")).members == ["ada", "bea", "cid"]


async def test_the_new_owners_roster_may_overtake_the_old_owners(team, net):
    ada, bea, cid = team
    with refused("owns_room"):
        await ada.rooms.leave("team")
    db = home_of(ada).db
    db.run(
        "UPDATE channels SET retry_at = 1e12 WHERE id IN (SELECT id FROM peers WHERE name = 'cid')"
    )
    await ada.rooms.hand_over("team", "bea")
    await sees(bea, owner="bea")
    await befriend(bea, dan := await net.open("dan"))
    await bring_in(bea, dan)
    await sees(cid, owner="bea", members=["ada", "bea", "cid", "dan"])
    await ada.rooms.leave("team")
    await ada.sync()
    for node in (bea, cid, dan):
        await sees(node, owner="bea", members=["bea", "cid", "dan"])


async def test_one_members_relay_being_down_delays_nobody_else(team, net):
    ada, bea, cid = team
    await net._relays[1].stop()
    sent = await ada.send("#team", "hello")
    assert await texts(bea, 1) == ["hello"]
    assert (await ada.status(sent.id)).members["cid"] == "queued"
    await net._relays[1].start()
    assert await texts(cid, 1) == ["hello"]


async def test_only_a_mention_wakes_and_trust_and_turns_apply(team, net):
    ada, bea, cid = team
    for words, woken in [("mail bea@x", []), ("see, @Bea.", [bea]), ("@all", [bea, cid])]:
        await reaches(ada, await ada.send("#team", words), "delivered")
        for node in (bea, cid):
            sessions.touch(home_of(node), "s", "claude", busy=True)
            wake = wake_ups.claim(home_of(node), "s")
            assert (wake and wake.news[0].name) == ("#team" if node in woken else None)
            assert await texts(node, 1) == [words]

    await befriend(bea, await net.open("other", name="cid"))
    await bea.trust("cid", "trusted"), await bea.trust("ada", "review")
    await reaches(ada, await ada.send("#team", "held"), "delivered")
    agent = await net.open("bea", role="agent")
    for _ in range(limits.TURNS):
        await cid.send("#team", "and?")
        (mail,) = (await bea.read(wait=20)).messages
        assert (mail.sender[:4], mail.trust) == ("cid~", "normal")
        await agent.send("#team", "so")
    with refused("paused", "resume '#team'"):
        await agent.send("#team", "one more")
    await reaches(cid, await cid.send("#team", "paused"), "delivered")
    assert [mail.text for mail in await bea.held()] == ["held", "paused"]
    await bea.resume("#team")
    assert [mail.text for mail in (await bea.read()).messages] == ["paused"]


async def test_joining_takes_the_invitees_owner(pair, person):
    ada, bea = pair
    await make_friends(ada, cid := person("cid"))
    async with ada.agent() as agent:
        await agent.call("rooms", action="create", name="team")
        for name in ("bea", "cid"):
            await agent.call("rooms", action="invite", name="team", member=name)
        async with bea.agent() as without_dialog:
            pending = await without_dialog.call("rooms", action="join", name="team")
            assert (pending["state"], pending["command"][-14:]) == ("invited", "room join team")
            assert (await without_dialog.error("send_message", to="#team", text="x"))[
                "code"
            ] == "not_a_member"
        heading, row = map(str.split, bea.run("room", "list").stdout.splitlines()[:2])
        assert (heading, row[:3]) == (
            ["ROOM", "STATE", "OWNER", "MEMBERS"],
            ["#team", "invited", "ada"],
        )
        assert bea.error("room", "join", "team")["code"] == "confirmation_required"
        bea.json("room", "join", "team", "--yes")
        async with cid.agent(
            dialog=lambda asked: "ada invites" in asked.message and "accept"
        ) as cids:
            await cids.call("rooms", action="join", name="team")
            await eventually(lambda: len(ada.json("room", "list")[0]["members"]) == 3)
            assert set(bea.json("send", "#team", "hello")["members"]) == {"ada", "cid"}
            assert await cids.inbox(wait_seconds=20) == ["hello"]


async def test_a_card_that_comes_after_its_roster_still_seats_the_member(team, net):
    ada, bea, cid = team
    await net._relays[1].stop()
    await befriend(ada, dan := await net.open("dan"))
    await bring_in(ada, dan)
    await ada.rooms.remove("team", "bea")
    await sees(bea, state="removed")
    await net.close(ada)
    await net._relays[1].start()
    await bea.sync()
    await sees(cid, members=["ada", "cid"])  # from Bea's goodbye, which has no card of Dan's
    await net.open("ada")
    await sees(cid, members=["ada", "cid", "dan"])


async def test_leaving_before_the_owner_has_answered_leaves_no_ghost(net):
    ada, bea = await net.friends("ada", "bea")
    await ada.rooms.create(name := "payments-migration-working-group")
    await ada.rooms.invite(name, "bea")
    await sees(bea, state="invited")
    await net.close(ada)
    await bea.rooms.join(name), await bea.rooms.leave(name), await bea.send("ada", "sorry")
    ada = await net.open("ada")
    assert await texts(ada, 1) == ["sorry"]
    await sees(ada, members=["ada"])
    assert "nobody" in (await ada.status((await ada.send(f"#{name}", "hello?")).id)).reason


async def test_an_invitation_right_after_a_removal_counts(team):
    ada, bea, _ = team
    await ada.rooms.remove("team", "bea")
    await bring_in(ada, bea)
    await ada.send("#team", "welcome back")
    assert await texts(bea, 1) == ["welcome back"]


async def test_a_file_outlasts_its_senders_seat(team, tmp_path):
    _, bea, cid = team
    (report := tmp_path / "report.txt").write_text("all done")
    await reaches(bea, sent := await bea.send("#team", "bye", files=[report]), "delivered")
    await bea.rooms.leave("team")
    await sees(cid, members=["ada", "cid"])
    await bea.sync()
    assert (await cid.save(sent.id, tmp_path / "out"))[0].read_text() == "all done"


async def test_a_blocked_member_is_sent_nothing(team):
    _, bea, cid = team
    await befriend(bea, cid)
    await cid.friends.block("bea")
    assert list((await cid.status((await cid.send("#team", "psst")).id)).members) == ["ada"]
