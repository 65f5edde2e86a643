"""Files, from one folder to another."""

import asyncio
import os
import random
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import eventually
from support.nodes import befriend, home_of, pair_up, reaches
from support.refusals import refused

from recado import limits
from recado.files.names import safe_name
from recado.relay.rules import Quotas

CONTENT = random.Random(1).randbytes(5 * limits.MIB + 7)


@pytest.fixture
def report(tmp_path):
    (path := tmp_path / "relatório final.bin").write_bytes(CONTENT)
    return path


def at_relay(net):
    return list(net.folder.glob("relay-*-files/*"))


async def received(node):
    return (await node.read(wait=20)).messages[0]


async def test_files_wait_for_a_friend_who_is_away_and_overwrite_nothing(net, report, tmp_path):
    ada, bea = await net.friends("ada", "bea")
    await net.close(bea)
    (empty := tmp_path / "empty").touch()
    assert (await ada.send("bea", files=[report, empty])).status == "sent"
    await net.close(ada)
    assert not any(CONTENT[:64] in file.read_bytes() for file in at_relay(net))

    mail = await received(bea := await net.open("bea"))
    assert [(f.name, f.size) for f in mail.files] == [(report.name, len(CONTENT)), ("empty", 0)]
    (folder := tmp_path / "saved").mkdir()
    (folder / "empty").symlink_to(tmp_path / "elsewhere")
    paths = await bea.save(mail.id, folder)
    assert [(p.name, p.read_bytes()) for p in paths] == [(report.name, CONTENT), ("empty (2)", b"")]
    assert not (tmp_path / "elsewhere").exists()

    await net.open("ada")
    await eventually(lambda: not at_relay(net) and not list(tmp_path.glob("ada/files/*")))
    assert (await bea.save(mail.id, folder))[0].name == "relatório final (2).bin"


@pytest.mark.parametrize("harm", [lambda b: b[:-40], lambda b: b[:-1] + bytes([b[-1] ^ 1]), None])
async def test_a_cut_altered_or_lost_file_leaves_nothing_and_is_uploaded_again(
    net, report, tmp_path, harm
):
    ada, bea = await net.friends("ada", "bea")
    sent = await ada.send("bea", "here", files=[report])
    await net.close(ada)
    (stored,) = at_relay(net)
    stored.write_bytes(harm(stored.read_bytes())) if harm else await net.relay.store.expire(1e12)
    await bea.sync()
    with refused("file_damaged" if harm else "unknown_file"):
        await bea.save(sent.id, tmp_path / "saved")
    assert not (tmp_path / "saved").exists()
    await bea.sync()
    await (ada := await net.open("ada")).sync()
    await reaches(ada, sent, "delivered")
    assert (await bea.save(sent.id, tmp_path / "saved"))[0].read_bytes() == CONTENT


async def test_both_directions_resume_after_a_cut(net, report, tmp_path, monkeypatch):
    ada, bea = await net.friends("ada", "bea")
    spans, store = {"put_chunk": [], "get_chunk": []}, type(net.relay.store)

    def cut_once(name, span_of):
        real, cuts = getattr(store, name), [True]

        async def watched(self, *arguments):
            offset, length = span_of(*arguments)
            spans[name].append(range(offset, offset + length))
            if 2 * limits.MIB in spans[name][-1] and cuts and cuts.pop():
                raise ConnectionResetError
            return await real(self, *arguments)

        monkeypatch.setattr(store, name, watched)

    cut_once("put_chunk", lambda _, put, __: (put.offset, len(put.chunk)))
    cut_once("get_chunk", lambda _, __, offset, length: (offset, length))
    await reaches(ada, sent := await ada.send("bea", files=[report]), "delivered")
    with refused("relay_unreachable"):
        await bea.save(sent.id, tmp_path / "saved")
    assert (await bea.save(sent.id, tmp_path / "saved"))[0].read_bytes() == CONTENT
    assert [sum(100_000 in span for span in seen) for seen in spans.values()] == [1, 1]


async def test_the_relays_quota_keeps_a_message_queued(net, report):
    small = await net.add_relay(Quotas(file_bytes=limits.MIB))
    await befriend(ada := await net.open("ada", relay=small.url), await net.open("bea"))
    sent = await asyncio.wait_for(ada.send("bea", files=[report]), 10)
    assert (sent.status, "no room" in sent.reason) == ("queued", True)


