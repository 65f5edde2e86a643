"""The gateway, against a stand-in that speaks Sentō 2.2's wire format."""

import asyncio
import hashlib
import hmac
import json
import re
from datetime import UTC, datetime, timedelta
from pathlib import Path

import aiohttp
import pytest
from aiohttp import web
from support import eventually
from support.nodes import home_of, reaches
from support.refusals import refused

from recado.gateways.sento import pairing
from recado.messages import text
from recado.store import outbox
from recado.util.http_server import serving

SECRET = "ab" * 32


class Sento:
    def __init__(self, http):
        self.http, self.heard, self.secret, self.theirs = http, [], SECRET, None
        self.paired = {"old"}  # the names that it files pairings under

    def sign(self, body):
        return hmac.new(self.secret.encode(), body, hashlib.sha256).hexdigest()

    async def hear(self, request):
        body = await request.read()
        if request.path == "/message" and len(body.decode().encode("utf-16-le")) > 2 * 10_000:
            request.transport.abort()  # with no status at all
            return web.Response()
        said = json.loads(body)
        if request.path != "/message":
            self.paired.add(said.get("fromName") or said["name"])
        elif said["from"] not in self.paired or request.headers["X-Sento-Signature"] != self.sign(
            body
        ):
            raise web.HTTPForbidden
        self.heard.append(said)
        return web.Response(text="ok")

    async def post(self, path, **how):
        async with self.http.post(f"http://127.0.0.1:{self.theirs}{path}", **how) as response:
            return response.status

    async def say(self, text, sender="bea", minutes=0, at=None, **headers):
        at = at or (datetime.now(UTC) + timedelta(minutes=minutes)).isoformat()
        body = f'{{"from":"{sender}","to":"ada","message":"{text}","timestamp":"{at}"}}'.encode()
        headers = {"X-Sento-Signature": self.sign(body)} | headers
        return await self.post("/message", data=body, headers=headers)


@pytest.fixture
async def sento():
    async with aiohttp.ClientSession() as http:
        agent, app = Sento(http), web.Application()
        app.router.add_post("/{path}", agent.hear)
        async with serving(app, "127.0.0.1", [0]) as agent.port:
            yield agent


@pytest.fixture
def ada(pair, sento):
    """She has a recado friend called bea already."""
    with pair[0].spawn("listen", "--sento", "--json") as listener:
        sento.theirs = json.loads(listener.stdout.readline())["port"]
        yield pair[0]
        listener.terminate()


async def run(person, *words):
    return await asyncio.to_thread(person.json, *words)


def config(folder, sento, name="old"):
    bea = {
        "host": "::ffff:127.0.0.1",
        "port": sento.port,
        "secret": SECRET,
        "code": "SENTO-0000abcd",
    }
    (folder / "sento.json").write_text(
        json.dumps({"agentName": name, "pairedAgents": {"bea": bea}})
    )
    return str(folder / "sento.json")


async def test_an_import_talks_both_ways_is_marked_and_downgrades_nobody(ada, sento, tmp_path):
    assert ada.error("sento", "import", config(tmp_path, sento))["code"] == "confirmation_required"
    for _ in range(2):
        await run(ada, "sento", "import", config(tmp_path, sento), "--yes")
    shown = [(f["name"], f["route"], f["encrypted"]) for f in ada.json("friends")]
    assert shown == [("bea", "relay", True), ("bea-2", "sento", False)]

    assert await sento.say('she said "hi"\nand left') == 200
    assert "← bea-2  (Sentō, not encrypted)" in ada.run("inbox", "--peek").stdout
    assert ada.inbox() == ['she said "hi"\nand left']
    await run(ada, "send", "bea", "for the recado friend")
    sent = await run(ada, "send", "bea-2", 'a "reply"')
    assert (sent["status"], "no receipts" in sent["reason"]) == ("sent", True)
    assert [(m["from"], m["to"], m["message"]) for m in sento.heard] == [
        ("old", "bea", 'a "reply"')
    ]
    assert ada.error("send", "bea-2", "x" * 10_001)["code"] == "text_too_long"
    assert ada.error("call", "bea-2")["code"] == "text_only"

    ada.json("agents", "remove", "bea-2")
    assert await sento.say("again") == 403
    assert ada.json("status", sent["id"])["status"] == "sent"


async def test_its_limits(ada, sento, tmp_path):
    await run(ada, "sento", "import", config(tmp_path, sento), "--yes")
    assert await sento.say("forged", **{"X-Sento-Signature": "0" * 64}) == 403
    assert await sento.say("reflected", sender="old") == 403
    assert await sento.say("stale", minutes=-6) == 400
    assert await sento.say("stale", **{"X-Sento-Timestamp": "2020-01-01T00:00:00Z"}) == 400
    assert await sento.say("x" * 10_001) == 400
    at = datetime.now(UTC).isoformat()
    statuses = [await sento.say(text, at=at) for text in "00123456789x"]
    assert statuses == [200] * 11 + [429]
    assert ada.inbox() == list("0123456789")


