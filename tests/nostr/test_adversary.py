"""What a Nostr relay cannot do, nor anyone who reads and writes there. Each test tries it."""

import asyncio
import base64
import json
import logging
import secrets
import time
import traceback
import tracemalloc

import pytest
from support import bad_nostr as bad
from support import eventually
from support.bad_nostr import identity_of, inbox_of, mail_for, plain, send_apart, stranger
from support.evidence import all_settled, value
from support.nodes import becomes, befriend, home_of, pair_up, reaches, texts
from support.nostr import NostrRelays
from support.refusals import refused

from recado import RecadoError, limits
from recado.delivery.nostr.intake import Intake
from recado.protocol import fragments, link_marks, nostr_events
from recado.protocol.address import parse_target
from recado.protocol.card import read_card
from recado.protocol.frames import digest
from recado.protocol.nostr import _id_of
from recado.store import nostr as nostr_store
from recado.store import peers, sync_requests
from recado.store.profile import Profile


@pytest.fixture(scope="module")
def real():
    with NostrRelays() as relays:
        yield relays.local(1, per_minute=100_000)


@pytest.fixture
async def spy(real, nostr, monkeypatch):
    """Everyone's only relay, so that no honest one covers for it."""
    bad.be_quick(monkeypatch)
    async with bad.proxies_for(real) as (proxy,):
        nostr.offer([proxy.url])
        yield proxy


@pytest.fixture
async def pair(spy, net):
    ada, bea = await net.friends("ada", "bea", nostr=True)
    await all_settled(net.folder / "ada", net.folder / "bea")
    return ada, bea


@pytest.fixture
def taken(monkeypatch):
    """The ids of the events that got past the checks on a connection."""
    ids, take = [], Intake.take
    monkeypatch.setattr(Intake, "take", lambda *given: ids.append(given[2].id) or take(*given))
    return ids


@pytest.fixture
def held(monkeypatch):
    """The authors of the fragments that were kept in memory."""
    authors, add = [], fragments.Reassembly.add
    monkeypatch.setattr(
        fragments.Reassembly, "add", lambda *given: authors.append(given[1]) or add(*given)
    )
    return authors


async def intercept(spy, sender, recipient, words):
    """The events of these texts, which the relay acknowledges and does not pass on."""
    await spy.become(bad.Drops())
    await asyncio.gather(sender.sync(), recipient.sync())
    before = len(spy.events(1059))
    await send_apart(sender, (await recipient.whoami()).name, words)
    return [each for each in spy.events(1059)[before:] if each["tags"][0][1] == inbox_of(recipient)]


def content_of(event):
    return base64.b64decode(event["content"])


def junk(key, inbox, count, *, size=limits.REQUEST_BYTES):
    """First parts of envelopes that never end, and that claim to be newer than any mail."""
    parts = (next(fragments.split(secrets.token_bytes(size), 2**63, 1)) for _ in range(count))
    return [nostr_events.deposit(key, inbox, part, time.time() + 30) for part in parts]


def drop_key_at(node):
    (token,) = peers.delivery_tokens(home_of(node).db)
    return nostr_events.drop_key(token)


async def test_a_relay_cannot_read_text_names_notes_files_cards_or_quotes(spy, net):
    names = "adalovelace", "beatrixpotter", "cidcampeador", "dantealighieri"
    ada, bea, cid, dan = nodes = [await net.open(name, nostr=True) for name in names]
    await ada.sync()
    link = (await ada.friends.invite()).link
    await bea.friends.add(link)
    await cid.friends.add((await ada.whoami()).address, note="we met at the harbour")
    await eventually(ada.friends.requests)
    await pair_up(ada, dan)
    (file := net.folder / "treasure-map.txt").write_bytes(b"under the third palm tree " * 500)
    await bea.send(names[0], "the launch is on Tuesday", files=[file])
    (mail,) = (await ada.read(wait=20)).messages
    await ada.save(mail.id, net.folder / "saved")

    invitation = parse_target(link).invitation
    hidden = [b"at the harbour", b"treasure-map", b"third palm tree", b"launch is on Tuesday"]
    hidden += [*map(str.encode, names), invitation.secret, digest(invitation.secret)]
    for node in nodes:
        me, card = await node.whoami(), identity_of(node).card
        hidden += [me.quote.encode(), card.fingerprint, card.x25519, card.ed25519, card.xwing[:32]]
        hidden += peers.delivery_tokens(home_of(node).db)
    seen = json.dumps(spy.heard).encode() + b"".join(map(content_of, spy.events()))
    assert len(seen) > file.stat().st_size
    for secret in hidden:
        for form in (secret, secret.hex().encode(), base64.b64encode(secret)[:-4]):
            assert form not in seen, secret