async def test_an_upload_is_tried_again_though_the_clock_was_set_back(net, report):
    ada, _ = await net.friends("ada", "bea")
    await net.relay.stop()
    sent = await ada.send("bea", files=[report])
    await eventually(lambda: home_of(ada).db.run("SELECT 1 FROM uploads WHERE failures"))
    home_of(ada).db.run("UPDATE uploads SET retry_at = retry_at + ?", limits.HOUR)
    await net.relay.start()
    await reaches(ada, sent, "delivered")


async def test_with_no_relay_a_file_comes_at_once(net, report, tmp_path):
    ada, bea = await net.open_alone("ada"), await net.open_alone("bea")
    await net.listen(ada), await net.listen(bea)
    await pair_up(ada, bea)
    await reaches(ada, sent := await ada.send("bea", files=[report]), "delivered")
    await net.close(ada)
    assert (await bea.save(sent.id, tmp_path / "saved"))[0].read_bytes() == CONTENT


async def test_a_room_shares_one_upload(net, report, tmp_path):
    ada, *guests = await net.friends("ada", "bea", "cid")
    await ada.rooms.create("team")
    for name, guest in zip(("bea", "cid"), guests, strict=True):
        await ada.rooms.invite("team", name)
        await eventually(guest.rooms.all)
        await guest.rooms.join("team")
    await eventually(lambda: home_of(ada).db.value("SELECT count(*) = 3 FROM peers WHERE hall"))
    await ada.send("#team", files=[report])
    for guest in guests:
        assert len(at_relay(net)) == 1
        assert (await guest.save((await received(guest)).id, tmp_path))[0].read_bytes() == CONTENT


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ("../../etc/passwd", "passwd"),
        ("C:\\Windows\\a.dll", "a.dll"),
        ("..", "file"),
        (".bashrc", "_.bashrc"),
        ("CLAUDE.md", "_CLAUDE.md"),
        ("a\nb\u202e\0.txt", "a_b__.txt"),
        ("é" * 200 + ".txt", "é" * 98 + ".txt"),
    ],
)
def test_a_name_is_made_safe(theirs, ours):
    assert safe_name(theirs) == ours


async def test_an_agent_attaches_and_saves_only_inside_its_workspace(pair, tmp_path):
    ada, bea = pair
    (tmp_path / "notes.md").write_text("notes")
    (tmp_path / ".env").write_text("TOKEN=1")
    (tmp_path / "deploy.txt").write_text("-----BEGIN OPENSSH PRIVATE KEY-----")
    (tmp_path / "link").symlink_to(os.devnull)
    ada.json("backup", str(tmp_path / "innocent"))
    for each in pair:
        each.env["RECADO_WORKSPACE"] = str(tmp_path)
    async with ada.agent() as adas, bea.agent() as beas:
        for path in (".env", "deploy.txt", "link", "../x", "innocent", "ada/home.db", "bea/files"):
            error = await adas.error("send_message", to="bea", text="x", files=[path])
            assert "recado send bea --file" in error["hint"]
        sent = await adas.call("send_message", to="bea", text="", files=["notes.md"])
        assert (await beas.call("read_inbox", wait_seconds=20))["messages"][0]["files"]
        for folder in ("..", "bea", ".git/hooks"):
            error = await beas.error("save_files", message_id=sent["id"], folder=folder)
            assert error["code"] == "path_refused"
        saved = await beas.call("save_files", message_id=sent["id"])
        assert saved["paths"] == [str(tmp_path / "received/notes.md")]
    sent = ada.json("send", "bea", "--file", str(tmp_path / ".env"))
    assert bea.json("save", sent["id"], "--to", str(tmp_path))["paths"] == [str(tmp_path / "_.env")]
    assert ada.error("send", "bea", "--file", os.devnull)["code"] == "bad_file"


async def test_more_saves_at_once_than_there_are_threads(net, tmp_path):
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(2))
    ada, bea = await net.friends("ada", "bea")
    (note := tmp_path / "note.txt").write_text("short")
    sent = [await ada.send("bea", files=[note]) for _ in range(4)]
    await reaches(ada, sent[-1], "delivered")
    saving = asyncio.gather(*(bea.save(each.id, tmp_path / "saved") for each in sent))
    assert [path.read_text() for (path,) in await asyncio.wait_for(saving, 20)] == ["short"] * 4
