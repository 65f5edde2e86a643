"""Retiring an identity, against a thief who has a copy of it."""

import time

import pytest
from support import eventually
from support.nodes import becomes, befriend, home_of, pair_up, reaches, texts
from support.refusals import refused

from recado import Node, limits
from recado.contacts import retiring
from recado.contacts.retiring import Notice, Outcome
from recado.delivery.open import open_envelope
from recado.protocol import envelope
from recado.protocol.address import parse_target
from recado.protocol.batch import Batch, Introduction
from recado.rooms import membership
from recado.rooms.membership import Membership
from recado.rooms.wire import RosterUpdate
from recado.service.setup import Settings, change
from recado.store import retirements
from recado.store.peers import Endpoint
from recado.store.profile import Profile


def identity(node):
    return Profile.of(home_of(node).db).identity


async def copy_of(node, net, home):
    await node.backup(net.folder / f"{home}.backup")
    Node.restore(net.folder / f"{home}.backup", net.folder / home)


async def hears(node, retired):
    await eventually(lambda: retirements.theirs_at(home_of(node).db, retired.fingerprint))


async def rotate(node):
    with home_of(node).write():
        Profile.of(home_of(node).db).rotate(home_of(node).db, time.time())
    await node.sync()


async def make_room(owner, *members):
    await owner.rooms.create("team")
    for member in members:
        await owner.rooms.invite("team", (await member.whoami()).name)
        await eventually(member.rooms.all)
        await member.rooms.join("team")

    async def is_whole():
        rooms = [await each.rooms.get("team") for each in (owner, *members)]
        return all(len(room.fingerprints) == len(rooms) for room in rooms)

    await eventually(is_whole)


async def test_nothing_brings_a_retired_key_back(net):
    ada, bea = await net.friends("ada", "bea")
    link = (await bea.friends.invite()).link
    await copy_of(ada, net, "thief")
    me, address = identity(ada), (await ada.whoami()).address
    theirs = Endpoint.get(home_of(ada).db, 1)
    assert await retiring.retire(home_of(ada)) == ["bea"]
    await hears(bea, me)
    assert [each.name for each in retirements.lately(home_of(bea).db)] == ["ada"]

    thief = await net.open("thief", name="ada")
    await thief.sync()
    for attempt in (bea.friends.unblock("ada"), bea.friends.add(address), bea.send("ada", "hm")):
        with refused("friend_retired"):
            await attempt
    home_of(bea).db.run("UPDATE peers SET blocked = 0")  # as the first release's `unblock` does
    stolen, to = identity(thief), identity(bea)
    secret = parse_target(link).invitation.secret
    request = Introduction(stolen.signed_card, "ada", invite=secret)
    for batch in [
        Batch(me.fingerprint, to.fingerprint, theirs.our_token, theirs.their_token),
        Batch(me.fingerprint, to.fingerprint, b"n" * 32, request=request),
    ]:
        ratchet = stolen.account.start_ratchet(to.card.x25519, to.card.fallback)
        with refused("retired_sender"):
            open_envelope(home_of(bea), envelope.seal(stolen, to.card, ratchet, batch))
    assert (await bea.friends.get("ada")).state == "removed"
    assert await bea.friends.requests() == []


async def test_a_retired_key_cannot_pair(net):
    ada, bea = await net.friends("ada", "bea")
    await copy_of(ada, net, "thief")
    await retiring.retire(home_of(ada))
    await hears(bea, identity(ada))
    with refused("friend_retired"):
        await pair_up(await net.open("thief", name="ada"), bea)


@pytest.mark.parametrize("deed", ["fights", "moves", "says goodbye", "is blocked"])
async def test_retiring_from_an_old_backup_works_whatever_the_thief_did(net, deed):
    ada, bea = await net.friends("ada", "bea")
    await copy_of(ada, net, "restored")
    thief = ada  # who has the home itself
    for _ in range(2):
        await rotate(thief)
        await rotate(bea)
    if deed == "moves":
        change(home_of(thief), Settings(relay=(await net.add_relay()).url))
    await reaches(thief, await thief.send("bea", "it is me"), "delivered")
    if deed == "says goodbye":
        await thief.friends.remove("bea")
        await becomes(bea, "ada", "removed")
    if deed == "is blocked":
        await bea.friends.block("ada")
    await bea.sync()
    ada = await net.open("restored", name="ada")
    assert await retiring.retire(home_of(ada)) == ["bea"]
    await hears(bea, identity(ada))


async def test_retiring_on_nostr_finds_a_friends_present_keys(net, nostr):
    nostr.local(2, per_minute=10_000)
    ada, bea = await net.friends("ada", "bea", nostr=True)
    await copy_of(ada, net, "restored")
    await net.close(ada)
    for _ in range(2):
        await rotate(bea)
    ada = await net.open("restored", name="ada", nostr=True)
    assert await retiring.retire(home_of(ada)) == ["bea"]
    await hears(bea, identity(ada))


