"""The direct route between paired friends, and what its listener refuses."""

import asyncio
import itertools
from datetime import UTC, datetime, timedelta

import aiohttp
import pytest
from aiohttp import web
from support import eventually
from support.evidence import all_settled
from support.nodes import becomes, dump, home_of, pair_up, reaches, texts

from recado import create_bus, limits, register_agent
from recado.direct.handler import DirectHandler
from recado.protocol import direct, wire
from recado.store.direct_addresses import DirectAddress
from recado.store.profile import Profile
from recado.transport.direct import usual_ports
from recado.util.http_server import serving


async def paired(net, opened, **options):
    ada, bea = await opened("ada", **options), await opened("bea")
    places = await net.listen(ada), await net.listen(bea)
    await pair_up(ada, bea)
    return ada, bea, places


async def test_mail_and_asks_with_no_server_at_all(net):
    ada, bea, _ = await paired(net, net.open_alone, bus=(adas := create_bus()))
    await net.close(bea)
    sent = await ada.send("bea", "are you there?")

    async def reason():
        return (await ada.status(sent.id)).reason

    assert "recado listen" in await eventually(reason)
    bea = await net.open("bea", bus=(beas := create_bus()))
    register_agent(beas, "calc", {"echo": lambda payload: payload})
    bea.expose("calc", to="ada")
    await net.listen(bea, 0)  # outside the usual ports
    assert await texts(bea, 1) == ["are you there?"]
    await reaches(ada, sent, "read")
    assert await adas.ask("bea/calc", "echo", {"a": 1}, timeout=20) == {"a": 1}
    assert net.relay.envelopes() == []


async def test_a_friend_is_found_on_another_port_and_a_squatter_is_not_believed(net):
    ada, bea, (_, old) = await paired(net, net.open_alone)
    await net.close(ada), await net.close(bea)

    async def agree(_):
        return web.Response(text="ok")

    (squatter := web.Application()).router.add_post(direct.PATH, agree)
    async with serving(squatter, "127.0.0.1", [int(old.partition(":")[2])]):
        ada = await net.open("ada")  # not listening, so Bea cannot say where she has gone
        sent = await ada.send("bea", "found you")
        await ada.sync()
        assert (await ada.status(sent.id)).status == "queued"
        new = await net.listen(bea := await net.open("bea"), usual_ports()[7])
        assert await texts(bea, 1) == ["found you"]
    assert (await ada.friends.get("bea")).direct_address == new


async def test_order_and_exactly_once_hold_across_switches_of_route(net):
    ada, bea = await net.open("ada"), await net.open("bea")
    await net.listen(ada)
    await pair_up(ada, bea)
    numbers = itertools.count()

    async def goes_by(route):
        """A friend who has just stopped listening may still name their port, for a moment."""
        for _ in range(10):
            sent = await ada.send("bea", str(next(numbers)))
        await reaches(ada, sent, "delivered")
        return (await ada.friends.get("bea")).route == route

    for _ in range(2):
        await ada.send("bea", str(next(numbers)))
        async with bea.listen():
            await bea.sync()
            assert await goes_by("direct")
        await eventually(lambda: goes_by("relay"))
    await net.relay.stop()
    await ada.send("bea", str(next(numbers)))
    async with bea.listen():
        assert await goes_by("direct")
    total = next(numbers)
    assert await texts(bea, total) == list(map(str, range(total)))
    assert (await bea.read()).messages == []


async def test_keys_rotate_with_no_relay_and_a_listener_need_not_deliver(net):
    ada, bea, _ = await paired(net, net.open_alone)
    await net.close(bea)
    worker = await net.open("bea")
    before = Profile.of(db := home_of(worker).db).identity.card
    db.run("UPDATE profile SET rotated_at = 0")
    await worker.sync()
    assert Profile.of(db).identity.card.xwing != before.xwing
    await net.listen(await net.open("bea"))
    await ada.send("bea", "to the new keys")
    assert await texts(worker, 1) == ["to the new keys"]


class Caller:
    """Requests made by hand, with a paired friend's key."""

    def __init__(self, http, place, friend):
        self.http, self.url = http, f"http://{place}{direct.PATH}"
        self.key = DirectAddress.get(home_of(friend).db, 1).our_key

    def headers(self, body=b"", minutes=0):
        stamp = direct.Stamp((datetime.now(UTC) + timedelta(minutes=minutes)).isoformat(), "1")
        return {
            direct.KEY: direct.id_of(self.key),
            direct.TIMESTAMP: stamp.timestamp,
            direct.PORT: stamp.port,
            direct.SIGNATURE: direct.sign_request(self.key, stamp, body),
        }

    async def post(self, headers, body=b""):
        async with self.http.post(self.url, headers=headers, data=body) as response:
            await response.read()
            return response


