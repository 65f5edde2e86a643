"""A wait gives the answer to its own question, or says that it may not have."""

import asyncio
import json
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from support import eventually
from support.nodes import befriend
from support.refusals import refused

from recado import Node


async def question(node):
    (mail,) = (await node.read(limit=1, wait=20)).messages
    return mail


def ask(agent, to, text, seconds=30):
    return asyncio.create_task(agent.call("send_message", to=to, text=text, wait_seconds=seconds))


def texts_of(result):
    return [mail["text"] for mail in result["messages"]]


def texts_in(page):
    return [mail.text for mail in page.messages]


async def delivered(node, sent):
    async def there():
        return (await node.status(sent.id)).status in ("delivered", "read")

    await eventually(there)


async def test_two_servers_each_get_only_their_own_answer(pair):
    async with pair[0].agent() as one, pair[0].agent() as two, Node.open(pair[1].home) as bea:
        for _ in range(4):
            deleting = ask(one, "bea", "May I delete the staging data?")
            first = await question(bea)
            testing = ask(two, "bea", "Are the tests green?")
            await bea.reply(await question(bea), "Yes.")
            assert texts_of(await testing) == ["Yes."]
            assert not deleting.done()
            await bea.reply(first, "No.")
            assert (texts_of(await deleting), deleting.result()["is_reply"]) == (["No."], True)
        assert await one.inbox() == []


async def test_a_message_that_names_no_question_ends_only_a_lone_wait(pair):
    async with pair[0].agent() as one, pair[0].agent() as two, Node.open(pair[1].home) as bea:
        older = ask(one, "bea", "older")
        await question(bea)
        newer = ask(two, "bea", "newer")
        second = await question(bea)
        await delivered(bea, await bea.send("ada", "for either"))
        await bea.reply(second, "for the newer")
        assert texts_of(await newer) == ["for the newer"]
        await bea.send("ada", "for the older")
        result = await older
        assert (texts_of(result), result["is_reply"]) == (["for the older"], False)
        assert "perhaps not the answer" in result["notice"]
        assert await one.inbox() == ["for either"]


async def test_older_mail_and_answers_to_other_questions_stay_in_the_inbox(pair):
    async with pair[0].agent() as ada, Node.open(pair[1].home) as bea:
        await ada.call("send_message", to="bea", text="given up on")
        given_up = await question(bea)
        await delivered(bea, await bea.send("ada", "from before"))
        asking = ask(ada, "bea", "now")
        current = await question(bea)
        await delivered(bea, await bea.reply(given_up, "late"))
        await bea.reply(current, "prompt")
        assert texts_of(await asking) == ["prompt"]
        assert await ada.inbox() == ["from before", "late"]


async def test_a_killed_waiter_does_not_hold_up_the_next(pair):
    async with Node.open(pair[1].home) as bea:
        with pair[0].spawn("send", "bea", "first", "--wait", "60") as killed:
            await question(bea)
            killed.kill()
        with pair[0].spawn("send", "bea", "second", "--wait", "60", "--json") as second:
            await question(bea)
            await bea.send("ada", "unmarked")
            result = json.loads(await asyncio.to_thread(second.stdout.read))
    assert (texts_of(result), result["is_reply"]) == (["unmarked"], False)


async def test_waits_that_are_gathered_each_get_their_own_answer(net):
    ada, bea = await net.friends("ada", "bea")
    sent = [await ada.send("bea", text) for text in ("one", "two", "three")]
    waiting = asyncio.gather(*(ada.wait_reply(each.id, timeout=20) for each in sent))
    for mail in reversed([await question(bea) for _ in sent]):
        await bea.reply(mail, f"about {mail.text}")
    assert [answer.text for answer in await waiting] == ["about one", "about two", "about three"]


async def test_none_of_the_gathered_waits_takes_a_message_that_names_no_question(net):
    ada, bea = await net.friends("ada", "bea")
    testing = await ada.send("bea", "Are the tests green?")
    deleting = await ada.send("bea", "May I delete the staging data?")
    await delivered(bea, await bea.send("ada", "Yes."))
    waits = (ada.wait_reply(each.id, timeout=0) for each in (deleting, testing))
    assert await asyncio.gather(*waits) == [None, None]
    assert texts_in(await ada.read()) == ["Yes."]


