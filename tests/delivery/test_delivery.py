import asyncio
import time

import pytest
from support import eventually
from support.evidence import next_receipt_check
from support.meddler import Meddler
from support.nodes import befriend, dump, home_of, reaches, texts
from support.refusals import refused

from recado import Node, limits
from recado.delivery import seal
from recado.delivery.open import open_envelope
from recado.errors import Malformed
from recado.relay.rules import Quotas
from recado.service.runtime import registry
from recado.service.setup import Settings, change
from recado.store import outbox
from recado.store.home import Home


async def test_a_status_never_runs_ahead_of_the_truth(net):
    ada, bea = await net.friends("ada", "bea")
    await net.close(bea)
    await net.relay.stop()
    sent = await ada.send("bea", "hi")
    with refused("relay_unreachable"):
        await ada.sync()
    assert (await ada.status(sent.id)).status == "queued"
    await net.relay.start()
    await ada.sync()
    assert (await ada.status(sent.id)).status == "sent"
    bea = await net.open("bea")
    await reaches(ada, sent, "delivered")
    await bea.read(peek=True)
    await bea.history()
    await bea.sync()
    await ada.sync()
    assert (await ada.status(sent.id)).status == "delivered"
    await bea.read()
    await reaches(ada, sent, "read")


async def test_concurrent_sends_share_envelopes_and_keep_their_order(net):
    ada, bea = await net.friends("ada", "bea")
    await net.close(bea)
    sent = [str(number) for number in range(5000)]
    await asyncio.gather(*(ada.send("bea", text) for text in sent))
    await ada.sync()
    assert len(net.relay.envelopes()) <= 4
    arrived = []
    async for mail in (await net.open("bea")).inbox():
        arrived.append(mail.text)
        if len(arrived) == len(sent):
            break
    assert arrived == sent


async def test_leaving_the_inbox_loop_leaves_the_rest_unread(net):
    ada, bea = await net.friends("ada", "bea")
    sent = await asyncio.gather(*(ada.send("bea", str(number)) for number in range(500)))
    await reaches(ada, sent[-1], "delivered")
    async for mail in bea.inbox():
        if mail.text == "99":
            break
    await net.close(bea)
    assert await texts(await net.open("bea"), 400) == [str(number) for number in range(100, 500)]


