"""Threads, open questions, and rooms that keep moving."""

import asyncio

import pytest
from support import eventually
from support.evidence import value
from support.nodes import befriend, home_of, reaches, texts
from support.refusals import refused

from recado.messages import text
from recado.protocol.batch import Item
from recado.protocol.wire import encode
from recado.store import arrivals, inbox


async def open_ones(node):
    found = await node.questions()
    return [[mail.text for mail in part] for part in (found.waiting_on_us, found.waiting_on_them)]


async def test_after_five_questions_both_sides_know_which_two_were_answered(net):
    ada, bea = await net.friends("ada", "bea")
    sent = [await ada.send("bea", f"q{n}\nin detail", ask=True) for n in range(5)]
    await ada.send("bea", "by the way")
    await ada.send("bea", "any news?", reply_to=sent[0].id)
    await texts(bea, 7)
    for n in (3, 1):
        await bea.send("ada", f"a{n}", reply_to=sent[n].id)
    answers = [(await ada.wait_reply(sent[n].id)) for n in (3, 1)]
    assert [(mail.text, mail.quoted) for mail in answers] == [("a3", "q3"), ("a1", "q1")]
    left = [f"q{n}\nin detail" for n in (0, 2, 4)]
    assert (await open_ones(ada), await open_ones(bea)) == ([[], left], [left, []])

    await ada.reply(answers[0], "thanks")
    (thanks,) = (await bea.read(wait=20)).messages
    for node, id in ((ada, sent[3].id), (bea, thanks.id)):
        assert [mail.text for mail in await node.thread(id)] == ["q3\nin detail", "a3", "thanks"]
    await ada.friends.remove("bea")
    assert await open_ones(ada) == [[], []]


async def test_what_is_held_is_neither_quoted_nor_owed_for_an_agent(net):
    ada, bea = await net.friends("ada", "bea")
    agent = await net.open("ada", role="agent")
    await ada.trust("bea", "review")
    held = await bea.send("ada", "unreviewed", ask=True)
    follow_up = await bea.send("ada", "harmless", reply_to=held.id)
    await reaches(bea, follow_up, "delivered")
    await ada.release(follow_up.id)
    assert [(mail.text, mail.quoted) for mail in await agent.thread(follow_up.id)] == [
        ("harmless", None)
    ]
    assert (await open_ones(agent), await open_ones(ada)) == ([[], []], [["unreviewed"], []])


async def test_a_wait_hears_an_answer_that_another_reader_took_first(net):
    _, bea = await net.friends("ada", "bea")
    owner = await net.open_service("ada")
    asking = asyncio.create_task(owner.exchange("bea", "Ready?", None, (), wait=20))
    await texts(bea, 1)
    assert await open_ones(bea) == [["Ready?"], []]
    home = owner.home
    with home.write():  # it comes and is read, with no turn for the wait in between
        new = arrivals.store(home.db, 1, [Item(bytes(16), "text", 1, encode(text.Text("Yes.")))])
        home.registry.kinds["text"].on_arrival(home, 1, new)
        inbox.remove(home.db, [new[0][0]])
    assert [mail.text for mail in (await asking).answer.messages] == ["Yes."]


@pytest.fixture
async def team(net):
    """Ada's room, with Bea and Quin."""
    ada, *others = await net.friends("ada", "bea", "quin")
    await ada.rooms.create("team")
    for name, node in zip(("bea", "quin"), others, strict=True):
        await ada.rooms.invite("team", name)
        await eventually(node.rooms.all)
        await node.rooms.join("team")
    for node in others:
        await has(node, lambda room: len(room.fingerprints) == 3)
    return ada, *others


async def has(node, quality):
    async def look():
        return quality(await node.rooms.get("team"))

    await eventually(look)


def would_wake(node):
    return [news.unread for news in inbox.unannounced(home_of(node).db)]


