"""Two real MCP servers and a real relay."""

import pytest
from mcp.types import ElicitResult
from support import eventually
from support.meddler import Meddler

from recado.util.escaping import spaced

BOTH_REVISIONS = pytest.mark.parametrize("mode", ["auto", "legacy"])


@BOTH_REVISIONS
async def test_strangers_become_friends_and_the_relay_learns_no_word(person, relay, mode):
    shown = []

    def accept(question):
        shown.append(question)
        return "accept"

    async with (
        Meddler().before(relay.url) as tap,
        person("Adalberta", tap.url).agent(dialog=accept, mode=mode) as ada,
        person("Beatrizinha", tap.url).agent(mode=mode) as bea,
    ):
        assert ada.client.protocol_version == {"auto": "2026-07-28", "legacy": "2025-11-25"}[mode]
        me, her = await ada.call("whoami"), await bea.call("whoami")
        asked = await bea.call("add_friend", quote=me["quote"], name="ada", note="about zebras")
        assert asked["state"] == "invited"
        early = await bea.call("send_message", to="ada", text="the quokka question")
        assert early["status"] == "queued"

        request = await ada.request()
        assert (request["name"], request["note"]) == ("Beatrizinha", "about zebras")
        assert await ada.inbox() == []
        assert (await ada.call("accept_friend", request_id=request["id"]))["state"] == "active"
        (question,) = shown
        assert spaced(me["fingerprint"]) in question.message
        assert spaced(her["fingerprint"]) in question.message
        assert question.requested_schema["required"] == ["answer"]
        choices = question.requested_schema["properties"]["answer"]["enum"]
        assert choices == ["later", "reject", "accept"]

        assert await ada.inbox(wait_seconds=20) == ["the quokka question"]
        await ada.call("send_message", to="beatrizinha", text="a wombat", reply_to=early["id"])
        (answer,) = (await bea.call("read_inbox", wait_seconds=20))["messages"]
        assert (answer["from"], answer["text"]) == ("ada", "a wombat")
        assert answer["reply_to"] == early["id"]
        await bea.sees(early, "read")

    seen = (bytes(tap.traffic) + relay.traces()).lower()
    assert bytes.fromhex(me["fingerprint"]) in bytes(tap.traffic)  # the tap does listen
    for secret in (b"adalberta", b"beatrizinha", b"zebras", b"quokka", b"wombat"):
        assert secret not in seen


@BOTH_REVISIONS
async def test_only_the_owners_answer_settles_a_request(person, mode):
    undecided = [
        "later",
        ElicitResult(action="decline"),
        ElicitResult(action="cancel"),
        ElicitResult(action="decline", content={"answer": "accept"}),
    ]
    unusable = [ElicitResult(action="accept", content={}), "yes"]
    answers = iter([*undecided, *unusable, "reject"])
    ada, bea = person("ada"), person("bea")
    async with ada.agent(dialog=lambda _: next(answers), mode=mode) as agent:
        bea.json("init")
        bea.json("add", (await agent.call("whoami"))["quote"])
        id = (await agent.request())["id"]
        for _ in undecided:
            assert (await agent.call("accept_friend", request_id=id))["state"] == "pending"
        for _ in unusable:
            assert (await agent.error("accept_friend", request_id=id))["code"] == "bad_answer"
        assert (await agent.call("list_friends"))["friends"] == []
        assert (await agent.call("accept_friend", request_id=id))["state"] == "removed"
        assert (await agent.call("list_friends"))["requests"] == []


@BOTH_REVISIONS
async def test_without_a_dialog_the_agent_cannot_accept(person, mode):
    ada, bea = person("ada"), person("bea")
    async with ada.agent(mode=mode) as agent:
        her = bea.json("init")
        bea.json("add", (await agent.call("whoami"))["quote"])
        id = (await agent.request())["id"]
        for smuggled in ({"answer": "accept"}, {"decision": {"answer": "accept"}}):
            error = await agent.error("accept_friend", request_id=id, **smuggled)
            assert error["code"] == "bad_arguments"
        assert (await agent.error("add_friend", quote=her["quote"]))["code"] == "request_pending"
        pending = await agent.call("accept_friend", request_id=id)
        assert pending["command"] == f"RECADO_HOME={ada.home} recado accept {id}"
        assert (await agent.call("list_friends"))["friends"] == []

        assert ada.json("accept", id, "--fingerprint", her["fingerprint"])["verified"]
        assert (await agent.call("list_friends"))["friends"][0]["state"] == "active"


async def test_mail_waits_for_a_friend_and_outlives_a_killed_relay(pair, relay):
    async with pair[0].agent() as ada:
        before = await ada.call("send_message", to="bea", text="before")
        assert before["status"] == "sent"
        relay.kill()
        during = await ada.call("send_message", to="bea", text="during")
        assert during["status"] == "queued"
        assert "cannot be reached" in during["notice"]
        relay.start()
        await ada.sees(during, "sent")
    async with pair[1].agent() as bea:
        assert await bea.inbox() == ["before", "during"]


async def test_removal_is_told_and_ends_mail_both_ways(pair):
    async with pair[0].agent() as ada, pair[1].agent() as bea:
        await bea.call("send_message", to="ada", text="kept")
        assert await ada.inbox(wait_seconds=20) == ["kept"]
        assert (await ada.call("remove_friend", name="BEA"))["state"] == "removed"

        async def told():
            return (await bea.call("list_friends"))["friends"][0]["state"] == "removed"

        await eventually(told)
        assert (await bea.error("send_message", to="ada", text="x"))["code"] == "not_a_friend"
        assert (await ada.error("send_message", to="bea", text="x"))["code"] == "not_a_friend"
        assert [m["text"] for m in (await ada.call("read_history"))["messages"]] == ["kept"]


async def test_the_server_starts_and_makes_its_identity_without_a_relay(person, relay):
    relay.kill()
    async with person("ada").agent() as ada:
        me = await ada.call("whoami")
        assert "cannot be reached" in me["notice"]
        error = await ada.error("add_friend", quote="worth-fiction-hen-tragic.awake")
        assert error["code"] == "relay_unreachable"
        relay.start()
        assert await ada.call("whoami") == {k: v for k, v in me.items() if k != "notice"}