async def test_a_relay_cannot_forge_or_alter_an_event(spy, pair, taken, monkeypatch):
    ada, bea = pair
    bad.forbid_resends(monkeypatch)
    text = secrets.token_hex(40_000)
    events = await intercept(spy, ada, bea, [text])
    forgeries = []
    for event in events:
        altered = base64.b64encode(content_of(event)[:-1] + bytes([content_of(event)[-1] ^ 1]))
        own = plain(stranger().sign(1059, event["tags"], altered.decode(), event["created_at"]))
        # With the id that the real author's event would have.
        id = _id_of(event["pubkey"], event["created_at"], 1059, event["tags"], own["content"])
        forgeries += [
            event | {"content": own["content"]},
            event | {"content": own["content"], "id": id},
            own,
            own | {"pubkey": event["pubkey"], "id": id},
            event | {"created_at": event["created_at"] + 1},
        ]
    taken.clear()
    spy.push(*forgeries, *events)  # first, so that each would take the place of a real block
    assert await texts(bea, 1) == [text]
    assert [id for id in taken if id in {each["id"] for each in forgeries}] == [
        event["id"] for event in events
    ]


async def test_a_stranger_cannot_spoil_or_stand_in_for_a_friends_fragments(spy, pair, monkeypatch):
    """Anyone who has the card can sign as a request, and copy a fragment's header."""
    ada, bea = pair
    bad.forbid_resends(monkeypatch)
    text = secrets.token_hex(2000)
    events = await intercept(spy, ada, bea, [text])
    key = nostr_events.request_key(identity_of(bea).fingerprint)
    spoilt = [content_of(event)[:-8] + bytes(8) for event in events]
    spy.push(*(plain(nostr_events.deposit(key, inbox_of(bea), each, 1)) for each in spoilt))
    await bea.sync()
    spy.push(*events)
    assert await texts(bea, 1) == [text]