@pytest.fixture
async def listener(net):
    """Bea's key for Ada's listener, while Cid, another friend, carries on."""
    ada, bea, cid = [await net.open_alone(name) for name in ("ada", "bea", "cid")]
    place = await net.listen(ada, rate=60)
    for friend in (bea, cid):
        await net.listen(friend)
        await pair_up(ada, friend)
        await reaches(ada, await ada.send((await friend.whoami()).name, "hello"), "delivered")
    await all_settled(*(net.folder / name for name in ("ada", "bea", "cid")))
    async with aiohttp.ClientSession() as http:
        yield ada, bea, Caller(http, place, bea)
    await cid.send("ada", "undisturbed")
    assert await texts(ada, 1) == ["undisturbed"]


async def test_a_forged_replayed_stale_or_endless_request_changes_nothing(listener, monkeypatch):
    ada, _, caller = listener
    monkeypatch.setattr(limits, "BODY_WAIT", 0.3)

    async def endless(chunk):
        while True:
            yield chunk
            await asyncio.sleep(0.01)

    def state():
        return dump(home_of(ada)), home_of(ada).db.run("SELECT * FROM doors")

    before, good = state(), caller.headers()
    assert (await caller.post(good)).status == 200
    for headers, body, status in [
        (good, b"", 409),
        ({}, b"", 403),
        (good | {direct.KEY: "0" * 32}, b"", 403),
        (good | {direct.SIGNATURE: "é"}, b"", 403),
        (good | {direct.PORT: "2"}, b"", 403),
        (good, b"altered", 403),
        (caller.headers(minutes=6), b"", 400),
        (good, bytes(limits.ENVELOPE_BYTES + 1), 413),
        (good, endless(bytes(200_000)), 413),
        (good, endless(b"x"), 408),
    ]:
        assert (await caller.post(headers, body)).status == status
    assert "clock" in await (await caller.post(caller.headers(minutes=-6))).text()
    assert state() == before


async def test_an_open_connection_checks_each_request_as_a_post_is(listener):
    ada, _, caller = listener

    def request():
        stamp = direct.Stamp(datetime.now(UTC).isoformat(), "1")
        return direct.signed_request(caller.key, stamp, b"")

    async def status(socket, asked):
        await socket.send_bytes(wire.encode(asked))
        frame = await socket.receive(timeout=10)
        return frame.type is aiohttp.WSMsgType.BINARY and wire.decode(frame.data, list, "")[0]

    first = await caller.http.ws_connect(caller.url, headers=(opening := caller.headers()))
    for headers in ({}, opening, caller.headers(minutes=6)):
        with pytest.raises(aiohttp.WSServerHandshakeError, match="403"):
            await caller.http.ws_connect(caller.url, headers=headers)
    assert [await status(first, asked) for asked in [request()] * 2] == [200, 409]
    second = await caller.http.ws_connect(caller.url, headers=caller.headers())
    assert (await first.receive(timeout=10)).type is aiohttp.WSMsgType.CLOSE  # one for each friend
    assert not await status(second, request()._replace(body=b"altered"))
    third = await caller.http.ws_connect(caller.url, headers=caller.headers())
    await ada.friends.remove("bea")
    assert not await status(third, request())


async def test_messages_share_one_connection(listener, monkeypatch):
    ada, bea, _ = listener
    await reaches(bea, await bea.send("ada", "opens it"), "delivered")
    monkeypatch.setattr(DirectHandler, "_read", None)  # so that a POST fails
    for word in ("one", "two"):
        await reaches(bea, await bea.send("ada", word), "delivered")
    assert await texts(ada, 3) == ["opens it", "one", "two"]


async def test_a_flood_is_told_when_to_come_back(listener):
    *_, last = [await listener[2].post(listener[2].headers()) for _ in range(80)]
    assert (last.status, last.headers["Retry-After"]) == (429, "1")


async def test_removal_revokes_the_secret_at_once_and_is_told(listener):
    ada, bea, caller = listener
    await ada.friends.remove("bea")
    assert (await caller.post(caller.headers())).status == 403
    await becomes(bea, "ada", "removed")


async def test_a_request_replayed_after_a_restart_moves_no_address(net):
    ada, bea = [await net.open_alone(name) for name in ("ada", "bea")]
    place = await net.listen(ada)
    await pair_up(ada, bea)
    body = Profile.of(home_of(ada).db).identity.card.header + b"an envelope"
    async with aiohttp.ClientSession() as http:
        caller = Caller(http, place, bea)
        recorded = caller.headers(body, minutes=4)  # a fast clock keeps it fresh for longest
        assert (await caller.post(recorded, body)).status == 200
        home_of(ada).db.run("UPDATE doors SET seen_host = 'localhost'")
        await net.close(ada)
        ada = await net.open_alone("ada")
        await net.listen(ada, int(place.rpartition(":")[2]))
        assert (await caller.post(recorded, body)).status == 200
        assert home_of(ada).db.value("SELECT seen_host FROM doors") == "localhost"
        assert (await caller.post(caller.headers(body, minutes=4), body)).status == 200
        assert home_of(ada).db.value("SELECT seen_host FROM doors") == "127.0.0.1"
