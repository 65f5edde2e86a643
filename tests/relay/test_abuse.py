"""Clients that flood, stall or never read, and a disk that is full."""

import asyncio
import ipaddress
import select
import socket
from contextlib import suppress

import aiohttp
import msgspec
import psutil
import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer
from hypothesis import given
from hypothesis import strategies as st
from support import eventually, on_both_stores
from support.client import OTHER_TOKEN, TOKEN
from support.evidence import has_socket
from support.nostr import free_ports
from support.processes import RelayProcess
from support.refusals import refused

from recado import limits
from recado.protocol import frames
from recado.relay.connection_limits import ConnectionLimits
from recado.transport.relay import Relays

LOOPBACK = (ipaddress.ip_network("127.0.0.1"),)


@on_both_stores
@pytest.mark.parametrize("flood", ["collect", "deposit", "challenge", "empty", "ping"])
async def test_a_flood_that_is_never_read_starves_nobody_and_takes_bounded_memory(
    connect, tmp_path, request, store, flood
):
    db = request.getfixturevalue("postgres").new_database() if store == "postgres" else None
    relay = RelayProcess(tmp_path, db=db).start()
    try:
        ada, eve = [await (await connect(relay)).settle(relay) for _ in range(2)]
        await ada.deposit(eve, TOKEN, limits.MIB)
        operations = {
            "collect": [["collect", 1, []]] * 256,
            "deposit": [["deposit", 1, eve.me.fingerprint, OTHER_TOKEN, bytes(15_000)]] * 256,
            "challenge": [["challenge", 1]] * 256,
        }
        frame = msgspec.msgpack.encode(operations.get(flood, []))
        eve.socket._conn.transport.pause_reading()
        memory = psutil.Process(relay.process.pid).memory_info
        before = memory().rss

        rounds = 0

        async def pour():
            nonlocal rounds
            while True:
                rounds += 1
                for _ in range(1 if flood == "deposit" else 200):
                    await (
                        eve.socket.ping(bytes(99))
                        if flood == "ping"
                        else eve.socket.send_bytes(frame)
                    )
                await asyncio.sleep(0)

        pouring = asyncio.create_task(pour())
        # Either the relay has stopped taking the flood in, or it has taken a great deal.
        await eventually(lambda: eve.socket._conn.transport.get_write_buffer_size() or rounds > 100)
        for _ in range(40):
            assert await ada.deposit(ada, TOKEN) == "done"
            await asyncio.sleep(0.05)
        assert not pouring.done()
        pouring.cancel()
        assert memory().rss - before < 64 * limits.MIB
        eve.socket._conn.transport.abort()
    finally:
        relay.kill()


async def test_a_client_that_stalls_or_does_not_read_is_dropped(scene, http, monkeypatch):
    monkeypatch.setattr(limits, "BODY_WAIT", 0.4)
    relay, eve, idle = await scene()
    await idle.deposit(eve, TOKEN, limits.MIB)
    monkeypatch.setattr(limits, "CALL_TIMEOUT", 0.4)
    eve.socket._conn.transport.pause_reading()
    await eve.socket.send_bytes(msgspec.msgpack.encode([["collect", 1, []]] * 256))
    reader, writer = await asyncio.open_connection("127.0.0.1", relay.port)
    writer.write(b"GET /v1/ws HT")
    with suppress(ConnectionError):
        assert await reader.read() == b""
    writer.close()

    async def only_one_is_left():
        return "recado_connections 1.0" in await (await http.get(f"{relay.url}/metrics")).text()

    await eventually(only_one_is_left)
    assert len(await idle("challenge")) == 32
    eve.socket._conn.transport.abort()


@pytest.mark.parametrize("proxies", [(), LOOPBACK])
async def test_a_clients_address_is_believed_only_from_a_named_proxy(net, connect, proxies):
    relay = await net.add_relay(proxies=proxies, stranger_rate=1)
    answers = []
    for written in ("192.0.2.1", "192.0.2.9, 192.0.2.1", "2001:db8::1", "2001:db8::2"):
        client = await connect(relay, headers={"X-Forwarded-For": written})
        answers.append(await client("lookup", 0) == [])
    assert answers == [True, False, bool(proxies), False]


async def test_one_address_gets_so_many_connections(net, connect):
    relay = await net.add_relay(proxies=LOOPBACK, connections=2)
    one, another = ({"X-Forwarded-For": f"192.0.2.{n}"} for n in (1, 2))
    first, *_ = [await connect(relay, headers=who) for who in (one, one, another)]
    with pytest.raises(aiohttp.WSServerHandshakeError, match="429"):
        await connect(relay, headers=one)
    await first.socket.close()

    async def admitted():
        with suppress(aiohttp.WSServerHandshakeError):
            return await connect(relay, headers=one)

    assert len(await (await eventually(admitted))("challenge")) == 32


