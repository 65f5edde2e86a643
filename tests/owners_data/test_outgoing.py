"""What an agent writes waits for the owner if it seems to hold a secret, or is under review."""

import asyncio
import zipfile

import pytest
from support import eventually
from support.nodes import befriend, reaches, texts
from support.refusals import refused
from support.secrets import SECRET, traces

from recado import create_bus, limits, register_agent


@pytest.fixture
async def scene(net, tmp_path, monkeypatch):
    """Ada, her agent, and Bea."""
    (workspace := tmp_path / "work").mkdir()
    monkeypatch.setenv("RECADO_WORKSPACE", str(workspace))
    ada, bea = await net.friends("ada", "bea")
    return ada, await net.open("ada", role="agent", bus=create_bus()), bea


async def test_a_secret_waits_for_the_owner_and_holds_up_nothing(scene):
    ada, agent, bea = scene
    sent = await agent.send("bea", f"one\ntwo\nuse {SECRET}", ask=True)
    assert (sent.status, "line 3" in sent.reason, SECRET in sent.reason) == ("queued", True, False)
    await agent.send("bea", "later")
    assert await texts(bea, 1) == ["later"]
    assert await agent.status(sent.id) == sent
    assert [mail.status for mail in await agent.history("bea") if mail.id == sent.id] == ["queued"]
    assert await agent.wait_reply(sent.id, timeout=0) is None
    with refused("owner_only"):
        await agent.release(sent.id)
    assert [(mail.id, mail.direction, mail.held) for mail in await ada.held()] == [
        (sent.id, "out", True)
    ]
    answer = asyncio.create_task(agent.wait_reply(sent.id, timeout=20))
    await ada.release(sent.id)
    (mail,) = (await bea.read(wait=20)).messages
    assert (mail.id, mail.asks, await ada.held()) == (sent.id, True, [])
    await bea.reply(mail, "got it")
    assert (await answer).text == "got it"


async def test_a_discarded_secret_leaves_no_trace_and_no_file(net, scene, tmp_path):
    ada, agent, bea = scene
    (tmp_path / "work/notes.txt").write_text("plain")
    sent = await agent.send("bea", SECRET, files=["notes.txt"])
    assert traces(net.folder / "ada", SECRET)
    assert await ada.discard(sent.id) == 1
    assert not traces(net.folder / "ada", SECRET)
    assert not list((net.folder / "ada/files").iterdir())
    with refused("not_held"):
        await ada.release(sent.id)
    await agent.send("bea", "after")
    assert await texts(bea, 1) == ["after"]


@pytest.mark.parametrize("attached", ["config.txt", "folder", "bundle.zip"])
async def test_a_secret_is_found_in_files_folders_and_archives(net, scene, tmp_path, attached):
    ada, agent, bea = scene
    work = tmp_path / "work"
    (work / "folder").mkdir()
    for path in (work / "config.txt", work / "folder/config.txt"):
        path.write_text(f"token = {SECRET}\n")
    with zipfile.ZipFile(work / "bundle.zip", "w", zipfile.ZIP_DEFLATED) as bundle:
        bundle.write(work / "config.txt", "config.txt")
    sent = await agent.send("bea", files=[attached])
    assert (sent.status, "config.txt" in sent.reason) == ("queued", True)
    await agent.sync()
    assert not list(net.folder.glob("relay-0.db-files/*"))
    assert await ada.save(sent.id, tmp_path / "looked-at")
    await ada.release(sent.id)
    await reaches(ada, sent, "delivered")
    assert [path.name for path in await bea.save(sent.id, tmp_path / "saved")] == [attached]


async def test_an_agent_is_told_what_could_not_be_scanned(scene, tmp_path):
    _, agent, _ = scene
    (tmp_path / "work/image.bin").write_bytes(bytes(range(256)) * 20)
    sent = await agent.send("bea", files=["image.bin"])
    assert (sent.status != "queued", "image.bin" in sent.warning) == (True, True)