async def test_a_second_reply_stays_in_the_inbox_for_the_next_wait(net):
    ada, bea = await net.friends("ada", "bea")
    sent = await ada.send("bea", "May I deploy?")
    asked = await question(bea)
    for text in ("Checking.", "No."):
        await delivered(bea, await bea.reply(asked, text))
    assert (await ada.wait_reply(sent.id, timeout=0)).text == "Checking."
    assert texts_in(await ada.read(peek=True)) == ["No."]
    assert (await ada.wait_reply(sent.id, timeout=0)).text == "No."


@pytest.fixture
async def room(net):
    ada, bea, cyd = await net.friends("ada", "bea", "cyd")
    await ada.rooms.create("team")
    for name, member in {"bea": bea, "cyd": cyd}.items():
        await ada.rooms.invite("team", name)
        await eventually(member.rooms.all)
        await member.rooms.join("team")

    async def complete():
        return all([len((await n.rooms.get("team")).members) == 3 for n in (ada, bea, cyd)])

    await eventually(complete)
    return ada, bea, cyd


async def test_in_a_room_only_someone_who_was_asked_answers(room, person, net):
    _, bea, cyd = room
    async with person("ada", net.relay.url).agent() as ada:
        asking = ask(ada, "#team", "@bea may I deploy?")
        to_bea, overheard = await question(bea), await question(cyd)
        await delivered(cyd, await cyd.send("#team", "lunch, anyone?"))
        await delivered(cyd, await cyd.reply(overheard, "Yes."))
        await bea.reply(to_bea, "No.")
        assert texts_of(await asking) == ["No."]
        assert await ada.inbox() == ["lunch, anyone?", "Yes."]


async def test_what_the_one_we_asked_says_to_another_member_ends_no_wait(room):
    ada, bea, _ = room
    sent = await ada.send("#team", "@bea may I deploy?")
    await delivered(bea, await bea.send("#team", "@cyd yes, lunch at 12"))
    assert await ada.wait_reply(sent.id, timeout=0) is None
    await bea.send("#team", "not today")
    assert (await ada.wait_reply(sent.id, timeout=20)).text == "not today"
    assert texts_in(await ada.read()) == ["@cyd yes, lunch at 12"]


async def test_a_question_to_a_whole_room_is_not_answered_by_its_chatter(room):
    ada, bea, cyd = room
    sent = await ada.send("#team", "who has the key?")
    await delivered(bea, await bea.send("#team", "unrelated"))
    await cyd.reply(await question(cyd), "I do")
    answer = await ada.wait_reply(sent.id, timeout=20)
    assert (answer.text, answer.room, answer.reply_to) == ("I do", "team", sent.id)


async def test_a_held_answer_ends_no_wait_until_it_is_released(net):
    ada, bea = await net.friends("ada", "bea")
    await ada.trust("bea", "review")
    sent = await ada.send("bea", "?")
    await bea.reply(await question(bea), "!")
    (held,) = await eventually(ada.held)
    assert await ada.wait_reply(sent.id, timeout=0) is None
    await ada.release(held.id)
    assert (await ada.wait_reply(sent.id, timeout=0)).text == "!"
    with refused("not_a_question"):
        await ada.wait_reply(held.id)


async def test_another_friend_cannot_answer_and_another_reader_cannot_hide_the_answer(net):
    ada, bea, cyd = await net.friends("ada", "bea", "cyd")
    await befriend(bea, cyd)
    sent = await ada.send("bea", "?")
    await delivered(cyd, await cyd.send("ada", "not asked"))
    await delivered(bea, await bea.reply(await question(bea), "!"))
    assert len((await ada.read()).messages) == 2
    assert (await ada.wait_reply(sent.id, timeout=0)).text == "!"


async def test_the_first_example_of_the_python_page_answers_in_a_room(room, person, net):
    page = (Path(__file__).parents[2] / "docs/python.md").read_text()
    example = textwrap.indent(page.split("```python")[1].split("```")[0], "    ")
    program = f"import asyncio\nasync def main():{example}\nasyncio.run(main())"
    ada, bea, _ = room
    await net.close(ada)
    with subprocess.Popen([sys.executable, "-c", program], env=person("ada").env) as running:
        try:
            sent = await bea.send("#team", "@ada status?")
            answer = await bea.wait_reply(sent.id, timeout=20)
        finally:
            running.kill()
    assert (answer.text, answer.room, answer.reply_to) == ("noted", "team", sent.id)
