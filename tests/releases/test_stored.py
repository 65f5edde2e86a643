"""Today's code opens what a release stored, finds all of it, and carries on from there.

The release writes it all during the test. tests/formats/ holds files that were written once.
"""

from types import SimpleNamespace

import pytest
from support import on_both_stores
from support.nodes import becomes, befriend, reaches, texts
from support.release import TODAY

from releases.driving import agree, complete, make_room, read_all, saved, shows, tell, trimmed


@pytest.fixture
async def stored(release, released, store, tmp_path, request):
    """Homes, a backup and a relay's database, as the release left them. Nothing has them open."""
    db = tmp_path / "relay.db"
    if store == "postgres":
        db = request.getfixturevalue("postgres").new_database()

    async with release.relay(db) as url:
        ada, bea, cyd, dan = [await released.open(n, url) for n in ("ada", "bea", "cyd", "dan")]
        await befriend(ada, bea)
        await befriend(bea, cyd)
        await dan.friends.add((await bea.whoami()).quote, note="Remember me?")
        await shows(bea.friends.requests, name="dan")
        invite = await ada.friends.invite()

        await make_room(ada, bea)
        await ada.send("#den", "to the room")
        await bea.expose("calc", to=["ada"])
        await ada.bus.ask("bea/calc", "divide", {"a": 1, "b": 2})
        listing = await bea.directory.publish("Translations", skills=["portuguese"])
        done_job = await agree(ada, bea, "Done")
        await bea.jobs.deliver(done_job, "the first page")
        await complete(ada, bea, done_job)
        open_job = await agree(ada, bea, "Open")
        await bea.jobs.deliver(open_job, "a draft")

        await read_all(ada, bea)
        await tell(ada, bea, "read long ago")
        await reaches(ada, await ada.send("bea", "unread"), "delivered")
        await bea.trust("cyd", "review")
        held = await cyd.send("bea", "held")
        await shows(bea.held, id=held.id)
        for node in (bea, cyd, dan):
            await node.close()

        await reaches(ada, await ada.send("bea", "at the relay"), "sent")
        (tmp_path / "report.txt").write_bytes(b"three pages")
        with_file = await ada.send("bea", "with a file", files=[tmp_path / "report.txt"])
        await reaches(ada, with_file, "sent")

    # With the relay gone, nothing changes between this look and the one that today's code takes.
    queued = await ada.send("bea", "queued")
    bea = await released.open("bea", url)
    contents = {}
    await bea.backup(tmp_path / "bea.backup")
    for name, node in [("ada", ada), ("bea", bea)]:
        contents[name] = await contents_of(node, done_job)
        await node.close()
    grants = release.person(tmp_path / "bea", url).json("grants")

    # A comparison of two empty lists would prove nothing.
    statuses = [mail.status for mail in contents["ada"]["history"][-5:]]
    assert statuses == ["read", "delivered", "sent", "sent", "queued"]
    assert [part for part, found in contents["bea"].items() if not found] == []
    assert [mail.text for mail in contents["bea"]["unread"]] == ["unread"]
    assert [grant["action"] for grant in grants] == ["divide"]
    return SimpleNamespace(
        db=db,
        url=url,
        contents=contents,
        grants=grants,
        invite=invite,
        listing=listing,
        done_job=done_job,
        open_job=open_job,
        held=held,
        with_file=with_file,
        queued=queued,
    )


async def contents_of(node, done_job):
    """Give all that a node shows of its home, and change none of it."""
    return {
        "identity": await node.whoami(),
        "friends": await node.friends.all(),
        "requests": await node.friends.requests(),
        "history": await node.history(limit=1000),
        "search": await node.history(search="long ago"),
        "unread": (await node.read(peek=True)).messages,
        "held": await node.held(),
        "rooms": await node.rooms.all(),
        "jobs": await node.jobs.all(),
        "receipt": await node.jobs.receipt(done_job),
        "listings": await node.directory.mine(),
    }


async def assert_whole(today, name, stored):
    node = await today.open(name, stored.url)
    before = stored.contents[name]
    assert trimmed(await contents_of(node, stored.done_job), before) == before
    await node.close()


async def assert_work_goes_on(ada, bea, stored):
    await reaches(ada, stored.queued, "read")
    await bea.release(stored.held.id)
    assert await texts(bea, 1) == ["held"]
    await tell(ada, bea, "after the upgrade")
    await tell(bea, ada, "so I see")
    await bea.send("#den", "still a room")
    assert await texts(ada, 1) == ["still a room"]
    await complete(ada, bea, stored.open_job)
    assert (await ada.jobs.verify(await bea.jobs.receipt(stored.open_job))).terms.title == "Open"


@on_both_stores
async def test_homes_and_a_relay_database(stored, today, tmp_path):
    await assert_whole(today, "ada", stored)
    await assert_whole(today, "bea", stored)
    grants = TODAY.person(tmp_path / "bea", stored.url).json("grants")
    assert trimmed(grants, stored.grants) == stored.grants

    async with TODAY.relay(stored.db, stored.url) as url:
        # Their authors are still away, so these can only come out of the relay's database.
        eve = await today.open("eve", url)
        assert trimmed(await eve.directory.search(), [stored.listing]) == [stored.listing]
        bea = await today.open("bea", url)
        assert await texts(bea, 3) == ["unread", "at the relay", "with a file"]
        files = await saved(bea, stored.with_file.id, tmp_path / "saved")
        assert files == {"report.txt": b"three pages"}

        ada = await today.open("ada", url)
        assert await texts(bea, 1) == ["queued"]
        await assert_work_goes_on(ada, bea, stored)

        await eve.friends.add(stored.invite.link, name="ada")
        await becomes(eve, "ada", "active")
        dan = await today.open("dan", url)
        await bea.friends.accept(stored.contents["bea"]["requests"][0].id)
        await shows(dan.friends.all, state="active")


async def test_a_backup(stored, released, today, tmp_path):
    (tmp_path / "bea").rename(tmp_path / "lost")
    await today.home("bea").restore(tmp_path / "bea.backup")
    await assert_whole(today, "bea", stored)
    grants = TODAY.person(tmp_path / "bea", stored.url).json("grants")
    assert trimmed(grants, stored.grants) == stored.grants

    async with TODAY.relay(stored.db, stored.url) as url:
        bea = await today.open("bea", url)
        ada = await released.open("ada", url)  # she has not upgraded, and must start over with bea
        assert await texts(bea, 4) == ["unread", "at the relay", "with a file", "queued"]
        await assert_work_goes_on(ada, bea, stored)