async def test_the_owner_is_warned_and_not_held_back(scene):
    ada, agent, bea = scene
    sent = await ada.send("bea", SECRET)
    assert ("line 1" in sent.warning, SECRET in sent.warning) == (True, False)
    await ada.policy("bea", outgoing=" FREE ")
    assert (await agent.send("bea", SECRET)).warning is None
    assert await texts(bea, 2) == [SECRET] * 2


async def test_review_holds_all_for_that_friend_in_rooms_too(net, scene, monkeypatch):
    ada, agent, bea = scene
    await befriend(ada, cid := await net.open("cid"))
    await ada.rooms.create("team")
    await ada.rooms.invite("team", "bea")
    await eventually(bea.rooms.all)
    await bea.rooms.join("team")

    async def has_joined():
        return len((await ada.rooms.get("team")).members) == 2

    await eventually(has_joined)
    await ada.policy("bea", outgoing="review")
    held = [await agent.send(to, "harmless") for to in ("bea", "bea:api", "#team")]
    assert [mail.id for mail in await ada.held()] == [sent.id for sent in held]
    with refused("withheld"):
        await agent.rooms.set_topic("team", "a topic is words too")
    await agent.rooms.create("a-name-is-words-too")
    with refused("withheld"):
        await agent.rooms.invite("a-name-is-words-too", "bea")
    await agent.send("cid", "free")
    assert await texts(cid, 1) == ["free"]
    await ada.release(held[2].id)
    assert await texts(bea, 1) == ["harmless"]
    monkeypatch.setattr(limits, "WITHHELD", 2)
    with refused("too_many_withheld"):
        await agent.send("bea", "one more")


async def test_words_that_are_no_message_are_refused(net, scene):
    _, agent, _ = scene
    await (cid := await net.open("cid")).sync()
    address = (await cid.whoami()).address
    await agent.rooms.create("team")
    for attempt in (
        agent.friends.add(address, note=SECRET),
        agent.jobs.offer(address, "Review", SECRET),
        agent.rooms.set_topic("team", SECRET),
    ):
        with refused("withheld", "Nothing was sent"):
            await attempt
    assert [friend.name for friend in await agent.friends.all()] == ["bea"]


async def test_a_calls_payload_waits_too(net, scene):
    ada, agent, _ = scene
    calls = []
    register_agent(bus := create_bus(), "ci", {"build": calls.append})
    (await net.open("bea", bus=bus)).expose("ci", to=["ada"])
    with refused("withheld", "waits for the owner"):
        await agent._service.call("bea/ci", "build", {"env": f"A=1\nTOKEN={SECRET}"}, 20)
    await agent._service.call("bea/ci", "build", {}, 20)
    assert calls == [{}]
    ((task),) = await ada.held()
    await ada.release(task.id)
    await eventually(lambda: len(calls) == 2)


async def test_a_jobs_steps_wait_too(scene):
    ada, agent, bea = scene
    with refused("withheld"):
        await agent.jobs.offer("bea", "Deploy", f"with {SECRET}")
    assert await ada.jobs.all() == []
    await ada.release((await ada.held())[0].id)
    (job,) = await eventually(bea.jobs.all)
    with refused("withheld"):
        await agent.jobs.say(job.id, SECRET)
    await agent.jobs.cancel(job.id)
    with refused("illegal_step"):
        await ada.release((await ada.held())[0].id)
    assert len(await ada.held()) == 1


async def test_each_friend_has_a_budget_of_turns(net, scene):
    ada, agent, bea = scene
    await befriend(ada, cid := await net.open("cid"))
    await ada.policy(turns=2)
    assert (await ada.policy("Bea", turns=1, keep_days=0)).turns == 1
    for friend, name in [(bea, "bea"), (cid, "cid")]:
        await reaches(friend, await friend.send("ada", "hello"), "delivered")
        await agent.send(name, "answer")
    assert [friend.state for friend in await ada.friends.all()] == ["paused", "active"]
    with refused("paused", "after 1 turns"):
        await agent.send("bea", "more")
    assert (await ada.policy("bea", reset=True)).turns == 2
    for bad in ({"turns": 0}, {"turns": "3"}, {"keep_days": -1}, {"outgoing": "off"}):
        with refused("bad_policy"):
            await ada.policy("bea", **bad)
