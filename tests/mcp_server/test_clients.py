"""The MCP server under real clients' habits: their arguments, handshakes, time-outs and limits."""

import asyncio
import json
import subprocess
from pathlib import Path

import pytest
from support import eventually
from support.programs import need

from recado import Node

TYPESCRIPT = Path(__file__).parents[1] / "typescript"
HELLO = {"capabilities": {}, "clientInfo": {"name": "host", "version": "1"}}
ENVELOPE = {
    "io.modelcontextprotocol/protocolVersion": "2026-07-28",
    "io.modelcontextprotocol/clientInfo": HELLO["clientInfo"],
    "io.modelcontextprotocol/clientCapabilities": {},
}


PADDINGS = {
    "nulls": lambda schema: dict.fromkeys(schema["properties"]),
    "what a host adds": lambda _: {"wait_for_previous": True},
}


@pytest.mark.parametrize("padding", PADDINGS)
async def test_every_tool_takes_arguments_that_mean_nothing(pair, padding):
    needed = {"to": "nobody", "name": "nobody", "quote": "x", "request_id": "x", "message_id": "x"}
    async with pair[0].agent() as ada:
        for tool in (await ada.client.list_tools()).tools:
            schema = tool.input_schema
            plain = {name: needed[name] for name in schema.get("required", ())}
            padded = PADDINGS[padding](schema) | plain
            results = [await ada.result(tool.name, **arguments) for arguments in (plain, padded)]
            assert results[0].structured_content == results[1].structured_content
            assert "bad_arguments" not in results[0].content[0].text


async def test_the_word_null_is_left_out_only_where_it_could_be_no_value(pair):
    async with pair[0].agent() as ada:
        await ada.call("send_message", to="bea", text="null", reply_to="null")
        await ada.call("send_message", to="bea", text="other", reply_to="None")
        (found,) = (await ada.call("read_history", search="null"))["messages"]
        assert (found["text"], found.get("reply_to")) == ("null", None)
        assert await ada.call("directory", relay="null") == await ada.call("directory")
        left_out = await ada.error("jobs", action="show")
        assert await ada.error("jobs", action="show", id="null") == left_out


async def test_a_friend_may_be_named_with_an_at_sign(pair):
    async with pair[0].agent() as ada:
        await ada.call("send_message", to="@bea", text="hello")
    assert pair[1].inbox() == ["hello"]


async def test_a_number_is_searched_for_as_text(pair):
    async with pair[0].agent() as ada:
        for text in ("error 404", "error 500"):
            await ada.call("send_message", to="bea", text=text)
        found = (await ada.call("read_history", search=404))["messages"]
    assert [mail["text"] for mail in found] == ["error 404"]


async def test_one_file_needs_no_list(pair, tmp_path):
    (work := tmp_path / "work").mkdir()
    (work / "a.txt").write_text("a")
    async with pair[0].agent(cwd=work) as ada:
        await ada.call("send_message", to="bea", text="x", files="a.txt")
        (sent,) = (await ada.call("read_history"))["messages"]
    assert [file["name"] for file in sent["files"]] == ["a.txt"]


async def test_arguments_are_taken_as_meant(pair, tmp_path):
    (work := tmp_path / "work").mkdir()
    for name in ("a.txt", "[draft] b.txt"):
        (work / name).write_text(name)
    async with pair[0].agent(cwd=work) as ada:
        await ada.call("send_message", to="bea", text=404, files="a.txt", wait_seconds="")
        await ada.call("send_message", to=["Bea"], files="[draft] b.txt", reply_to="")
        await ada.call("send_message", to="bea", text="[1]", files='["a.txt"]', wait_seconds=" 0")
        sent = (await ada.call("read_history", offset="0"))["messages"]
        assert [(m["text"], m["files"][0]["name"]) for m in sent] == [
            ("404", "a.txt"),
            ("", "[draft] b.txt"),
            ("[1]", "a.txt"),
        ]
        assert (await ada.call("rooms", action=" Create", name=2027))["name"] == "2027"
        assert (await ada.call("whoami", random_string="x"))["name"] == "ada"
        for unsure in ({"file": "a.txt"}, {"text": ["a", "b"]}, {"wait_seconds": "soon"}):
            error = await ada.error("send_message", **{"to": "bea", "text": "x"} | unsure)
            assert error["code"] == "bad_arguments"
        assert len((await ada.call("read_history"))["messages"]) == 3


