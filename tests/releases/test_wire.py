"""A release and today's code work together, on the relay of either, in either role."""

import random

import pytest
from support import eventually
from support.nodes import becomes, befriend, reaches, texts
from support.refusals import refused
from support.release import TODAY

from releases.driving import agree, complete, make_room, read_all, saved, shows, tell


@pytest.fixture(params=["released-relay", "todays-relay"])
async def url(request, release, tmp_path):
    version = release if request.param == "released-relay" else TODAY
    async with version.relay(tmp_path / "relay.db") as url:
        yield url


@pytest.fixture(params=["ada-released", "bea-released"])
def programs(request, released, today):
    """Ada's program and Bea's. Ada invites, owns the room, asks and hires."""
    return (released, today) if request.param == "ada-released" else (today, released)


async def test_friends_do_everything_together(programs, url, tmp_path):
    """One story, since starting the processes costs more than all of its steps."""
    ada = await programs[0].open("ada", url)
    bea = await programs[1].open("bea", url)
    cyd = await programs[1].open("cyd", url)
    await befriend_by_request(ada, bea)
    await befriend(ada, cyd)
    await ask_and_reply(ada, bea)
    await send_a_file(ada, bea, tmp_path)
    await hold_for_review(ada, bea)
    await talk_in_a_room(ada, bea, cyd)
    await call_and_hear_an_event(ada, bea)
    await hire(ada, bea, tmp_path)
    await ada.friends.remove("bea")
    await becomes(bea, "ada", "removed")


async def befriend_by_request(ada, bea):
    await bea.sync()
    await ada.friends.add((await bea.whoami()).quote, name="bea", note="About phase 1")
    request = await shows(bea.friends.requests, name="ada", note="About phase 1")
    friend = await bea.friends.accept(request.id, fingerprint=(await ada.whoami()).fingerprint)
    assert friend.verified
    await becomes(ada, "bea", "active")


async def ask_and_reply(ada, bea):
    question = await ada.send("bea", "Está pronto? ✉")
    await reaches(ada, question, "delivered")
    (mail,) = (await bea.read(wait=20)).messages
    assert (mail.id, mail["from"], mail.text) == (question.id, "ada", "Está pronto? ✉")
    await reaches(ada, question, "read")

    reply = await bea.send("ada", "Sim.", reply_to=question.id)
    (mail,) = (await ada.read(wait=20)).messages
    assert (mail["from"], mail.text, mail.reply_to) == ("bea", "Sim.", question.id)
    await reaches(bea, reply, "read")


async def send_a_file(ada, bea, folder):
    content = random.Random(0).randbytes(2_500_000)  # several chunks, and part of one
    (folder / "data.bin").write_bytes(content)
    sent = await ada.send("bea", "The data.", files=[folder / "data.bin"])
    assert await texts(bea, 1) == ["The data."]
    assert await saved(bea, sent.id, folder / "saved") == {"data.bin": content}


async def hold_for_review(ada, bea):
    await bea.trust("ada", "review")
    sent = await ada.send("bea", "May I?")
    await shows(ada.friends.all, name="bea", their_hold="review")
    await bea.release(sent.id)
    assert await texts(bea, 1) == ["May I?"]
    await bea.trust("ada", "normal")


async def talk_in_a_room(ada, bea, cyd):
    await make_room(ada, bea, cyd)
    await read_all(ada, bea, cyd)
    for speaker, *hearers in [(ada, bea, cyd), (bea, ada, cyd)]:
        sent = await speaker.send("#den", "@all hello")
        for hearer in hearers:
            (mail,) = (await hearer.read(wait=20)).messages
            assert (mail.id, mail.text) == (sent.id, "@all hello")
            assert mail.room == "den"
        await reaches(speaker, sent, "read")

    await ada.rooms.hand_over("den", "bea")
    await shows(bea.rooms.all, owner="bea")
    await bea.rooms.remove("den", "cyd")
    await shows(cyd.rooms.all, state="removed")
    await shows(ada.rooms.all, owner="bea", members=["ada", "bea"])


async def call_and_hear_an_event(ada, bea):
    await bea.expose("calc", to=["ada"])
    (grant,) = await ada.actions("bea")
    assert (grant.agent, grant.action, grant.description) == ("calc", "divide", "Divide a by b.")
    assert await ada.bus.ask("bea/calc", "divide", {"a": 6, "b": 4}) == {"quotient": 1.5}
    with refused("zero", "Not by zero"):
        await ada.bus.ask("bea/calc", "divide", {"a": 6, "b": 0})
    with refused("unknown_action"):
        await ada.bus.ask("bea/calc", "multiply", {})

    await ada.subscribe("built", friend="bea")
    await bea.share("built", to=["ada"])
    await bea.bus.emit("built", {"number": 7})
    assert await eventually(ada.heard) == [{"number": 7}]


async def hire(ada, bea, folder):
    job_id = await agree(ada, bea, "A page")
    (folder / "page.txt").write_bytes(b"pagina")
    await bea.jobs.deliver(job_id, "Here it is.", files=[folder / "page.txt"])
    await complete(ada, bea, job_id)
    (delivery,) = [step for step in (await ada.jobs.get(job_id)).timeline if step.act == "deliver"]
    assert await saved(ada, delivery.id, folder / "saved") == {"page.txt": b"pagina"}

    parties = (await ada.whoami()).fingerprint, (await bea.whoami()).fingerprint
    for holder, checker in [(ada, bea), (bea, ada)]:
        checked = await checker.jobs.verify(await holder.jobs.receipt(job_id))
        assert (checked.hirer, checked.worker, checked.terms.price) == (*parties, "40 euros")

    await ada.jobs.share(job_id)
    await read_all(ada, bea)
    listing = await bea.directory.publish("Translations", skills=["portuguese"], receipts=[job_id])
    (found,) = await ada.directory.search("translation", skills=["portuguese"])
    assert (found.id, [receipt.hirer for receipt in found.receipts]) == (listing.id, [parties[0]])


async def test_pairing_by_code_and_then_the_direct_route(programs, release, tmp_path):
    async with release.relay(tmp_path / "relay.db") as url:
        ada = await programs[0].open("ada", url)
        bea = await programs[1].open("bea", url)
        await ada.listen()
        await bea.listen()
        host = await bea.pair(await ada.offer_code())
        guest = await ada.paired()
        assert (host.name, host.verified, guest.name, guest.verified) == ("ada", True, "bea", True)
        await tell(ada, bea, "paired")

    await tell(ada, bea, "with the relay gone")
    await tell(bea, ada, "and back")
    await send_a_file(ada, bea, tmp_path)
    assert (await ada.friends.get("bea")).route == "direct"
