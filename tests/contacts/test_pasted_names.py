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


async def test_only_the_owner_can_give_a_friend_a_name_that_looks_wrapped(net):
    ada, bea = await net.friends("ada", "bea")
    await befriend(ada, other := await net.open("other", name="_bea_"))
    assert (await ada.friends.get("_bea_")).quote == (await bea.whoami()).quote
    await ada.friends.rename("bea-2", "_bea_")
    assert (await ada.friends.get("_bea_")).quote == (await other.whoami()).quote


@pytest.mark.parametrize("form", ["bea ({})", "bea, not {}", "**@Bea** {}"])
async def test_one_friends_name_with_anothers_quote_is_refused(net, form):
    ada, *others = await net.friends("ada", "bea", "cid")
    bea, cid = [(await other.whoami()).quote for other in others]
    assert (await ada.friends.get(form.format(bea))).name == "bea"
    with refused("ambiguous_quote"):
        await ada.send(form.format(cid), "for one of you")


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


@pytest.fixture
async def quotes(net):
    """Those of Bea and Cid, who are in Ada's room `team`."""
    ada, bea, cid = await net.friends("ada", "bea", "cid")
    await ada.rooms.create("team")
    for name, member in {"bea": bea, "cid": cid}.items():
        await ada.rooms.invite("team", name)
        await eventually(member.rooms.all)
        await member.rooms.join("team")

    async def have_joined():
        return len((await ada.rooms.get("team")).members) == 3

    await eventually(have_joined)
    return {"bea": (await bea.whoami()).quote, "cid": (await cid.whoami()).quote}


def accepting(dialogs):
    def dialog(question):
        dialogs.append(question.message)
        return "accept"

    return dialog


@pytest.mark.parametrize("form", ["<@bea|cid>", "[cid](bea)", "cid ({cid})"])
async def test_the_owner_is_asked_about_the_member_who_gets_the_room(net, person, quotes, form):
    dialogs = []
    async with person("ada", net.relay.url).agent(dialog=accepting(dialogs)) as ada:
        room = await ada.call(
            "rooms", action="hand_over", name="team", member=form.format(**quotes)
        )
    (asked,) = dialogs
    assert f"Make cid ({quotes['cid']}) the owner" in asked
    assert room["owner"] == "cid"


async def test_one_members_name_with_anothers_quote_is_refused(net, person, quotes):
    dialogs, member = [], f"bea ({quotes['cid']})"
    async with person("ada", net.relay.url).agent(dialog=accepting(dialogs)) as ada:
        for action in ("hand_over", "remove"):
            error = await ada.error("rooms", action=action, name="team", member=member)
            assert error["code"] == "ambiguous_quote"
        (room,) = (await ada.call("rooms"))["rooms"]
    assert (dialogs, room["owner"], len(room["members"])) == ([], "ada", 3)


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
