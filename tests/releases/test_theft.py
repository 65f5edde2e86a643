"""A second copy, and retiring, beside a release."""

from support import eventually
from support.nodes import becomes, befriend, home_of

from recado import Node
from recado.contacts import retiring
from recado.store import second_copy
from releases.driving import tell


async def test_a_released_friend_gets_a_goodbye_and_the_owner_learns_that(net, released):
    ada, bea = await net.open("ada"), await released.open("bea", net.relay.url)
    await befriend(bea, ada)
    assert await retiring.retire(home_of(ada)) == ["bea"]
    await becomes(bea, "ada", "removed")
    assert [each.outcome for each in retiring.notices(home_of(ada).db)] == ["goodbye_only"]


async def test_a_released_process_is_no_second_copy_but_a_restored_backup_is(
    net, release, released, tmp_path
):
    async with release.relay(tmp_path / "released.db") as url:
        old, bea = await released.open("ada", url), await net.open("bea", relay=url)
        await befriend(old, bea)
        await old.backup(tmp_path / "ada.backup")
        ada = await net.open("ada", relay=url)
        await tell(bea, ada, "with both")
        await net.close(ada)
        await tell(bea, old, "with the release alone")
        ada = await net.open("ada", relay=url)
        await tell(bea, ada, "with both again")
        assert second_copy.seen_at(home_of(ada).db) is None

        Node.restore(tmp_path / "ada.backup", tmp_path / "copy")
        copy = await net.open("copy", name="ada", relay=url)
        await eventually(lambda: all(second_copy.seen_at(home_of(n).db) for n in (ada, copy)))
