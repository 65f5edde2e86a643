"""A newer roster reaches every member, and can always be made."""

import time

import pytest
from msgspec.structs import replace
from releases.conftest import release, released  # noqa: F401
from releases.driving import shows
from support import eventually
from support.nodes import befriend, home_of, texts

from recado.contacts import lifecycle
from recado.protocol import roster
from recado.rooms import gossip, membership
from recado.rooms.membership import Membership
from recado.rooms.wire import EPOCH, ROSTER, Epoch, RosterUpdate
from recado.store import outbox
from recado.store.peers import Endpoint, RoomMember
from recado.store.profile import Profile


async def sees(node, **expected):
    async def there():
        room = await node.rooms.get("den")
        return all(getattr(room, key) == value for key, value in expected.items())

    await eventually(there)


async def bring_in(owner, guest):
    await owner.rooms.invite("den", (await guest.whoami()).name)
    await eventually(guest.rooms.all)
    await guest.rooms.join("den")
    await sees(guest, state="active")


async def make_den(owner, *guests):
    await owner.rooms.create("den")
    for guest in guests:
        await bring_in(owner, guest)
    for guest in guests:
        await sees(guest, members=(await owner.rooms.get("den")).members)


@pytest.fixture
async def den(net):
    """Ada owns it."""
    members = await net.friends("ada", "cid", "bea", "dan")
    await make_den(*members)
    return members


def held_by(node):
    return Membership.all(home_of(node).db)[0]


def seat_of(node, name):
    members = RoomMember.present_in(home_of(node).db, held_by(node).id)
    (member,) = (each for each in members if each.name == name)
    return member.id


def post(node, to, kind, body):
    with (home := home_of(node)).write():
        outbox.post(home.db, seat_of(node, to), kind, body)


def signed_by(node, **changes):
    me = Profile.of(home_of(node).db).identity
    return roster.sign(me, replace(held_by(node).current, **changes))


def count_of(node, kind, *, is_outgoing):
    sql = "SELECT count(*) FROM messages WHERE kind = ? AND outgoing = ?"
    return home_of(node).db.value(sql, kind, is_outgoing)


def lose_mail(sender, to):
    """Have the relay refuse all that one member sends another, for good."""
    with (home := home_of(sender)).write():
        endpoint = Endpoint.get(home.db, seat_of(sender, to))
        endpoint.their_token = endpoint.join_token = bytes(32)
        endpoint.save(home.db)


async def block_unheard(node, owner):
    """An owner who got the goodbye would take this member out, so it is lost."""
    fingerprint = await fingerprint_of(owner)
    with (home := home_of(node)).write():
        endpoint = Endpoint.of_friend(home.db, fingerprint)
        endpoint.their_token = bytes(32)
        endpoint.save(home.db)
    await node.friends.block((await owner.whoami()).name)


async def fingerprint_of(node):
    return bytes.fromhex((await node.whoami()).fingerprint)


async def test_a_roster_that_could_not_be_overtaken_is_refused(den):
    ada, cid, bea, _ = den
    heir = await fingerprint_of(bea)
    too_late = int((time.time() + roster.EPOCH_LEAD + 3600) * 1000)
    for epoch in (2**53, 2**53 - 1, 2**47, too_late):
        post(ada, "cid", ROSTER, RosterUpdate([signed_by(ada, epoch=epoch, owner=heir)], []))
    await ada.send("#den", "behind them")
    assert await texts(cid, 1) == ["behind them"]
    assert (await cid.rooms.get("den")).owner == "ada"


async def test_an_heir_overtakes_the_highest_epoch_that_is_taken(den):
    ada, cid, bea, dan = den
    highest = int((time.time() + roster.EPOCH_LEAD) * 1000)
    handover = signed_by(ada, epoch=highest, owner=await fingerprint_of(bea))
    post(ada, "bea", ROSTER, RosterUpdate([handover], []))
    await sees(bea, owner="bea")
    await bea.rooms.remove("den", "ada")
    for node in (cid, dan):
        await sees(node, owner="bea", members=["cid", "bea", "dan"])


async def test_an_epoch_that_the_first_release_took_is_overtaken(den):
    ada, cid, _, _ = den
    last = signed_by(ada, epoch=2**53)
    for node in den:
        with (home := home_of(node)).write():
            replace(held_by(node), roster=last).save(home.db)
    await ada.friends.block("bea")
    await sees(cid, members=["ada", "cid", "dan"])


