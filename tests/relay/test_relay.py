"""The relay, as any client sees it, on either store."""

import asyncio
import os
import re
import time
from contextlib import suppress
from functools import partial

import msgspec
from msgspec.structs import replace
from support import eventually, on_both_stores
from support.client import OTHER_TOKEN, TOKEN
from support.nodes import texts
from support.refusals import refused

from recado import RecadoError, limits
from recado.protocol import frames, listing
from recado.protocol.identity import Identity
from recado.protocol.quote import prefix_of, quote_of
from recado.relay.options import RelayOptions, parse_network
from recado.relay.rules import Quotas

pytestmark = on_both_stores


async def test_health(net, http):
    assert (await http.get(net.relay.url + "/healthz")).status == 200


async def test_only_the_holder_of_a_key_gets_its_mailbox(scene):
    relay, ada, eve = await scene()
    card, impostor = ada.me.signed_card, Identity.generate(relay.url, time.time())
    assert await eve("register", card, impostor.prove(await eve("challenge"))) == "bad_signature"
    overheard = ada.me.prove(await ada("challenge"))
    assert await eve("register", card, overheard) == "no_challenge"
    await eve("challenge")
    assert await eve("register", card, overheard) == "bad_signature"
    assert await eve("login", ada.me.fingerprint, bytes(32)) == "unknown_bearer"
    assert await eve("collect", []) == await eve("publish", card, []) == "not_logged_in"
    await eve.settle(relay)
    assert await eve("publish", card, []) == "wrong_identity"


async def test_a_proof_made_for_another_relay_is_refused(net, connect):
    client = await connect(await net.add_relay(urls=["https://ours.invalid"]))
    for url, refusal in ("https://ours.invalid", False), ("https://theirs.invalid", True):
        me = Identity.generate(url, time.time())
        answer = await client("register", me.signed_card, me.prove(await client("challenge")))
        assert (answer == "wrong_relay") == refusal


async def test_a_relay_with_a_url_takes_no_proof_made_for_a_loopback_relay(net, connect):
    """Behind a local proxy every client comes to loopback, whichever relay its user meant."""
    relay = await net.add_relay(urls=["https://ours.invalid"])
    client = await connect(relay)
    for url in (relay.url, net.relay.url, "http://localhost:8737", "http://[::1]:8737", None):
        me = Identity.generate(url, time.time())
        proof = me.prove(await client("challenge"))
        assert await client("register", me.signed_card, proof) == "wrong_relay"


async def test_a_mailbox_made_by_address_outlasts_a_url(scene, connect):
    relay, ada, _ = await scene()
    await relay.stop()
    relay.policy = RelayOptions(urls=("https://ours.invalid",))
    ada.socket = (await connect(await relay.start())).socket
    assert await ada("login", ada.me.fingerprint, ada.bearer) == "done"
    assert await ada.publish(TOKEN) == "done"


def test_the_address_that_a_proxy_connects_to_is_no_name(store):
    urls, inner = ("https://ours.invalid",), ("http://10.0.0.2:8737", "10.0.0.2")
    assert RelayOptions(urls).is_own_name(*inner)
    assert not RelayOptions(urls, (parse_network("10.0.0.1"),)).is_own_name(*inner)


async def test_a_stolen_database_holds_no_token(scene, store, request):
    relay, ada, bea = await scene()
    await bea.deposit(ada, TOKEN)
    if store == "postgres":
        dump = request.getfixturevalue("postgres").run("pg_dump", relay.path).stdout.decode()
        stored = bytes.fromhex("".join(re.findall(r"\\x([0-9a-f]+)", dump)))
    else:
        stored = b"".join(f.read_bytes() for f in relay.path.parent.glob(relay.path.name + "*"))
    assert frames.digest(ada.bearer) in stored
    assert ada.bearer not in stored
    assert TOKEN not in stored


