"""Friends, rooms, members and ids, named as they are pasted."""

import unicodedata

import pytest
from support import eventually
from support.nodes import befriend, home_of
from support.refusals import refused

from recado.calls.client import split_address
from recado.contacts import resolve
from recado.protocol import pasted

FORMS = [
    *["@{}", "**{}**", "_{}_", "~~{}~~", '"{}"', "{},", "{}.", "`@{}`:", "**@{}**,", "\\_{}\\_"],
    *["\uff20{}", "「{}」。", "«\u00a0{}\u00a0»", "\u200e{}\u200b", "> {}", "<@U123|{}>"],
    "[@{}](https://chat.example.com/u/1)",
]


@pytest.mark.parametrize("name", ["bea", "Zoë", "小明", "सीता", "my_bot-2"])
async def test_a_friend_is_found_however_the_name_is_wrapped(net, name):
    ada, _ = await net.friends("ada", "bea")
    await ada.friends.rename("bea", name)
    for form in FORMS:
        typed = form.format(unicodedata.normalize("NFD", name.upper()))
        assert (await ada.friends.get(typed)).name == name
    await ada.send(f"@{name}", "hello")


async def test_an_exact_name_wins_and_no_other_friend_is_guessed(net):
    ada, *_ = await net.friends("ada", "bea", "cid", "dan")
    await ada.friends.rename("cid", "_bea_")
    await ada.friends.rename("dan", "bea.")
    meant = {
        "_bea_": "_bea_",
        "**_bea_**,": "_bea_",
        "bea.": "bea.",
        "@bea.": "bea.",
        "*bea*.": "bea",
    }
    assert {typed: (await ada.friends.get(typed)).name for typed in meant} == meant
    for typed in ("_bea", "bea-", "bea+", "not bea", "bea, cid", "bea@example.com", "@", ""):
        with refused("unknown_friend"):
            await ada.friends.get(typed)


async def test_a_friend_is_found_by_an_address_in_a_sentence(net):
    ada, *others = await net.friends("ada", "bea", "cid")
    bea, cid = [(await other.whoami()).address for other in others]
    assert (await ada.friends.get(f"Write to {bea}, please")).name == "bea"
    with refused("bad_quote", "more than one"):
        await ada.friends.get(f"{bea} {cid}")
    link = (await ada.friends.invite()).link
    with refused("unknown_friend", "'recado:…'"):
        await ada.friends.get(link)


async def test_a_link_and_a_requests_id_are_taken_from_a_sentence(net):
    ada, bea, cid = [await net.open(name) for name in ("ada", "bea", "cid")]
    await ada.sync()
    link = (await ada.friends.invite()).link
    assert (await bea.friends.add(f"My link: **{link}**!", name="@Ada")).name == "Ada"
    await cid.friends.add(f"recado add {(await ada.whoami()).address}")
    (request,) = await eventually(ada.friends.requests)
    assert (await ada.friends.accept(f"request **{request.id.upper()}**")).name == "cid"


async def test_rooms_and_members(net):
    ada, bea = await net.friends("ada", "bea")
    await befriend(ada, await net.open("cid"))
    assert (await ada.rooms.create("**\uff03team**")).name == "team"
    await ada.rooms.create("_team_")
    db = home_of(ada).db
    for typed in ("**#team**", "\uff03TEAM", "#team,", "_#team_", "<#C123|team>", "\\#team"):
        assert resolve.conversation(db, typed).name == "#team"
        assert (await ada.rooms.get(typed)).name == "team"
    assert resolve.conversation(db, "`#_team_`").name == "#_team_"

    for guest in ("@bea", "@cid"):
        await ada.rooms.invite('"team"', guest)
    await ada.rooms.remove("team", "**@cid**")  # who is only invited
    await eventually(bea.rooms.all)
    await bea.rooms.join("「team」")

    async def has_joined():
        return "bea" in (await ada.rooms.get("team")).members

    await eventually(has_joined)
    assert (await ada.rooms.remove("team", "\uff20Bea,")).members == ["ada"]


async def test_jobs_and_listings(net):
    ada, bea = await net.friends("ada", "bea")
    listing = await bea.directory.publish("Reviews", skills=["review"])
    await ada.directory.search("Reviews")
    job = await ada.jobs.offer(f"listing `{listing.id}`", title="Review", scope="All of it")
    assert (await ada.jobs.get(f"**{job.id[:8]}**,")).id == job.id
    assert (await bea.directory.withdraw(f"「{listing.id}」")).id == listing.id


@pytest.mark.parametrize(
    ("text", "mentioned"),
    [
        ("_@bea_ and ~~@all~~", {"bea", "all"}),
        ("\uff20Bea、お願い", {"bea"}),
        ("请@bea看一下", {"bea"}),
        ("@小明你好", {"小明"}),
        ("@सीता, hello", {"सीता"}),
        ("@Zoe\u0308?", {"zoë"}),
        ("@\u2068bea\u2069", {"bea"}),
        ("@bea-2.", {"bea-2"}),
        ("@bea\\-2", {"bea-2"}),
        ("cid@bea.com @beatrice @bea.x @bea-3 @@bea", set()),
    ],
)
def test_mentions(text, mentioned):
    assert pasted.mentions(text, {"all", "bea", "bea-2", "小明", "सीता", "zoë"}) == mentioned


def test_a_friends_agent():
    for typed in ("bea/shop", "`bea/shop`", "**bea/shop**."):
        assert split_address(typed) == ("bea", "shop")
    assert split_address("bea/shop!") == ("bea", "shop!")