@pytest.mark.parametrize("cause", ["blocked", "lost"])
async def test_a_member_who_does_not_hear_the_owner_learns_of_a_removal(den, net, cause):
    ada, cid, bea, _ = den
    await net.close(bea)  # so that she says no goodbye, which would bring the roster
    if cause == "blocked":
        await block_unheard(cid, ada)
    else:
        lose_mail(ada, "cid")
    await ada.rooms.remove("den", "bea")
    await sees(cid, members=["ada", "cid", "dan"])
    assert "bea" not in (await cid.status((await cid.send("#den", "psst")).id)).members


async def test_such_a_member_also_meets_newcomers_and_follows_heirs(den, net):
    ada, cid, _, dan = den
    await block_unheard(cid, ada)
    await befriend(ada, eve := await net.open("eve"))
    await bring_in(ada, eve)
    await sees(cid, members=["ada", "cid", "bea", "dan", "eve"])
    lose_mail(dan, "cid")
    await ada.rooms.hand_over("den", "dan")
    await sees(dan, owner="dan")
    await dan.rooms.remove("den", "ada")
    await sees(cid, owner="dan", members=["cid", "bea", "dan", "eve"])


async def test_a_member_who_withholds_a_card_hides_nobody(den, net):
    ada, cid, bea, dan = den
    await block_unheard(cid, ada)
    for node in (bea, dan):
        await net.close(node)
    await befriend(ada, eve := await net.open("eve"))
    await bring_in(ada, eve)
    with (home := home_of(cid)).write():  # as if Bea had sent the roster alone
        membership.receive(home, held_by(cid), RosterUpdate([held_by(ada).roster], []))
    assert "eve" not in (await cid.rooms.get("den")).members
    await net.open("dan")
    await sees(cid, members=["ada", "cid", "bea", "dan", "eve"])


async def test_claiming_an_epoch_changes_nothing_and_asking_is_answered_once(den, monkeypatch):
    _, cid, bea, _ = den
    for node in [*den, *den]:
        await node.sync()
    monkeypatch.setattr(gossip, "ANSWER_INTERVAL", 10**12)  # or an hour might end meanwhile
    before = held_by(cid).roster, count_of(cid, ROSTER, is_outgoing=True)
    for _ in range(3):
        post(bea, "cid", EPOCH, Epoch(2**53))
        post(bea, "cid", EPOCH, Epoch(0, known=[]))
        await bea.send("#den", "behind them")
        assert await texts(cid, 1) == ["behind them"]
    assert held_by(cid).roster == before[0]
    assert count_of(cid, ROSTER, is_outgoing=True) == before[1] + 1


async def test_a_member_whom_nobody_told_catches_up_on_a_hello(den, net, monkeypatch):
    ada, cid, bea, dan = den
    monkeypatch.setattr(gossip, "spread", lambda *_: None)  # as if Dan ran the first release
    await net.close(bea)
    await block_unheard(cid, ada)
    await ada.rooms.remove("den", "bea")
    await sees(dan, members=["ada", "cid", "dan"])
    with (home := home_of(dan)).write():  # as his upgrade does
        lifecycle.greet_all(home.db)
    await sees(cid, members=["ada", "cid", "dan"])


async def test_a_released_member_is_passed_the_roster(net, released):  # noqa: F811
    ada, bea, dan = await net.friends("ada", "bea", "dan")
    await befriend(ada, cid := await released.open("cid", net.relay.url))
    await make_den(ada, cid, bea, dan)
    await net.close(bea)
    lose_mail(ada, "cid")
    await ada.rooms.remove("den", "bea")
    await shows(cid.rooms.all, members=["ada", "cid", "dan"])
    await cid.close()
    assert count_of(await net.open("cid"), EPOCH, is_outgoing=False) == 0


async def test_a_released_owners_roster_is_passed_on(net, released):  # noqa: F811
    ada = await released.open("ada", net.relay.url)
    cid, bea, _ = guests = [await net.open(name) for name in ("cid", "bea", "dan")]
    for guest in guests:
        await befriend(ada, guest)
    await make_den(ada, *guests)
    await net.close(bea)
    await block_unheard(cid, ada)
    await ada.rooms.remove("den", "bea")
    await sees(cid, members=["ada", "cid", "dan"])


async def test_no_room_or_member_is_given_a_name_like_our_own(net):
    ada, bea = await net.friends("ada", "bea")
    await befriend(ada, twin := await net.open("twin", name="b\u0435a"))
    await ada.rooms.create("den")
    await bring_in(ada, bea)
    await ada.rooms.invite("den", (await twin.whoami()).quote)
    await eventually(twin.rooms.all)
    await twin.rooms.join("den")
    await sees(bea, members=["ada", "bea", "friend"])
    await ada.rooms.create("bea")
    await ada.rooms.invite("bea", "bea")

    async def names():
        return [room.name for room in await bea.rooms.all()][1:]

    assert await eventually(names) == ["friend"]
