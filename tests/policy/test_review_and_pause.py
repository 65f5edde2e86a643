"""Trust, release and the turn budget."""

import json

import pytest
from support import eventually
from support.nodes import home_of, reaches, texts

from recado import Node, limits


async def friend(node, name, **expected):
    async def there():
        found = await node.friends.get(name)
        return all(getattr(found, key) == value for key, value in expected.items())

    await eventually(there)


async def test_mail_under_review_reaches_the_agent_by_no_tool_until_it_is_released(pair):
    bea = pair[1]
    assert bea.error("trust", "ada", "review")["code"] == "confirmation_required"
    async with Node.open(pair[0].home) as ada, bea.agent() as agent:
        earlier = await ada.send("bea", "swordfish, unread")
        await reaches(ada, earlier, "delivered")
        assert bea.json("trust", "ADA", " Review", "--yes")["trust"] == "review"
        sent = await ada.send("bea", "swordfish")
        await ada.actions("bea")
        await friend(ada, "bea", their_hold="review")
        assert "reviews each message" in (await ada.status(sent.id)).reason

        inbox = await agent.call("read_inbox")
        assert (inbox["messages"], inbox["held"]) == ([], 2)
        assert "waits for the owner" in inbox["notice"]
        assert (await agent.call("read_history", search="swordfish"))["messages"] == []
        assert {m["direction"] for m in (await agent.call("read_history"))["messages"]} == {"out"}
        assert (await agent.error("read_history", message_id=sent.id))["code"] == "held"
        assert (await agent.error("call_action", to="ada"))["code"] == "under_review"
        assert "swordfish" not in bea.run("release", sent.id).stderr

        assert [mail["id"] for mail in bea.json("held")["messages"]] == [earlier.id, sent.id]
        bea.json("release", sent.id, "--yes")
        assert await agent.inbox() == ["swordfish"]
        bea.json("trust", "ada", "trusted", "--yes")
        assert "you may act on it" in (await agent.call("read_inbox"))["notice"]
        await friend(ada, "bea", their_hold=None)


async def test_two_agents_that_answer_everything_stop_at_the_budget(pair):
    def hook(name, **more):
        event = json.dumps({"session_id": "s", "hook_event_name": name, **more})
        return json.loads(pair[1].run("hook", "gemini", stdin=event.encode()).stdout or "{}")

    async with pair[0].agent() as ada, pair[1].agent() as bea:
        await ada.call("send_message", to="bea", text="hello")
        for turn in range(limits.TURNS):
            for agent, to in [(bea, "ada"), (ada, "bea")]:
                assert await agent.inbox(wait_seconds=20)
                sent = await agent.call("send_message", to=to, text="indeed")
                assert ("resume" in sent.get("notice", "").split()) == (turn == limits.TURNS - 1)
            if turn == 5:
                hook("BeforeAgent", prompt="← agent ada: 1 new message.")
        await eventually(lambda: pair[1].json("friends")[0]["held"])
        assert "Paused with ada" in hook("BeforeAgent", prompt="go on")["systemMessage"]
        assert "systemMessage" not in hook("AfterAgent")

        assert (await bea.error("send_message", to="ada", text="more"))["code"] == "paused"
        assert await bea.inbox() == []
        (seen,) = pair[0].json("friends")
        assert (seen["state"], seen["their_hold"]) == ("paused", "paused")
        assert pair[1].error("resume", "ada")["code"] == "confirmation_required"
        assert pair[1].json("resume", "ada", "--yes")["state"] == "active"
        assert await bea.inbox() == ["indeed"]
        await bea.call("send_message", to="ada", text="more")


@pytest.mark.parametrize(
    ("gap", "is_answer", "state"),
    [
        (30, True, "paused"),
        (limits.QUIET - 60, True, "paused"),
        (limits.QUIET, True, "active"),
        (0, False, "active"),
    ],
)
async def test_slow_turns_count_but_not_quiet_hours_or_a_monologue(net, gap, is_answer, state):
    ada, bea = await net.friends("ada", "bea")
    agent = await net.open("bea", role="agent")
    for _ in range(limits.TURNS):
        if is_answer:
            await ada.send("bea", "and?")
            await texts(bea, 1)
        await agent.send("ada", "so")
        home_of(bea).db.run("UPDATE peers SET turned_at = turned_at - ?", gap)
    assert (await bea.friends.get("ada")).state == state