async def test_text_arrives_exactly_up_to_the_limit(net):
    ada, bea = await net.friends("ada", "bea")
    sent = ["é" * (limits.TEXT_BYTES // 2), " \r\n\0\x1b\ufeff e\u0301 ", "x" * limits.TEXT_BYTES]
    for text in sent:
        await ada.send("bea", text)
    with refused("text_too_long", "1 MiB"):
        await ada.send("bea", sent[0] + "x")
    with refused("bad_text", "position 2"):
        await ada.send("bea", "ab\udc80")
    assert await texts(bea, 3) == sent


async def test_one_bad_send_does_not_fail_those_that_share_its_commit(net):
    ada, bea = await net.friends("ada", "bea")
    sends = ada.send("bea", "a"), ada.send("nobody", "b"), ada.send("bea", "c")
    outcomes = await asyncio.gather(*sends, return_exceptions=True)
    assert outcomes[1].code == "unknown_friend"
    assert await texts(bea, 2) == ["a", "c"]


async def test_friends_on_two_relays_talk_and_one_can_move(net):
    second, third = await net.add_relay(), await net.add_relay()
    ada, bea = await net.open("ada"), await net.open("bea", relay=second.url)
    await befriend(ada, bea)
    await ada.send("bea", "there")
    await bea.send("ada", "and back")
    assert (await texts(bea, 1), await texts(ada, 1)) == (["there"], ["and back"])
    await second.stop()
    await ada.send("bea", "follows her")
    change(home_of(bea), Settings(relay=third.url))
    assert await texts(bea, 1) == ["follows her"]


async def test_a_relay_that_loses_its_disk_loses_no_mail(net):
    ada, bea = await net.friends("ada", "bea")
    await net.close(bea)
    await reaches(ada, await ada.send("bea", "on the lost disk"), "sent")
    await net.relay.stop()
    net.relay.lose_disk()
    await net.relay.start()
    await ada.send("bea", "after")
    assert await texts(await net.open("bea"), 2) == ["on the lost disk", "after"]


async def test_an_expired_envelope_is_deposited_again_and_a_held_one_is_not(net):
    ada, bea = await net.friends("ada", "bea")
    await net.close(bea)
    await reaches(ada, await ada.send("bea", "patient"), "sent")
    held = net.relay.envelopes()
    await next_receipt_check(net.folder / "ada")
    assert net.relay.envelopes() == held
    await net.relay.store.expire(time.time() + limits.RETENTION + 1)
    assert net.relay.envelopes() == []
    assert await texts(await net.open("bea"), 1) == ["patient"]


async def test_a_full_mailbox_holds_up_one_friend_and_loses_nothing(net):
    net.relay.quotas = Quotas(friend_bytes=50_000)
    await net.relay.stop()
    await net.relay.start()
    bea, ada, cid = await net.friends("bea", "ada", "cid")
    await net.close(bea)
    await reaches(ada, await ada.send("bea", "a" * 30_000), "sent")
    waiting = await ada.send("bea", "b" * 30_000)
    await ada.sync()
    assert "no room" in (await ada.status(waiting.id)).reason
    await reaches(cid, await cid.send("bea", "c"), "sent")
    bea = await net.open("bea")
    await bea.sync()
    await ada.sync()
    assert [text[0] for text in await texts(bea, 3)] == ["a", "c", "b"]


async def test_a_damaged_envelope_leaves_no_trace_and_blocks_nothing(net):
    ada, bea = await net.friends("ada", "bea")
    await net.close(bea)
    await reaches(ada, await ada.send("bea", "whole"), "sent")
    sealed = net.relay.envelopes()[-1]
    home = Home(net.folder / "bea", registry())
    before = dump(home)
    flipped = (sealed[:at] + bytes([sealed[at] ^ 1]) + sealed[at + 1 :] for at in range(0, 2000, 7))
    for damaged in (*flipped, b"", sealed[:9], sealed[:-1], sealed + b"\0"):
        with pytest.raises(Malformed):
            open_envelope(home, damaged)
    assert dump(home) == before
    home.db.close()
    assert await texts(await net.open("bea"), 1) == ["whole"]


async def test_a_friend_cannot_receipt_mail_that_went_to_another(net):
    ada, bea, eve = await net.friends("ada", "bea", "eve")
    await net.close(bea)
    sent = await ada.send("bea", "for bea")
    home = home_of(eve)
    with home.write():
        home.db.run("UPDATE channels SET got = ?, owed = 1", bytes.fromhex(sent.id))
        parcel = seal.seal_next(home, 1)
    await ada.sync()
    open_envelope(home_of(ada), parcel.deposit.envelope)
    assert (await ada.status(sent.id)).status == "sent"


async def test_unknown_kinds_and_bad_bodies_hold_up_nothing(net):
    ada, bea = await net.friends("ada", "bea")
    home = home_of(ada)
    odd = [("from-the-future", {}), ("text", {"text": 7}), ("hello", [])]
    with home.write():
        outbox.enqueue(home.db, 1, [outbox.compose(kind, body) for kind, body in odd])
    await ada.send("bea", "behind them")
    assert await texts(bea, 1) == ["behind them"]
    assert len(await bea.history(search="behind")) == len(await bea.history()) == 1


async def test_a_full_disk_refuses_new_mail_and_loses_none(net, caplog):
    ada, bea = await net.friends("ada", "bea")
    await reaches(ada, await ada.send("bea", "earlier"), "delivered")
    await net.close(bea)
    bea = Node(service := await net.open_service("bea"), None)
    db = service.home.db  # the limit below binds one connection
    db.run(f"PRAGMA max_page_count = {db.value('PRAGMA page_count')}")
    with refused("disk_full", "Free some disk space"):
        await bea.send("ada", "x" * 500_000)
    caplog.clear()
    big = await ada.send("bea", "y" * 500_000)
    await ada.sync()
    await eventually(lambda: any(len(envelope) > 500_000 for envelope in net.relay.envelopes()))
    await eventually(lambda: "disk" in caplog.text)  # Bea has tried to store it
    await ada.sync()
    assert (await ada.status(big.id)).status == "sent"
    db.run("PRAGMA max_page_count = 1000000")
    assert [text[:7] for text in await texts(bea, 2)] == ["earlier", "yyyyyyy"]


async def test_a_silent_connection_is_replaced(net, monkeypatch):
    monkeypatch.setattr(limits, "HEARTBEAT", 0.3)
    silenced = []

    async def proxy(reader, writer):
        async def copy(source, sink):
            while data := await source.read(65536):
                if writer not in silenced:
                    sink.write(data)
            sink.close()

        connections.append(writer)
        upstream = await asyncio.open_connection("127.0.0.1", net.relay.port)
        await asyncio.gather(copy(reader, upstream[1]), copy(upstream[0], writer))

    connections = []
    server = await asyncio.start_server(proxy, "127.0.0.1", 0)
    url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
    ada, bea = await net.open("ada", relay=url), await net.open("bea", relay=url)
    await befriend(ada, bea)
    silenced += connections
    await ada.send("bea", "through the new one")
    assert await texts(bea, 1) == ["through the new one"]
    await net.stop()
    server.close()


async def test_friends_who_both_leave_a_dead_relay_find_each_other(net):
    ada, bea = await net.friends("ada", "bea")
    new = await net.add_relay()
    await net.relay.stop()
    await ada.send("bea", "see you there")
    for node in (ada, bea):
        change(home_of(node), Settings(relay=new.url))
        await node.sync()
    await bea.send("ada", "found you")
    assert (await texts(bea, 1), await texts(ada, 1)) == (["see you there"], ["found you"])


async def test_a_relay_cannot_make_us_retry_in_a_tight_loop(net):
    def hurry(reply):
        if reply[0] == "refused":
            reply[3] = 1e-6

    async with Meddler().before(net.relay.url) as meddler:
        ada, bea = [await net.open(name, relay=meddler.url) for name in ("ada", "bea")]
        await befriend(ada, bea)
        await net.close(bea)
        net.relay.store._db.run("DELETE FROM slots")
        meddler.on_reply, before = hurry, len(meddler.deposits)
        await ada.send("bea", "refused")
        await eventually(lambda: len(meddler.deposits) > before)
        first_try = time.monotonic()
        await eventually(lambda: len(meddler.deposits) >= before + 5)
        assert time.monotonic() - first_try > 0.5
        await net.close(ada)