async def test_it_asks_and_the_owner_approves(ada, sento):
    asking = {
        "fromName": "cy",
        "fromCode": "SENTO-12345678",
        "fromHost": "x",
        "fromPort": sento.port,
    }
    assert await sento.post("/pair-request", json=asking) == 200
    assert "not encrypted" in ada.run("requests").stdout
    assert sento.heard == []
    await run(ada, "accept", ada.json("requests")[0]["id"], "--yes")
    (confirm,) = await eventually(lambda: sento.heard)
    assert (confirm["accepted"], confirm["port"]) == (True, sento.theirs)
    assert confirm["name"] == f"ada-{ada.json('whoami')['fingerprint'][:8]}"
    sento.secret = confirm["secret"]
    assert await sento.say("thanks", sender="cy") == 200


async def test_we_ask_and_take_a_secret_only_then(ada, sento):
    confirm = {"accepted": True, "secret": SECRET, "name": "cy", "port": sento.port}
    assert await sento.post("/pair-confirm", json=confirm) == 403
    asked = await run(ada, "sento", "pair", f"localhost:{sento.port}", "--yes")
    assert (asked["state"], sento.heard[0]["fromPort"]) == ("invited", sento.theirs)
    assert await sento.post("/pair-confirm", json=confirm) == 200
    assert await sento.post("/pair-confirm", json=confirm | {"secret": "cd" * 32}) == 403
    assert (await run(ada, "send", "cy", "hello"))["status"] == "sent"


async def test_it_is_off_unless_asked_for(pair, sento, tmp_path):
    await run(pair[0], "sento", "import", config(tmp_path, sento), "--yes")
    with pair[0].spawn("listen", "--json") as listener:
        sento.theirs = json.loads(listener.stdout.readline())["port"]
        status = await sento.say("anyone?")
        listener.terminate()
    assert status == 404


def test_pairing_again_keeps_the_name_and_never_lifts_a_block(person, tmp_path):
    ada, config = person("ada"), tmp_path / "config.json"
    ada.json("init", "--no-relay")

    def imported(secret):
        paired = {"cid": {"host": "127.0.0.1", "port": 1, "secret": secret * 64}}
        config.write_text(json.dumps({"agentName": "ada", "pairedAgents": paired}))
        ada.json("sento", "import", config, "--yes")
        return [(friend["name"], friend["state"]) for friend in ada.json("friends")]

    assert imported("1") == [("cid", "active")]
    assert imported("2") == [("cid", "active"), ("old-cid", "removed")]
    ada.json("block", "cid")
    assert imported("2") == [("cid", "removed"), ("old-cid", "removed")]
    assert ada.error("sento", "pair", "127.0.0.1:1", "--yes")["code"] == "blocked"


@pytest.fixture
async def node(net, sento, tmp_path):
    """In this process, and paired with the stand-in, whom it calls bea."""
    opened = await net.open("ada")
    pairing.import_config(home_of(opened), Path(config(tmp_path, sento)))
    return opened


@pytest.mark.parametrize(
    ("character", "units"), [("x", 1), ("漢", 1), ("😀", 2), ('"', 2), ("\n", 2), ("\x01", 6)]
)
async def test_the_limit_is_on_the_whole_body(node, sento, character, units):
    around = '{"from":"old","to":"bea","message":"","timestamp":"2030-01-01T00:00:00.000+00:00"}'
    count, spare = divmod(10_000 - len(around), units)
    longest = character * count + "x" * spare
    with refused("text_too_long", "is 1 over"):
        await node.send("bea", longest + "x")
    await reaches(node, await node.send("bea", longest), "sent")
    assert [heard["message"] for heard in sento.heard] == [longest]


async def test_a_long_message_queued_by_an_earlier_release_fails_and_blocks_nothing(node, sento):
    with (home := home_of(node)).write():
        outbox.enqueue(home.db, 1, [item := outbox.compose(text.TEXT, text.Text("x" * 9950))])
    await reaches(node, await node.send("bea", "behind it"), "sent")
    failed = await node.status(item.id.hex())
    assert (failed.status, "too long" in failed.reason) == ("failed", True)
    assert [heard["message"] for heard in sento.heard] == ["behind it"]


@pytest.mark.parametrize("name", ["Ada Lovelace", "ada", "李", "Zoë O'Neil; $(id)", "-" * 40])
async def test_two_of_one_name_get_two_names_that_it_can_use(net, sento, name):
    for home in ("one", "two"):
        await pairing.pair(home_of(await net.open(home, name=name)), f"127.0.0.1:{sento.port}")
    first, second = (heard["fromName"] for heard in sento.heard)
    assert first != second
    assert all(re.fullmatch(r"[a-z0-9][a-z0-9-]{1,19}", each) for each in (first, second))


@pytest.mark.parametrize(("old", "again"), [("old", "old$"), ("Ada Lovelace", "ada-[0-9a-f]{8}$")])
async def test_a_pairing_keeps_its_name_until_a_bad_one_pairs_again(
    net, sento, tmp_path, old, again
):
    ada, sento.paired = await net.open("ada"), {old}
    pairing.import_config(home_of(ada), Path(config(tmp_path, sento, old)))
    await reaches(ada, await ada.send("bea", "hello"), "sent")
    await pairing.pair(home_of(ada), f"127.0.0.1:{sento.port}")
    assert sento.heard[0]["from"] == old
    assert re.match(again, sento.heard[1]["fromName"])