@pytest.mark.parametrize("is_pipelined", [True, False])
def test_a_probe_and_then_the_handshake_on_one_pipe(person, is_pipelined):
    answers = {}

    def tell(**message):
        server.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
        server.stdin.flush()

    def answer(id):
        while id not in answers:
            line = json.loads(server.stdout.readline())
            answers[line["id"]] = line
        return answers[id]["result"]

    with person("ada").spawn("mcp") as server:
        tell(id=1, method="server/discover", params={"_meta": ENVELOPE})
        if not is_pipelined:
            answer(1)
        tell(id=2, method="initialize", params={"protocolVersion": "2025-11-25", **HELLO})
        assert answer(2)["protocolVersion"] == "2025-11-25"
        tell(method="notifications/initialized")
        tell(id=3, method="tools/call", params={"name": "whoami"})
        assert answer(3)["structuredContent"]["name"] == "ada"
        assert "2026-07-28" in answer(1)["supportedVersions"]
        server.stdin.close()
        assert server.wait(20) == 0


async def test_the_typescript_sdk_never_runs_into_its_default_time_out(pair):
    need("node")
    if not (TYPESCRIPT / "node_modules/ready").exists():
        pytest.skip("needs the TypeScript SDK, which `make test` installs with npm")
    command = ["node", TYPESCRIPT / "client.mjs", *pair[0].command, "mcp"]
    done = subprocess.run(command, env=pair[0].env, capture_output=True, timeout=100, check=False)
    assert done.returncode == 0, done.stderr
    reports = json.loads(done.stdout)
    assert len(reports) == 2
    left = {mail["id"] for mail in pair[1].json("inbox")["messages"]}
    for report in reports:
        assert "send_message" in report["tools"]
        assert {report["silent"]["id"], report["watched"]["id"]} < left
        assert report["silent"]["messages"] == report["inbox"]["messages"] == []
        assert (report["call"]["state"], len(report["call"]["task_id"])) == ("submitted", 32)
        assert len(report["progress"]) > 5
        assert report["progress"] == sorted(set(report["progress"]))


@pytest.mark.parametrize("letter", ["漢", "😀", "\U000e0001"])
async def test_a_result_is_capped_in_bytes_and_loses_nothing(pair, letter):
    async with Node.open(pair[0].home) as ada, pair[1].agent() as bea:
        await ada.send("bea", letter * 8000)
        (part,) = (await bea.call("read_inbox", wait_seconds=20))["messages"]  # which checks it
        whole = part["text"]
        while offset := part.get("next_offset"):
            page = await bea.call("read_history", message_id=part["id"], offset=offset)
            (part,) = page["messages"]
            whole += part["text"]
    assert whole.replace(r"\U000e0001", "\U000e0001") == letter * 8000


async def test_paging_through_a_job_always_advances(pair, tmp_path):
    hidden = "\U000e0001"
    files = [tmp_path / f"{hidden * 60}{number}" for number in range(6)]
    for file in files:
        file.touch()
    async with Node.open(pair[0].home) as ada, pair[1].agent() as bea:
        job = await ada.jobs.offer("bea", hidden * 120, hidden * 4000, files=files)
        for _ in range(2):
            await ada.jobs.say(job.id, hidden * 1000, files=files)
        steps = [step.id for step in (await ada.jobs.get(job.id)).timeline]

        async def all_there():
            return (
                len((await bea.call("read_history", search="job"))["messages"])
                and (await ada.status(steps[-1])).status == "delivered"
            )

        await eventually(all_there)
        seen, offset = [], 0
        while offset is not None:
            page = await bea.call("jobs", action="show", id=job.id, offset=offset)
            assert page["next_offset"] != offset
            seen[:0], offset = [step["id"] for step in page["timeline"]], page["next_offset"]
    assert seen == steps


@pytest.mark.parametrize("how", ["deleted", "renamed"])
async def test_a_folder_that_is_taken_away_and_made_again_still_works(pair, tmp_path, how):
    (work := tmp_path / "work").mkdir()
    async with pair[0].agent(cwd=work) as ada:
        await ada.call("whoami")
        work.rmdir() if how == "deleted" else work.rename(tmp_path / "old")
        work.mkdir()
        (work / "a.txt").write_text("anew")
        await ada.call("send_message", to="bea", text="x", files=["a.txt"])
        (mail,) = (await asyncio.to_thread(pair[1].json, "inbox"))["messages"]
    assert mail["files"][0]["size"] == len("anew")


async def test_a_file_in_a_folder_that_is_gone_is_refused(pair, tmp_path):
    (work := tmp_path / "work").mkdir()
    async with pair[0].agent(cwd=work) as ada:
        await ada.call("whoami")
        work.rmdir()
        error = await ada.error("send_message", to="bea", text="x", files=["a.txt"])
    assert error["code"] == "bad_file"