async def test_a_look_up_needs_four_whole_words_and_is_rate_limited(scene):
    _, ada, eve = await scene()
    prefix = prefix_of(quote_of(ada.me.fingerprint))
    assert await eve("lookup", prefix) == [ada.me.signed_card]
    assert await eve("lookup", prefix ^ 1) == []
    answers = [await eve("lookup", 0) for _ in range(2 * limits.STRANGER_CALLS_PER_MINUTE)]
    assert "rate_limited" in answers


async def test_mail_is_pushed_and_kept_until_its_owner_acknowledges_it(scene):
    relay, ada, bea = await scene()
    assert await ada("collect", []) == []
    assert await bea.deposit(ada, TOKEN) == "done"
    ((id, envelope),) = await ada.reply()
    await bea.settle(relay)
    await bea("collect", [id])
    assert await ada("collect", []) == [[id, envelope]]
    assert await ada("collect", [id]) == []


async def test_revoking_one_token_touches_no_other(scene):
    _, ada, bea = await scene()
    assert await bea.deposit(ada, b"?" * 32) == "unknown_token"
    await bea.deposit(ada, TOKEN, 100)
    await bea.deposit(ada, OTHER_TOKEN, 200)
    await ada.publish(OTHER_TOKEN)
    assert await bea.deposit(ada, TOKEN) == "unknown_token"
    assert [len(envelope) for _, envelope in await ada("collect", [])] == [200]


async def test_quotas_say_when_to_retry_and_requests_crowd_out_nothing(scene):
    _, ada, bea = await scene(Quotas(mailbox_bytes=2000, friend_bytes=1000, requests=2))
    assert await bea.deposit(ada, None, limits.REQUEST_BYTES + 1) == "too_large"
    requests = [await bea.deposit(ada, None, 5000) for _ in range(3)]
    assert requests == ["done", "done", "too_many_requests"]
    assert await bea.deposit(ada, TOKEN, 1000) == "done"
    assert await bea.deposit(ada, TOKEN, 10) == "mailbox_full"
    assert await bea.deposit(ada, OTHER_TOKEN, 500) == "done"
    assert await bea.deposit(ada, OTHER_TOKEN, 10) == "mailbox_full"
    assert bea.rest[1] > 0
    await ada("collect", [id for id, _ in await ada("collect", [])])
    assert await bea.deposit(ada, TOKEN, 1000) == "done"


async def test_throttling_one_friend_touches_no_other(scene):
    _, ada, bea = await scene(deposit_rate=0.01)
    assert [await bea.deposit(ada, TOKEN) for _ in range(2)] == ["done", "rate_limited"]
    assert 0 < bea.rest[1] <= 100
    assert await bea.deposit(ada, OTHER_TOKEN) == "done"


async def test_envelopes_expire_and_give_their_room_back(scene):
    relay, ada, bea = await scene(Quotas(mailbox_bytes=150))
    await bea.deposit(ada, TOKEN)
    digest = frames.digest(ada.me.card.header.ljust(100))
    for later, is_held in ((-60, True), (60, False)):
        await relay.store.expire(time.time() + limits.RETENTION + later)
        assert await bea("holds", ada.me.fingerprint, digest) is is_held
    assert await bea.deposit(ada, TOKEN) == "done"


async def test_pages_are_in_order_and_bounded_by_count_and_size(scene):
    _, ada, bea = await scene()
    sizes = [*range(100, 170), 1_200_000, 1_200_001, 99]
    head = "deposit", 1, ada.me.fingerprint, TOKEN
    await bea.socket.send_bytes(
        msgspec.msgpack.encode([[*head, ada.me.card.header.ljust(size)] for size in sizes])
    )
    await bea.socket.receive_bytes(timeout=10)
    pages = [await ada("collect", [])]
    while pages[-1]:
        pages.append(await ada("collect", [id for id, _ in pages[-1]]))
    assert list(map(len, pages)) == [64, 7, 2, 0]
    assert [len(envelope) for page in pages for _, envelope in page] == sizes