async def test_in_a_room_a_reply_wakes_the_one_it_answers_and_closes_the_question(team):
    ada, bea, quin = team
    asked = await bea.send("#team", "Who has the schema?", ask=True)
    await reaches(bea, asked, "delivered")
    assert await open_ones(ada) == await open_ones(quin) == [["Who has the schema?"], []]
    await reaches(quin, await quin.send("#team", "I do.", reply_to=asked.id), "delivered")
    assert (would_wake(bea), would_wake(ada)) == ([1], [])
    assert [await open_ones(node) for node in team] == [[[], []]] * 3
    await reaches(bea, await bea.send("#team", "请@quin看一下", ask=True), "delivered")
    assert (await open_ones(ada), would_wake(quin)) == ([[], []], [1])


async def test_a_reply_that_overtakes_its_question_joins_its_thread(team):
    ada, *_ = team
    home, ids = home_of(ada), [bytes([n]) * 16 for n in range(3)]
    bea, quin = [id for (id,) in home.db.run("SELECT id FROM peers WHERE hall != id")]
    said = [
        (bea, text.Text("question", asks=True)),
        (quin, text.Text("answer", ids[0])),
        (bea, text.Text("thanks", ids[1])),
    ]
    for id, (peer, content) in reversed(list(zip(ids, said, strict=True))):
        with home.write():
            new = arrivals.store(home.db, peer, [Item(id, "text", 1, encode(content))])
            home.registry.kinds["text"].on_arrival(home, peer, new)
    assert [len(await ada.thread(id.hex())) for id in ids] == [3, 3, 3]
    assert await open_ones(ada) == [[], []]


async def test_a_mention_that_matches_nobody_is_reported(team):
    ada, *_ = team
    warning = (await ada.send("#team", "@qiun, and @bea: have a look")).warning
    assert "@qiun," in warning
    assert "bea, quin" in warning
    for fine in ("@Quin!", "@all", "@ada", "ada@example.com", "`@cache`", "npm i @types/node"):
        assert (await ada.send("#team", fine)).warning is None


async def test_a_room_has_a_topic_and_gives_each_members_address(team):
    ada, bea, quin = team
    await ada.rooms.set_topic("team", "The v2\nmigration")
    await has(bea, lambda room: room.topic == "The v2 migration")
    with refused("not_the_owner"):
        await bea.rooms.set_topic("team", "Mine")
    await ada.rooms.hand_over("team", "bea")
    await has(bea, lambda room: room.owner == "bea")
    room = await bea.rooms.get("team")
    assert (room.topic, room.addresses["quin"]) == (
        "The v2 migration",
        (await quin.whoami()).address,
    )


async def test_an_invitation_is_mail_and_earlier_messages_are_passed_on_in_the_open(
    team, net, tmp_path
):
    ada, bea, quin = team
    dan = await net.open("dan")
    await befriend(ada, dan)
    await dan.trust("ada", "trusted")
    await ada.friends.rename("bea", "my-secret-name-for-her")
    await reaches(ada, await ada.send("#team", "too old"), "delivered")
    for node, name in ((ada, "ours"), (bea, "hers")):
        (file := tmp_path / name).write_text(name)
        sent = await node.send("#team", f"@all {name}", files=[file], ask=True)
        await reaches(node, sent, "delivered")
        for reader in {ada, bea, quin} - {node}:
            await reader.save(sent.id, tmp_path / "saved")
    await eventually(lambda: not value(tmp_path / "ada", "SELECT count(*) FROM uploads"))
    await quin.read()

    await ada.rooms.invite("team", "dan", history=2)
    (invitation,) = (await dan.read(wait=20, peek=True)).messages
    assert (invitation.kind, invitation.sender, would_wake(dan)) == ("invitation", "ada", [1])
    assert "#team" in invitation.text
    await dan.rooms.join("team")
    await eventually(lambda: value(tmp_path / "dan", "SELECT count(*) = 3 FROM unread"))
    assert (would_wake(dan), await open_ones(dan)) == ([], [[], []])
    *passed, _ = (await dan.read()).messages
    assert [(mail.sender, mail.passed_on, mail.text, mail.trust) for mail in passed] == [
        ("ada", "ada", "@all ours", "normal"),
        ("ada", "bea", "@all hers", "normal"),
    ]
    saved = [await dan.save(mail.id, tmp_path / "dans") for mail in passed]
    assert [path.read_text() for (path,) in saved] == ["ours", "hers"]
    assert await texts(quin, 1) == ["I have passed on 2 of this room's earlier messages to dan."]