async def test_a_friend_with_only_a_listener_is_told(net):
    ada, bea = [await net.open_alone(name) for name in ("ada", "bea")]
    await net.listen(bea)
    await pair_up(bea, ada)
    assert await retiring.retire(home_of(ada)) == ["bea"]
    await hears(bea, identity(ada))


async def test_a_friend_out_of_reach_is_told_later_however_long_that_takes(net):
    far = await net.add_relay()
    ada, _ = await net.friends("ada", "bea")
    await befriend(ada, cid := await net.open("cid", relay=far.url))
    await far.stop()
    assert await retiring.retire(home_of(ada)) == ["bea"]
    waiting = [Notice("bea", None, Outcome.TOLD), Notice("cid", None, Outcome.WAITING)]
    assert retiring.notices(home_of(ada).db) == waiting
    home_of(ada).db.run("UPDATE peers SET since = since - ?", 2 * limits.REQUEST_LIFETIME)
    await net.close(ada)
    await far.start()
    await hears(cid, identity(await net.open("ada")))


async def test_members_drop_a_retired_key_and_no_roster_seats_it_again(net):
    bea, ada, cid = await net.friends("bea", "ada", "cid")
    await make_room(bea, ada, cid)
    await copy_of(ada, net, "thief")
    me = identity(ada)
    await net.close(bea)
    assert await retiring.retire(home_of(ada)) == ["bea"]
    assert Notice("cid", "team", Outcome.TOLD) in retiring.notices(home_of(ada).db)
    await hears(cid, me)
    assert Endpoint.in_rooms(home_of(cid).db, me.fingerprint) == []
    with refused("retired"):
        await ada.send("#team", "anyone?")

    # Dan has not heard, and lets the thief into a room with Cid.
    dan, thief = await net.open("dan"), await net.open("thief", name="ada")
    for guest in (cid, thief):
        await befriend(dan, guest)
    await dan.rooms.create("other")
    for guest, name in [(thief, "ada"), (cid, "cid")]:
        await dan.rooms.invite("other", name)
        await eventually(lambda guest=guest: has_room(guest, "invited"))
        await guest.rooms.join("other")
        await eventually(lambda guest=guest: has_room(guest, "active"))
    assert Endpoint.in_rooms(home_of(cid).db, me.fingerprint) == []


async def test_a_roster_of_a_retired_owner_counts_for_nothing(net):
    ada, bea = await net.friends("ada", "bea")
    await make_room(ada, bea)
    await copy_of(ada, net, "thief")
    me = identity(ada)
    await ada.retire()
    await hears(bea, me)
    thief = await net.open("thief", name="ada")
    await thief.rooms.set_topic("team", "stolen")
    (stolen,), home = Membership.all(home_of(thief).db), home_of(bea)
    with home.write():  # as a member who has not heard would pass it on
        membership.receive(home, *Membership.all(home.db), RosterUpdate([stolen.roster], []))
    assert (await bea.rooms.get("team")).topic == ""


async def has_room(node, state):
    return ("other", state) in [(room.name, room.state) for room in await node.rooms.all()]


async def test_a_retired_home_reads_its_history_and_does_no_more(net):
    ada, bea = await net.friends("ada", "bea")
    await bea.send("ada", "remember this")
    assert await texts(ada, 1) == ["remember this"]
    link = (await bea.friends.invite()).link
    await ada.friends.invite()
    await retiring.retire(home_of(ada))
    await net.close(ada)
    ada = await net.open("ada")
    assert [mail.text for mail in await ada.history()] == ["remember this"]
    assert await ada.friends.invites() == []
    for attempt in (
        ada.send("bea", "hello"),
        ada.friends.add(link),
        ada.friends.invite(),
        ada.pair("12-able-able-able"),
    ):
        with refused("retired", "recado setup"):
            await attempt
    assert await retiring.retire(home_of(ada)) == ["bea"]


async def test_strangers_retirements_take_bounded_room_and_push_out_no_friends(net, monkeypatch):
    monkeypatch.setattr(limits, "RETIRED_STRANGERS", 3)
    ada, bea = await net.friends("ada", "bea")
    await retiring.retire(home_of(ada))
    await hears(bea, identity(ada))
    with home_of(bea).write():
        for number in range(10):
            retiring.on_retirement(home_of(bea), bytes([number]) * 32)
    assert home_of(bea).db.value("SELECT count(*) FROM retired_keys") == 4
    assert retirements.theirs_at(home_of(bea).db, identity(ada).fingerprint)