async def test_a_card_only_moves_on_and_senders_are_given_the_new_one(scene):
    _, ada, bea = await scene()
    old, ada.me = ada.me, ada.me.rotated(time.time())
    assert await ada.publish(TOKEN) == "done"
    assert await bea("deposit", old.fingerprint, TOKEN, old.card.header) == "stale_card"
    assert bea.rest[2] == ada.me.signed_card
    assert await ada("publish", old.signed_card, []) == "stale_card"
    assert await bea.deposit(ada, TOKEN) == "done"


def with_last_serial(me):
    rotated = me.rotated(time.time())
    return rotated._signing(replace(rotated.card, serial=2**53), me.account, rotated._stored.xwing)


async def test_a_card_that_could_not_be_overtaken_holds_no_mailbox(scene):
    relay, ada, thief = await scene()
    last = with_last_serial(ada.me)
    assert await ada("publish", last.signed_card, []) == "stale_card"
    await thief("remind", last.fingerprint, last.signed_card)
    owner = ada.me.fingerprint
    assert await relay.store.cards_between(owner, owner) == [ada.me.signed_card]

    me = Identity.generate(relay.url, time.time())  # whose thief is the first to register
    last = with_last_serial(me)
    bearer = await thief("register", last.signed_card, last.prove(await thief("challenge")))
    assert await ada("login", me.fingerprint, bearer) == "done"
    assert await ada("publish", me.signed_card, []) == "done"


async def test_each_step_of_a_pairing_is_written_once_and_expires(scene):
    relay, ada, bea = await scene()
    pins = [await ada("pin", 7, step, b"a") for step in (1, 0, 0, 1, 1)]
    assert pins == [False, True, False, True, False]
    assert await bea("peek", 7, 1) == b"a"
    later = time.time() + limits.PAIRING_LIFETIME + 1
    assert await relay.store.pin(7, 0, b"new", later)
    assert await relay.store.peek(7, 1, later) is None


async def test_a_file_grows_at_its_end_within_a_quota(scene):
    content, mib = os.urandom(2 * limits.MIB + 5), limits.MIB
    _, ada, bea = await scene(Quotas(file_bytes=len(content)))

    async def put(at, file=bytes(16)):
        return await ada("put", file, len(content), at, content[at : at + mib])

    async def get(at):
        return await bea("get", ada.me.fingerprint, bytes(16), at)

    assert [await put(at) for at in (mib, 0, 0)] == [0, mib, mib]
    assert (await get(0), await get(7)) == (content[:mib], "unknown_file")
    assert [await put(at) for at in (mib, 2 * mib)] == [2 * mib, len(content)]
    for at in (7, mib + 7, len(content), 2**50):
        assert await get(at) == content[at : at + mib]
    assert await put(0, b"another 16 bytes") == "files_full"
    await ada("drop", bytes(16))
    assert (await get(0), await put(0, b"another 16 bytes")) == ("unknown_file", mib)


async def test_a_withdrawn_listing_stays_so_and_an_expired_one_takes_no_place(net):
    ada, store = await net.open("ada"), net.relay.store
    kept, gone = [await ada.directory.publish(title) for title in ("kept", "gone")]
    copy = await store.listing(bytes.fromhex(gone.id))
    await ada.directory.withdraw(gone.id)
    await store.advertise(copy, listing.read(copy))
    await ada.directory.publish("brief", days=1)
    found = await store.search(frames.Search(1, "", [], None, 0), time.time() + 2 * limits.DAY)
    assert [listing.id_of(signed).hex() for signed in found] == [kept.id]


async def test_a_ban_takes_all_that_an_identity_has_until_it_is_lifted(net, person):
    ada, bea = await net.friends("ada", "bea")
    await bea.directory.publish("spam")
    operate = partial(asyncio.to_thread, person("operator").json, "relay")
    quote, db = (await bea.whoami()).quote, ("--db", net.relay.path)
    assert [banned["quote"] for banned in await operate("ban", quote.upper(), *db)] == [quote]
    assert await ada.directory.search() == []

    async def is_told():
        with suppress(RecadoError):
            await bea.sync()
            return False
        return True

    await eventually(is_told)  # though she was logged in
    with refused("banned"):
        await bea.sync()
    await ada.send("bea", "kept by its sender")
    assert await operate("unban", quote, *db) == []
    await bea.sync(), await ada.sync()
    assert await texts(bea, 1) == ["kept by its sender"]


