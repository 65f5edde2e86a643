"""Projects through the faces: MCP servers and hooks in their folders, and the command line."""

import json

import pytest
from support.nodes import home_of


@pytest.fixture
def folders(tmp_path):
    for name in ("api", "web"):
        (tmp_path / name / ".git").mkdir(parents=True)
        (tmp_path / name / "src").mkdir()
    return tmp_path / "api", tmp_path / "web"


def hook(person, folder, name, session=None, **more):
    """What a host in that folder is told."""
    event = {
        "session_id": session or folder.name,
        "hook_event_name": name,
        "cwd": str(folder),
        **more,
    }
    done = person.run("hook", "gemini", stdin=json.dumps(event).encode())
    assert done.returncode == 0, done.stderr
    return json.dumps(json.loads(done.stdout or "{}"), ensure_ascii=False)


async def test_each_agent_is_told_of_its_own_answer_and_of_what_is_open(pair, folders):
    ada, bea = pair
    async with ada.agent(cwd=folders[0] / "src") as api, ada.agent(cwd=folders[1]) as web:
        assert (await api.call("whoami"))["project"] == "api"
        ids = [
            (await each.call("send_message", to="bea", text="Well?", ask=True))["id"]
            for each in (api, web)
        ]
        for folder in folders:
            assert "0 for you to answer, 1 of yours" in hook(ada, folder, "SessionStart")
            hook(ada, folder, "BeforeAgent", prompt="work")
        assert [each["id"] for each in bea.json("questions")["waiting_on_us"]] == ids
        bea.json("send", "ada", "Fine.", "--reply-to", ids[0], "--ask")
        await web.call("whoami")
        assert hook(ada, folders[1], "AfterTool") == "{}"
        # A `cd` does not move a session to another project.
        assert "← agent bea: 1 new" in hook(ada, folders[1], "AfterTool", session="api")
        empty = await web.call("read_inbox")
        assert (empty["messages"], empty["elsewhere"]) == ([], {"api": 1})
        assert "Open questions" in empty["notice"]
        shown = (await api.result("read_inbox")).content[0].text
        assert "[it answers]\n| Well?\n[it says]\n| Fine." in shown
        owed = await api.call("read_history", questions=True)
        assert ([m["text"] for m in owed["waiting_on_us"]], owed["waiting_on_them"]) == (
            ["Fine."],
            [],
        )
        assert len((await web.call("read_history", thread=ids[0]))["messages"]) == 2
        assert len(ada.json("thread", ids[0])["messages"]) == 2

        listed = (await api.call("list_friends"))["projects"]
        assert [(each["name"], each["active"]) for each in listed] == [("api", True), ("web", True)]
        await api.call("send_message", to="me:web", text="The schema has changed.")
        assert hook(ada, folders[0], "AfterTool") == "{}"
        assert "← agent me:api: 1 new message" in hook(ada, folders[1], "AfterTool")
        shown = (await web.result("read_inbox")).content[0].text
        assert "another of the owner's agents, not the owner's word" in shown


async def test_a_reply_that_a_subagent_has_read_still_reaches_its_parent(pair, folders):
    ada, bea = pair
    read = {"tool_name": "mcp_recado_read_inbox"}
    async with ada.agent(cwd=folders[0]) as server:
        sent = await server.call("send_message", to="bea", text="Well?")
        hook(ada, folders[0], "BeforeAgent", prompt="work")
        bea.json("send", "ada", "Fine.", "--reply-to", sent["id"])
        assert await server.inbox() == ["Fine."]
        assert hook(ada, folders[0], "AfterTool", agent_id="helper", **read) == "{}"
        assert "← agent bea: 1 new" in hook(ada, folders[0], "AfterAgent")
        assert await server.inbox() == ["Fine."]
        assert hook(ada, folders[0], "AfterTool", **read) == "{}"
        hook(ada, folders[0], "AfterTool", agent_id="helper", **read)
        assert hook(ada, folders[0], "AfterAgent") == "{}"


async def test_the_command_line_shares_a_project_and_sees_everything(pair, folders):
    ada, bea = pair
    assert ada.error("project", "share", "api", "bea", "--yes")["code"] == "unknown_project"
    assert (
        ada.error("project", "share", "api", "bea", cwd=folders[0])["code"]
        == "confirmation_required"
    )
    shared = ada.json("project", "share", "API", "bea", "--yes", cwd=folders[0] / "src")
    assert shared == {
        "name": "api",
        "folder": str(folders[0]),
        "active": False,
        "unread": 0,
        "shared_with": ["bea"],
        "only": [],
    }
    assert bea.json("friends")[0]["projects"] == ["api"]
    bea.json("send", "ada:api", "for api")
    bea.json("send", "ada", "for all")
    assert "Mail waits for api" in ada.run("doctor").stdout
    assert "Mail waits for api" in hook(ada, folders[1], "SessionStart")
    assert ada.inbox("--peek", "--project", "api") == ["for api"]
    assert ada.inbox("--from", "bea") == ["for api", "for all"]
    assert ada.json("project", "unshare", "api", "bea")["shared_with"] == []


async def test_a_wait_that_ends_empty_says_when_the_friend_was_last_seen(pair, net):
    ada, _ = pair
    node = await net.open("ada")
    await node.sync()
    home_of(node).db.run("UPDATE channels SET last_contact = last_contact - 8 * 86400")
    await net.close(node)
    assert "8 days ago" in ada.run("send", "bea", "Hello?", "--wait", "0.1").stdout
    async with ada.agent() as agent:
        sent = await agent.call("send_message", to="bea", text="Hello?", wait_seconds=0.1)
    assert "8 days ago" in sent["notice"]