async def test_a_stolen_drop_key_cannot_write_as_the_friend(spy, pair, taken):
    ada, bea = pair
    event, *_ = await intercept(spy, ada, bea, ["pay 10"])
    envelope = fragments.read(content_of(event), limits.ENVELOPE_BYTES).data
    for at in (0, 20, len(envelope) // 2, len(envelope) - 1):
        altered = envelope[:at] + bytes([envelope[at] ^ 1]) + envelope[at + 1 :]
        (part,) = fragments.split(altered, 0, 1)
        forgery = nostr_events.deposit(drop_key_at(bea), inbox_of(bea), part, time.time())
        spy.push(plain(forgery))
    await eventually(lambda: forgery.id in taken)
    await bea.sync()
    assert not (await bea.read()).messages
    await spy.become(bad.Honest())
    assert await texts(bea, 1) == ["pay 10"]


async def test_a_relay_cannot_make_mail_repeat(spy, pair, net, taken):
    ada, bea = pair
    words = await send_apart(ada, "bea", ["one", secrets.token_hex(40_000)])
    assert await texts(bea, 2) == words
    recorded = [each for each in spy.events(1059) if each["tags"][0][1] == inbox_of(bea)]
    request_key = nostr_events.request_key(identity_of(bea).fingerprint)
    rewrapped = [
        plain(nostr_events.deposit(request_key, inbox_of(bea), content_of(each), time.time()))
        for each in recorded
    ]
    await net.close(bea)
    bea = await net.open("bea")
    with (home := home_of(bea)).write():  # as a month later
        home.db.run("DELETE FROM nostr_seen")
    await bea.sync()
    spy.push(*recorded, *rewrapped, *recorded)
    await ada.send("bea", "last")
    assert await texts(bea, 1) == ["last"]
    assert {each["id"] for each in recorded + rewrapped} <= set(taken)
    assert not (await bea.read()).messages


async def test_a_relay_cannot_reorder_mail_or_hide_a_gap(spy, pair, net, taken, monkeypatch):
    ada, bea = pair
    monkeypatch.setattr(limits, "NOSTR_RESEND_FLOOR", limits.HOUR)
    first, *later = await intercept(spy, ada, bea, ["one", "two", "three"])
    opened = value(net.folder / "bea", "SELECT count(*) FROM nostr_seen")
    spy.push(*reversed(later))
    # It keeps the first back until the others have stopped waiting for it.
    await eventually(
        lambda: value(net.folder / "bea", "SELECT count(*) FROM nostr_seen") == opened + len(later)
    )
    assert not (await bea.read()).messages
    spy.push(first)
    assert await texts(bea, 1) == ["one"]
    monkeypatch.setattr(limits, "NOSTR_RESEND_FLOOR", 1)
    await spy.become(bad.Honest())
    assert await texts(bea, 2) == ["two", "three"]


async def test_a_relay_cannot_make_a_message_count_as_delivered(spy, pair, net):
    ada, bea = pair
    await reaches(ada, await ada.send("bea", "one"), "delivered")
    await net.close(bea)
    await spy.become(bad.Drops())
    await ada.sync()
    sent = await ada.send("bea", "two")
    await reaches(ada, sent, "sent")
    spy.push(*spy.events(1059))  # with the receipt for the first, and ada's own words
    await ada.sync()
    assert (await ada.status(sent.id)).status == "sent"


async def test_a_relay_cannot_bring_back_an_older_card(spy, pair, net):
    ada, bea = pair
    publisher = identity_of(bea).card.nostr.publisher.hex()
    old = [each for each in spy.events(30078) if each["pubkey"] == publisher]
    old_mail = spy.events(1059)
    with (home := home_of(bea)).write():
        Profile.of(home.db).rotate(home.db, time.time())
        sync_requests.request(home.db)
    newest = identity_of(bea).signed_card

    def known():
        return value(net.folder / "ada", "SELECT card FROM peers")

    await eventually(lambda: known() == newest)
    asked = []

    class Nostalgic(bad.Drops):
        def up(self, line, message):
            if message[0] == "REQ" and message[2].get("authors") == [publisher]:
                asked.append(message)
                for reply in (["EVENT", message[1], old[0]], ["EOSE", message[1]]):
                    line.to_client(reply)
            else:
                super().up(line, message)

    await spy.become(Nostalgic())
    await asyncio.gather(ada.sync(), bea.sync())
    assert identity_of(bea).signed_card == newest
    await net.close(bea)
    spy.push(*old_mail)  # with her first greeting
    asked.clear()
    await ada.send("bea", "no receipt comes, so the card is looked up")
    await eventually(lambda: len(asked) >= 2)
    assert read_card(known()).serial == read_card(newest).serial


async def test_nobody_can_crowd_out_or_replace_the_card_of_a_link(spy, net, monkeypatch):
    monkeypatch.setattr(limits, "NOSTR_PAGE", 20)
    ada, bea, eve = [await net.open(name, nostr=True) for name in ("ada", "bea", "eve")]
    link, me = (await ada.friends.invite()).link, await ada.whoami()
    await ada.sync()
    card = identity_of(eve).signed_card
    crowd = [
        nostr_events.card_record(stranger(), me.quote, card, time.time() + 30)
        for _ in range(2 * limits.NOSTR_PAGE)
    ]
    assert all(await spy.publish(crowd))
    with refused("unknown_quote"):  # which is what a crowd can do, and why a link names a key
        await bea.friends.add(me.address)

    class Pushy(bad.Honest):
        def up(self, line, message):
            if message[0] == "REQ":
                for event in crowd:
                    line.to_client(["EVENT", message[1], plain(event)])
            line.to_relay(message)

    await spy.become(Pushy())
    assert (await bea.friends.add(link)).fingerprint == me.fingerprint


@pytest.mark.parametrize(
    "fault",
    [
        bad.Dead(),
        bad.Refuses(bad.WORDS, reading=True),
        bad.Refuses("restricted"),
        bad.Refuses("auth-required", reading=True),
        bad.Garbage(),
    ],
    ids=["status line", "prefix", "reason", "login", "garbage"],
)
async def test_a_relay_cannot_put_its_words_in_an_error(spy, pair, net, caplog, fault):
    caplog.set_level(logging.DEBUG, "recado")
    ada, bea = pair
    link = (await bea.friends.invite()).link
    spy.information = {"name": bad.WORDS, "limitation": {"max_message_length": bad.WORDS}}
    await spy.become(fault)
    sent = await ada.send("bea", secrets.token_hex(10_000))

    async def reason():
        return (await ada.status(sent.id)).reason

    said = [await eventually(reason), await (await net.open_service("ada")).examine()]
    for attempt in (ada.sync, lambda: ada.friends.add(link), lambda: net.open("cid", nostr=True)):
        try:
            said.append(await attempt())
        except RecadoError as error:
            said.append("".join(traceback.format_exception(error)) + error.hint)
    assert spy.url in said[0]
    assert bad.WORDS not in repr(said) + caplog.text


@pytest.mark.parametrize("who", ["stranger", "removed friend"])
async def test_outsiders_cannot_crowd_out_mail_or_take_memory(
    spy, pair, net, held, monkeypatch, who
):
    ada, bea = pair
    key = stranger()
    if who == "removed friend":
        friends_token = set(peers.delivery_tokens(home_of(bea).db))
        await befriend(bea, eve := await net.open("eve", nostr=True))
        (token,) = set(peers.delivery_tokens(home_of(bea).db)) - friends_token
        key = nostr_events.drop_key(token)
        await bea.friends.remove("eve")
        await becomes(eve, "bea", "removed")
        await bea.sync()
    bad.forbid_resends(monkeypatch)
    monkeypatch.setattr(limits, "NOSTR_PAGE", 10)
    monkeypatch.setattr(limits, "NOSTR_PAGES", 0)
    flood = junk(key, inbox_of(bea), 50)
    held.clear()
    spy.push(*map(plain, flood))  # at a node that is running, by a relay that helps
    await bea.sync()
    await net.close(bea)
    await send_apart(ada, "bea", ["still here"])
    assert all(await spy.publish(flood))
    assert await texts(await net.open("bea"), 1) == ["still here"]
    assert held
    assert key.public not in held


async def test_a_flood_of_requests_cannot_crowd_out_a_friend(spy, pair, net, held, monkeypatch):
    ada, bea = pair
    bad.forbid_resends(monkeypatch)
    monkeypatch.setattr(limits, "NOSTR_REQUEST_EVENTS", 40)
    monkeypatch.setattr(limits, "NOSTR_PENDING_BYTES", 100_000)
    key = nostr_events.request_key(identity_of(bea).fingerprint)
    flood = junk(key, inbox_of(bea), 100)
    text = secrets.token_hex(10_000)
    spy.information = {"limitation": {"max_content_length": 4096}}  # so that it has many parts
    first, *rest = await intercept(spy, ada, bea, [text])
    held.clear()
    spy.push(first, *map(plain, flood))
    await eventually(lambda: key.public in held)
    spy.push(*rest)
    await eventually(lambda: len(held) - held.count(key.public) >= 1 + len(rest))
    assert held.count(key.public) <= 2 * limits.NOSTR_REQUEST_EVENTS
    assert await texts(bea, 1) == [text]


async def test_a_strangers_request_cannot_void_anothers_fragments(spy, net, monkeypatch):
    ada, bea = [await net.open(name, nostr=True) for name in ("ada", "bea")]
    bad.forbid_resends(monkeypatch)
    await ada.sync()
    await spy.become(bad.Drops())
    await ada.sync()
    before = len(spy.events(1059))
    await bea.friends.add((await ada.whoami()).address)
    await eventually(lambda: len(spy.events(1059)) >= before + 2)
    first, *rest = spy.events(1059)[before:]
    key = nostr_events.request_key(identity_of(ada).fingerprint)
    (whole,) = junk(key, inbox_of(ada), 1, size=100)
    spy.push(first, plain(whole))
    await eventually(lambda: value(net.folder / "ada", "SELECT count(*) FROM nostr_seen"))
    spy.push(*rest)
    await eventually(ada.friends.requests)


def test_no_author_can_grow_memory_or_push_out_anothers_fragments(monkeypatch):
    monkeypatch.setattr(limits, "NOSTR_PENDING_BYTES", 200_000)
    reassembly, envelope = fragments.Reassembly(), secrets.token_bytes(20_000)

    def add(author, part, id):
        return reassembly.add(author, fragments.read(part, limits.ENVELOPE_BYTES), ("r", id), 0)

    *early, last = fragments.split(envelope, 5, 1)
    for number, part in enumerate(early):
        add("friend", part, str(number))
    tracemalloc.start()
    try:
        for number in range(2000):
            add("flood", next(fragments.split(secrets.token_bytes(5000), 0, 1)), str(number))
        for number in range(5000):  # one fragment, in ever new events
            add("flood", early[0], str(number))
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 2 * limits.NOSTR_PENDING_BYTES
    assert add("friend", last, "last")
    assert [each.envelope() for each in reassembly.complete()] == [envelope]


async def test_a_stranger_cannot_delete_a_friends_mail(spy, pair, net, monkeypatch):
    ada, bea = pair
    bad.forbid_resends(monkeypatch)
    inbox, fingerprint = inbox_of(bea), identity_of(bea).fingerprint
    link = parse_target((await bea.friends.invite()).link).invitation
    await net.close(bea)
    await send_apart(ada, "bea", ["keep me"])
    await net.close(ada)
    waiting = await spy.stored(**mail_for(inbox))
    # Every key that follows from a card or from another link, and the friend's without its secret.
    keys = (
        stranger(),
        nostr_events.request_key(fingerprint),
        nostr_events.link_key(digest(link.secret)),
    )
    ids = [each["id"] for each in waiting]
    deletions = [nostr_events.deletion(key, ids, time.time()) for key in keys]
    forged = plain(deletions[0]) | {"pubkey": waiting[0]["pubkey"]}
    await spy.publish([*deletions, forged])
    assert await texts(await net.open("bea"), 1) == ["keep me"]


async def test_nobody_without_a_link_can_mark_it_as_spent(spy, net):
    ada, bea, eve = [await net.open(name, nostr=True) for name in ("ada", "bea", "eve")]
    await befriend(ada, eve)  # so the relay has seen a real claim, and eve holds another link
    link, me = (await ada.friends.invite()).link, await ada.whoami()
    await ada.sync()
    secret_hash = digest(parse_target(link).invitation.secret)
    # It is given the very mark, which it could not work out, and still lacks the keys.
    mark = link_marks.mark(secret_hash, identity_of(eve).fingerprint)
    claim = plain(nostr_events.record(stranger(), "claim", mark, time.time(), limits.DAY))
    (real_claim,) = [each for each in spy.events(30078) if each["tags"][0] == ["d", "claim"]]
    card = identity_of(ada).signed_card.replace(identity_of(ada).card.closed_links, mark)
    assert card != identity_of(ada).signed_card
    # Even under ada's own publishing key, a card needs her signature.
    publisher = nostr_events.publisher_key(nostr_store.secret(home_of(ada).db))
    record = plain(nostr_events.card_record(publisher, me.quote, card, time.time() + 30))
    await net.close(ada)

    class Spoiler(bad.Honest):
        def up(self, line, message):
            if message[0] == "REQ":
                author = {"pubkey": message[2]["authors"][0]}
                for event in (claim, claim | author, real_claim, real_claim | author, record):
                    line.to_client(["EVENT", message[1], event])
            line.to_relay(message)

    await spy.become(Spoiler())
    friend = await bea.friends.add(link)
    await net.open("ada")
    await becomes(bea, friend.quote, "active")
