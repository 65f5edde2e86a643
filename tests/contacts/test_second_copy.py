"""The alarm for a second copy of an identity, and all that must not raise it."""

import time

import pytest
from support import eventually
from support.nodes import home_of, reaches, texts

from recado import Node, limits
from recado.service.setup import Settings, change
from recado.store import second_copy, sync_requests
from recado.store.profile import Profile


@pytest.fixture(params=["relay", "nostr"])
def where(request):
    """The options that put a new identity's mailbox there."""
    if request.param == "relay":
        return {}
    request.getfixturevalue("nostr").local(2, per_minute=10_000)
    return {"nostr": True}


def is_alarmed(node):
    return second_copy.seen_at(home_of(node).db) is not None


def card_of(node):
    return Profile.of(home_of(node).db).identity.card


async def back_up(node, net, home):
    await node.backup(net.folder / f"{home}.backup")
    Node.restore(net.folder / f"{home}.backup", net.folder / home)


async def run_briefly(net, home, where):
    """Do what a command does, and say whether the alarm is then raised."""
    node = await net.open(home, name="ada", **where)
    await node.sync()
    alarmed = is_alarmed(node)
    await net.close(node)
    return alarmed


async def rotate(node):
    home, card = home_of(node), card_of(node)
    with home.write():
        home.db.run("UPDATE profile SET rotated_at = rotated_at - ?", limits.KEY_LIFETIME)
        sync_requests.request(home.db)
    await eventually(lambda: card_of(node) != card)
    await node.sync()


async def test_two_copies_that_only_run_commands_both_learn_of_it(net, where):
    ada = await net.open("ada", **where)
    await ada.sync()
    await back_up(ada, net, "copy")
    await net.close(ada)
    turns = [await run_briefly(net, home, where) for home in ("copy", "ada", "copy", "ada", "ada")]
    assert turns == [False, True, True, True, True]


async def test_a_copy_that_runs_on_learns_of_it_unasked(net, where):
    ada, _ = await net.friends("ada", "bea", **where)
    await back_up(ada, net, "copy")
    await net.open("copy", name="ada", **where)
    await eventually(lambda: is_alarmed(ada))


async def test_the_alarm_stays_cleared_until_the_copy_runs_again(net, where):
    ada = await net.open("ada", **where)
    await ada.sync()
    await back_up(ada, net, "copy")
    await net.close(ada)
    await run_briefly(net, "copy", where)
    ada = await net.open("ada", **where)
    await ada.sync()
    await back_up(ada, net, "later")
    with home_of(ada).write():
        assert is_alarmed(ada)
        second_copy.clear(home_of(ada).db)
    await net.close(ada)
    assert not await run_briefly(net, "ada", where)
    await run_briefly(net, "copy", where)
    assert await run_briefly(net, "ada", where)
    assert not await run_briefly(net, "later", where)  # a backup does not carry it along


async def test_an_honest_restore_raises_no_alarm_though_the_old_clock_was_fast(net, where):
    ada, bea = await net.friends("ada", "bea", **where)
    await back_up(ada, net, "new")
    with home_of(ada).write():
        Profile.of(home_of(ada).db).rotate(home_of(ada).db, time.time(), int(time.time()) + 3600)
    await ada.sync()
    await net.close(ada)
    ada = await net.open("new", name="ada", **where)
    await reaches(ada, await ada.send("bea", "restored"), "delivered")
    await rotate(ada)
    await bea.send("ada", "welcome back")
    assert await texts(ada, 1) == ["welcome back"]
    assert not is_alarmed(ada)


@pytest.mark.parametrize("store", ["sqlite", "postgres"])
async def test_a_relays_troubles_a_move_and_more_processes_raise_no_alarm(net, store):
    ada, bea = await net.friends("ada", "bea")
    second = await net.open("ada")

    async def still_well(word):
        await bea.send("ada", word)
        assert await texts(second, 1) == [word]
        assert not is_alarmed(second)
        assert not is_alarmed(bea)

    await rotate(ada)
    await still_well("rotated")
    await net.relay.stop()  # which ends every login, as a PostgreSQL relay does on its own
    await net.relay.start()
    await still_well("restarted")
    await net.close(ada)
    await still_well("taken over")
    if store == "sqlite":
        await net.relay.stop()
        net.relay.lose_disk()
        await net.relay.start()
        await still_well("lost its disk")
    for relay in (await net.add_relay(), net.relay):
        change(home_of(second), Settings(relay=relay.url))
        await still_well("moved")


async def test_keys_rotate_while_the_relay_is_away_and_no_mail_is_lost(net):
    ada, bea = await net.friends("ada", "bea")
    first = card_of(ada)
    await net.close(ada)
    sent = await bea.send("ada", "sealed to the first keys")
    await reaches(bea, sent, "sent")
    await net.relay.stop()
    ada = await net.open("ada")
    for days, rotates in [(29, False), (1, True), (30, True), (30, True)]:
        card = card_of(ada)
        home_of(ada).db.run("UPDATE profile SET rotated_at = rotated_at - ?", days * limits.DAY)
        await net.close(ada)
        ada = await net.open("ada")
        with pytest.raises(Exception, match="cannot be reached"):
            await ada.sync()
        assert (card_of(ada).header != card.header) == rotates
    assert first.header not in Profile.of(home_of(ada).db).identity.keys_by_header
    assert card_of(ada).serial == first.serial + 3  # so it would still notice a second copy
    await net.relay.start()
    assert await texts(ada, 1, timeout=40) == ["sealed to the first keys"]
    assert not is_alarmed(ada)