async def test_a_friend_can_remind_the_relay_only_of_a_newer_card_that_the_owner_signed(scene):
    relay, ada, bea = await scene()
    me, newer = ada.me, ada.me.rotated(time.time())
    stranger = Identity.generate(relay.url, time.time() + 99)
    assert await bea("remind", me.fingerprint, stranger.signed_card) != "done"
    assert await bea("remind", me.fingerprint, me.signed_card) == "done"
    assert await ada("collect", []) == []
    assert await bea("remind", me.fingerprint, newer.signed_card) == "done"
    assert await ada.reply() == "not_logged_in"
    assert await bea("remind", me.fingerprint, me.signed_card) == "done"
    assert await relay.store.cards_between(me.fingerprint, me.fingerprint) == [newer.signed_card]


async def test_malformed_frames_are_refused_and_the_connection_goes_on(scene):
    _, ada, bea = await scene()
    too_many = msgspec.msgpack.encode([["challenge", 1]] * (limits.FRAME_OPERATIONS + 1))
    for frame in (b"", b"\xc1", b"\x91" * 100_000, b"\xdd\xff\xff\xff\xff", b"\x80", too_many):
        await bea.socket.send_bytes(frame)
        assert await bea.reply() == "bad_frame"
    await bea.socket.send_str("hello")
    assert await bea.reply() == "bad_frame"
    assert await bea("dance") == await bea("deposit", "ada", None, 7) == "bad_operation"
    assert await bea.deposit(ada, TOKEN) == "done"


async def test_an_oversized_frame_ends_only_its_own_connection(scene):
    _, ada, eve = await scene()
    with suppress(ConnectionError):
        await eve.socket.send_bytes(bytes(limits.FRAME_BYTES + 1))
    await eve.socket.receive(timeout=10)
    await eventually(lambda: eve.socket.closed)
    assert await ada("collect", []) == []


async def test_a_page_fits_what_its_client_asks_for_and_keeps_each_senders_order(scene):
    _, ada, eve = await scene()
    for token, size in [(TOKEN, 5000), (TOKEN, 100), (OTHER_TOKEN, 200), (OTHER_TOKEN, 300)]:
        assert await eve.deposit(ada, token, size) == "done"
    page = await ada("collect", [], 1000)
    large, size = ada.rest[2]
    assert ([len(body) for _, body in page], size, ada.rest[1]) == ([200, 300], 5000, False)
    assert await ada("collect", [id for id, _ in page], 1000) == []
    parts = [await ada("read", large, offset, 3000) for offset in (0, 3000, 6000)]
    assert b"".join(parts) == ada.me.card.header.ljust(5000)
    ((_, last),) = await ada("collect", [large], 1000)
    assert (len(last), ada.rest[1:]) == (100, [True, None])
    assert await ada("read", large, 0, 10) == b""


async def test_only_its_owner_reads_an_envelope(scene):
    relay, ada, eve = await scene()
    await eve.deposit(ada, TOKEN)
    ((id, _),) = await ada("collect", [])
    assert len(ada.rest) == 1  # a client that names no size is told nothing new
    assert await eve("read", id, 0, 10) == "not_logged_in"
    await eve.settle(relay)
    assert await eve("read", id, 0, 10) == b""


async def test_a_file_in_small_chunks_is_read_in_chunks_of_any_size(scene):
    _, ada, eve = await scene()
    content, file, step = os.urandom(limits.MIB + 50_000), bytes(16), 100_000
    assert await ada("put", file, len(content), 0, content[:100]) == 0
    for offset in range(0, len(content), step):
        await ada("put", file, len(content), offset, content[offset : offset + step])
    assert await eve("get", ada.me.fingerprint, file, 0) == content[: limits.MIB]
    assert await eve("get", ada.me.fingerprint, file, 99_990, 20) == content[99_990:100_010]
    assert await eve("get", ada.me.fingerprint, file, limits.MIB) == content[limits.MIB :]