async def test_one_that_hangs_up_counts_until_its_frame_is_dealt_with(net, connect, monkeypatch):
    relay = await net.add_relay(proxies=LOOPBACK, connections=1)
    eve, is_free = {"X-Forwarded-For": "192.0.2.1"}, asyncio.Event()
    begun = asyncio.Event()

    async def holds(*_):
        begun.set()
        return await is_free.wait()

    monkeypatch.setattr(relay.store, "holds", holds)
    first = await connect(relay, headers=eve)
    await first.socket.send_bytes(msgspec.msgpack.encode([["holds", 1, bytes(32), bytes(32)]]))
    await eventually(begun.is_set)
    _, port = first.socket.get_extra_info("sockname")
    assert has_socket(relay.port, port)
    first.socket._conn.transport.abort()
    await eventually(lambda: not has_socket(relay.port, port))
    with pytest.raises(aiohttp.WSServerHandshakeError, match="429"):
        await connect(relay, headers=eve)
    is_free.set()


async def test_one_that_says_goodbye_counts_until_its_socket_is_gone(
    net, connect, http, monkeypatch
):
    def with_a_small_buffer(gate, handler, transport, real=ConnectionLimits.connection_made):
        transport.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 4096)
        real(gate, handler, transport)

    monkeypatch.setattr(ConnectionLimits, "connection_made", with_a_small_buffer)
    (port,) = free_ports(1)
    relay = await net.add_relay(proxies=LOOPBACK, connections=1, metrics_port=port)
    address = {"X-Forwarded-For": "192.0.2.1"}
    eve = await (await connect(relay, headers=address)).settle(relay)
    assert await eve("collect", []) == []
    eve.socket._conn.transport.pause_reading()
    friend = await connect(relay)
    assert await friend.deposit(eve, TOKEN, limits.MIB) == "done"
    await friend.socket.close()
    await eventually(lambda: select.select([eve.socket.get_extra_info("socket")], [], [], 0)[0])
    await eve.socket._writer.close()

    async def is_done_with_her():
        metrics = await http.get(f"http://127.0.0.1:{port}/metrics")
        return "recado_connections 0.0" in await metrics.text()

    await eventually(is_done_with_her)
    with pytest.raises(aiohttp.WSServerHandshakeError, match="429"):
        await connect(relay, headers=address)
    eve.socket._conn.transport.abort()


async def test_a_stranger_cannot_make_logins_from_its_address_wait(scene, monkeypatch):
    monkeypatch.setattr(limits, "TOKENS_PER_SECOND", 10)
    _, ada, stranger = await scene()
    for _ in range(10):
        assert await stranger("publish", b"junk", [bytes(32)] * 1000) == "not_logged_in"
        assert await stranger("login", bytes(32), bytes(32)) == "unknown_bearer"
    assert await asyncio.wait_for(ada("login", ada.me.fingerprint, ada.bearer), 10) == "done"


async def test_a_flood_of_tokens_is_made_to_wait(scene, monkeypatch):
    monkeypatch.setattr(limits, "TOKENS_PER_SECOND", 10)
    _, eve, ada = await scene()
    assert await eve.publish(*(bytes([n]) * 32 for n in range(250)), TOKEN) == "done"
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(eve.publish(), 0.5)
    assert await ada.deposit(eve, TOKEN) == "done"


async def test_a_relay_with_a_full_disk_says_so_and_keeps_what_it_has(scene):
    relay, ada, bea = await scene()
    await bea.deposit(ada, TOKEN)
    db = relay.store._db
    db.run(f"PRAGMA max_page_count = {db.value('PRAGMA page_count')}")
    assert await bea.deposit(ada, TOKEN, 500_000) == "relay_storage"
    assert len(await ada("collect", [])) == 1


async def test_a_client_follows_no_redirect(net):
    async def elsewhere(_):
        raise web.HTTPFound(net.relay.url + frames.PATH)

    async with RawTestServer(elsewhere) as server, Relays(lambda: None) as relays:
        with refused("relay_unreachable", "302"):
            await relays.link(f"http://127.0.0.1:{server.port}")


_ANYTHING = st.recursive(
    st.none() | st.integers(-(2**63), 2**64 - 1) | st.binary() | st.floats() | st.text(),
    lambda inner: st.lists(inner, max_size=5),
)
_TAGS = st.sampled_from([request.__name__.lower() for request in frames.Request.__args__])


@given(st.lists(st.builds(lambda t, f: [t, 1, *f], _TAGS, st.lists(_ANYTHING, max_size=4))))
def test_every_request_in_a_frame_is_read_or_refused_by_itself(requests):
    read = frames.read_requests(msgspec.msgpack.encode(requests))
    assert [request.ref for request in read] == [1] * len(requests)
