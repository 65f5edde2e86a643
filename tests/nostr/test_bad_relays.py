"""Bad Nostr relays lose nothing and stall nothing, and recado is a good guest at any relay."""

import asyncio
import itertools
import json
import secrets
import time
from contextlib import suppress
from functools import partial

import pytest
from support import bad_nostr as bad
from support import eventually
from support.bad_nostr import forbid_resends, inbox_of, mail_for, send_apart
from support.evidence import all_settled, next_receipt_check, value
from support.nodes import reaches, texts
from support.nostr import NostrRelays
from support.refusals import refused

from recado import RecadoError, limits
from recado.delivery.nostr import subscriber
from recado.delivery.nostr.intake import Intake
from recado.protocol import nostr_events
from recado.protocol.card import read_card
from recado.transport.nostr.pool import NostrPool
from recado.util.rate_limit import RateLimit

FAULTS = {
    "dead": bad.Dead,
    "black hole": bad.BlackHole,
    "mute": bad.Mute,
    "slow": bad.Slow,
    "rate-limits": partial(bad.Refuses, "rate-limited"),
    "wants payment": partial(bad.Refuses, "restricted", reading=True),
    "wants work": partial(bad.Refuses, "pow"),
    "drops": bad.Drops,
    "ignores deletion": bad.IgnoresDeletion,
    "replays": bad.Replays,
    "ignores filters": bad.IgnoresFilters,
    "garbage": bad.Garbage,
    "floods": bad.Floods,
    "hangs up": bad.HangsUp,
}
# With these, mail moves even if there is no other relay.
USABLE = "slow", "ignores deletion", "replays", "ignores filters"


@pytest.fixture(scope="module")
def real():
    with NostrRelays() as relays:
        yield relays.local(4, per_minute=100_000)


@pytest.fixture(autouse=True)
def _quick(monkeypatch):
    bad.be_quick(monkeypatch)


@pytest.fixture
async def candidates(real):
    async with bad.proxies_for(real) as proxies:
        yield proxies


@pytest.fixture
def three(candidates, nostr):
    nostr.offer(each.url for each in candidates[:3])
    return candidates[:3]


@pytest.fixture
def only(candidates, nostr):
    nostr.offer([candidates[0].url])
    return candidates[0]


async def friends(net, *others):
    nodes = await net.friends("ada", "bea", *others, nostr=True)
    await all_settled(*(net.folder / name for name in ("ada", "bea", *others)))
    return nodes


async def converse(ada, bea):
    """Both ways, in several envelopes, one of them in fragments. Nothing comes twice."""
    words = await send_apart(ada, "bea", ["one", secrets.token_hex(50_000), "three"])
    assert await texts(bea, 3) == words
    answer = await bea.send("ada", "four")
    assert await texts(ada, 1) == ["four"]
    await reaches(bea, answer, "read")
    assert not (await bea.read()).messages


async def visit(net, name, *words):
    """As one command does: open, send or collect, close. Gives what it read."""
    node = await net.open(name)
    for text in words:
        await node.send("bea" if name == "ada" else "ada", text)
    await node.sync()
    found = [mail.text for mail in (await node.read()).messages]
    await net.close(node)
    return found


@pytest.mark.parametrize("fault", FAULTS)
async def test_two_bad_relays_of_three_stop_nothing(three, net, monkeypatch, fault):
    ada, bea = await friends(net)
    forbid_resends(monkeypatch)
    await three[0].become(FAULTS[fault]())
    await converse(ada, bea)
    await three[1].become(FAULTS[fault]())
    await converse(ada, bea)

    await asyncio.gather(net.close(ada), net.close(bea))
    await visit(net, "ada", "five", "six")
    assert await visit(net, "bea") == ["five", "six"]


@pytest.mark.parametrize("fault", USABLE)
async def test_mail_moves_through_an_only_relay_that_is_merely_rude(only, net, fault):
    ada, bea = await friends(net)
    await only.become(bad.Slow(0.1) if fault == "slow" else FAULTS[fault]())
    await converse(ada, bea)


@pytest.mark.parametrize("fault", [name for name in FAULTS if name not in USABLE])
async def test_mail_waits_for_an_only_relay_to_heal(only, net, monkeypatch, fault):
    monkeypatch.setattr(limits, "CONNECT_TIMEOUT", 1)
    monkeypatch.setattr(limits, "NOSTR_STALL", 1)
    monkeypatch.setattr(limits, "NOSTR_INTERVAL", 0.01)
    ada, bea = await friends(net)
    await only.become(FAULTS[fault]())
    words = ["one", secrets.token_hex(50_000), "three"]
    sent = [await ada.send("bea", text) for text in words]

    async def was_tried():
        status = await ada.status(sent[0].id)
        return status.status != "queued" or status.reason

    await eventually(was_tried)
    await only.become(bad.Honest())
    assert await texts(bea, 3) == words
    await reaches(ada, sent[-1], "read")
    assert not (await bea.read()).messages


@pytest.mark.parametrize("fault", ["dead", "wants payment", "drops"])
async def test_short_lived_nodes_outlast_an_only_relay(only, net, fault):
    await asyncio.gather(*map(net.close, await friends(net)))
    await only.become(FAULTS[fault]())
    ada = await net.open("ada")
    await ada.send("bea", "one")
    with suppress(RecadoError):
        await ada.sync()
    await net.close(ada)
    await only.become(bad.Honest())

    async def one_round():
        await visit(net, "ada")
        return await visit(net, "bea")

    assert await eventually(one_round) == ["one"]


async def test_a_command_does_not_leave_its_mail_with_the_quickest_liar(three, net, monkeypatch):
    await asyncio.gather(*map(net.close, await friends(net)))
    forbid_resends(monkeypatch)

    class Distant(bad.Honest):
        async def admit(self, request):
            await is_closing.wait()

    is_closing, close = asyncio.Event(), NostrPool.close
    monkeypatch.setattr(NostrPool, "close", lambda pool: is_closing.set() or close(pool))
    for proxy, fault in zip(three, (bad.Drops(), bad.Drops(), Distant()), strict=True):
        await proxy.become(fault)
    await visit(net, "ada", "one")
    await three[2].become(bad.Honest())
    assert await visit(net, "bea") == ["one"]


async def test_a_relay_that_wants_a_login_gets_one(nostr, net):
    nostr.local(1, auth_dm=True)  # with no proxy, since a login names the relay's URL
    await converse(*await friends(net))


@pytest.mark.parametrize("manner", [bad.Strfry, bad.SilentLogin])
async def test_a_login_works_in_the_manner_of_other_relays(only, net, manner):
    await only.become(manner())
    await converse(*await friends(net))
    assert any(message[0] == "AUTH" for message in only.heard)


async def test_a_rate_limit_is_obeyed_and_loses_nothing(only, net, monkeypatch):
    monkeypatch.setattr(limits, "NOSTR_INTERVAL", 0.05)

    class Strict(bad.Honest):
        """Takes ten events on a connection, and then ten a second."""

        def __init__(self):
            self._limit = RateLimit(10, 1)

        def up(self, line, message):
            if message[0] == "EVENT" and self._limit.spend(line, time.monotonic()):
                line.to_client(["OK", message[1]["id"], False, "rate-limited: slow down"])
            else:
                line.to_relay(message)

    ada, bea = await friends(net)
    await only.become(Strict())
    before = len(only.events())
    await ada.send("bea", text := secrets.token_hex(limits.TEXT_BYTES // 2))
    assert await texts(bea, 1) == [text]
    assert len(only.refusals) < (len(only.events()) - before) / 2


async def test_a_relay_that_lags_is_not_owed_old_copies_for_ever(three, net, monkeypatch):
    """Or new mail would wait behind them, once that relay is the last one left."""
    monkeypatch.setattr(limits, "NOSTR_STALL", limits.HOUR)
    ada, bea = await friends(net)
    monkeypatch.setattr(limits, "CALL_TIMEOUT", 0.1)
    laggard = three[0]
    await laggard.become(bad.Mute())
    before = len(laggard.events(1059))
    words = await send_apart(ada, "bea", map(str, range(3 * limits.NOSTR_WINDOW)))
    assert await texts(bea, len(words)) == words
    # Nothing is answered, so only giving up on a copy makes room for the next.
    await eventually(lambda: len(laggard.events(1059)) - before > 2 * limits.NOSTR_WINDOW)


# Collecting


class SmallPages(bad.Honest):
    def __init__(self, limit):
        self._limit = limit

    def up(self, line, message):
        if message[0] == "REQ":
            message = [*message[:2], message[2] | {"limit": min(message[2]["limit"], self._limit)}]
        line.to_relay(message)


@pytest.fixture
def spread_out(monkeypatch):
    """Envelopes claim times as if they had been sent over minutes."""
    deposit, ticks = nostr_events.deposit, itertools.count(-3000, 10)
    monkeypatch.setattr(
        nostr_events, "deposit", lambda *parts: deposit(*parts[:3], parts[3] + next(ticks))
    )


@pytest.mark.usefixtures("spread_out")
async def test_a_backlog_is_paged_through_a_small_limit(nostr, net, monkeypatch):
    nostr.local(1, page=5, per_minute=100_000)
    ada, bea = await friends(net)
    forbid_resends(monkeypatch)
    await net.close(bea)
    words = await send_apart(ada, "bea", [*map(str, range(20)), secrets.token_hex(200_000)])
    await net.close(ada)
    assert await visit(net, "bea") == words


async def test_more_in_one_second_than_a_page_holds_is_sent_again(only, net, monkeypatch):
    ada, bea = await friends(net)
    await net.close(bea)
    await only.become(SmallPages(5))
    deposit, now = nostr_events.deposit, time.time()
    with monkeypatch.context() as patch:
        patch.setattr(nostr_events, "deposit", lambda *parts: deposit(*parts[:3], now))
        words = await send_apart(ada, "bea", map(str, range(15)))
    assert await texts(await net.open("bea"), len(words)) == words


@pytest.mark.usefixtures("spread_out")
async def test_a_backlog_larger_than_memory_comes_in_rounds(only, net, monkeypatch):
    """Newer mail from another friend, which the relay will not delete, fills the first page."""
    ada, bea, cid = await friends(net, "cid")
    forbid_resends(monkeypatch)
    monkeypatch.setattr(limits, "NOSTR_PENDING_BYTES", 200_000)
    await net.close(ada)

    class Hoards(SmallPages, bad.IgnoresDeletion):
        def up(self, line, message):
            (SmallPages if message[0] == "REQ" else bad.IgnoresDeletion).up(self, line, message)

    await only.become(Hoards(5))
    large = await send_apart(bea, "ada", [secrets.token_hex(20_000) for _ in range(12)])
    small = await send_apart(cid, "ada", map(str, range(6)))
    await asyncio.gather(net.close(bea), net.close(cid))
    found = await texts(await net.open("ada"), 18)
    assert [text for text in found if text in large] == large
    assert [text for text in found if text in small] == small


async def test_a_relay_that_ignores_until_is_not_paged_for_ever(only, net, monkeypatch):
    ada, bea = await friends(net)
    forbid_resends(monkeypatch)
    await net.close(bea)
    words = await send_apart(ada, "bea", map(str, range(6)))
    await net.close(ada)

    class Timeless(bad.Honest):
        def up(self, line, message):
            if message[0] == "REQ":
                message = [*message[:2], {k: v for k, v in message[2].items() if k != "until"}]
            line.to_relay(message)

    await only.become(Timeless())
    assert await visit(net, "bea") == words
    assert sum("until" in message[-1] for message in only.heard if message[0] == "REQ") < 10


async def test_a_relay_that_never_ends_its_list_does_not_hold_up_a_visit(three, net, monkeypatch):
    ada, bea = await friends(net)
    forbid_resends(monkeypatch)
    await net.close(bea)
    await three[0].become(bad.Drops())
    for proxy in three[1:]:
        await proxy.become(bad.Dead())
    await send_apart(ada, "bea", [secrets.token_hex(50_000)])
    await net.close(ada)
    part = max(three[0].events(1059), key=lambda event: len(event["content"]))

    class Dribbles(bad.Mute):
        async def meanwhile(self, line):
            await eventually(lambda: line.proxy.push(part), timeout=60, pause=0.1)

    await three[0].become(Dribbles())
    await three[1].become(bad.Honest())
    assert await visit(net, "bea") == []


async def test_envelopes_from_different_relays_are_put_in_order(three, net, monkeypatch):
    ada, bea = await friends(net)
    forbid_resends(monkeypatch)
    inbox = inbox_of(bea)
    await net.close(bea)
    for proxy in three:
        await proxy.become(bad.Drops())
    await ada.sync()
    before = len(three[0].events(1059))
    words = await send_apart(ada, "bea", ["one", "two", "three"])
    await eventually(lambda: len(three[0].events(1059)) == before + 3)
    await net.close(ada)
    bea = await net.open("bea")
    await bea.sync()
    events = three[0].events(1059)[before:]
    assert {event["tags"][0][1] for event in events} == {inbox}
    taken, take = [], Intake.take
    monkeypatch.setattr(Intake, "take", lambda *given: taken.append(given[2].id) or take(*given))
    for proxy, event in zip(three, reversed(events), strict=True):
        assert not (await bea.read()).messages
        proxy.push(event)
        await eventually(lambda event=event: event["id"] in taken)
    assert await texts(bea, 3) == words


@pytest.mark.parametrize("life", ["long", "short"])
async def test_what_was_collected_is_deleted(three, net, monkeypatch, life):
    monkeypatch.setattr(subscriber, "_DELETE_EVERY", 0.2 if life == "long" else limits.HOUR)
    ada, bea = await friends(net)
    forbid_resends(monkeypatch)
    inbox = inbox_of(bea)
    await net.close(bea)
    words = await send_apart(ada, "bea", ["one", secrets.token_hex(50_000)])
    await net.close(ada)
    assert all([await proxy.stored(**mail_for(inbox)) for proxy in three])
    if life == "long":
        assert await texts(await net.open("bea"), 2) == words
    else:
        assert await visit(net, "bea") == words

    async def is_gone():
        return not any([await proxy.stored(**mail_for(inbox)) for proxy in three])

    await eventually(is_gone)


async def test_deleting_waits_while_mail_needs_the_pace(only, net, monkeypatch):
    monkeypatch.setattr(subscriber, "_DELETE_EVERY", 0)
    monkeypatch.setattr(limits, "NOSTR_INTERVAL", limits.HOUR)
    ada, bea = await friends(net)
    await eventually(lambda: only.events(5))
    monkeypatch.setattr(limits, "NOSTR_BURST", 3 * limits.NOSTR_BURST)  # most of which is gone
    await converse(ada, bea)
    mail = {event["id"] for event in only.events(1059) if len(event["content"]) > 10_000}
    assert mail
    assert not mail & {tag[1] for event in only.events(5) for tag in event["tags"]}


# Being a good guest


class SmallEvents(bad.Honest):
    def __init__(self, how):
        self._how = how

    def up(self, line, message):
        if len(json.dumps(message)) <= 5000:
            line.to_relay(message)
        elif self._how == "hangs up":
            line.hang_up(1009)
        else:
            id = "" if self._how == "names no event" else message[1]["id"]
            line.to_client(["OK", id, False, "invalid: too large"])


@pytest.mark.parametrize("limit", ["max_message_length", "max_content_length"])
async def test_a_stated_limit_is_obeyed(only, net, limit):
    only.information = {"limitation": {limit: 5000}}
    await only.become(SmallEvents("refuses"))
    await converse(*await friends(net))
    assert only.refusals == []


@pytest.mark.parametrize("how", ["refuses", "names no event", "hangs up"])
async def test_a_limit_that_is_not_stated_is_learnt_once(only, net, how):
    only.information = {"limitation": "none of your business"}
    await only.become(SmallEvents(how))
    ada, bea = await friends(net)
    for _ in range(2):
        await converse(ada, bea)
    assert 0 < sum(len(each["content"]) > 5000 for each in only.events()) <= limits.NOSTR_WINDOW


async def test_there_is_one_connection_a_relay_and_no_polling(three, net, monkeypatch):
    ada, bea, cid = await friends(net, "cid")
    forbid_resends(monkeypatch)
    await asyncio.gather(net.close(bea), net.close(cid))
    await ada.sync()
    await eventually(lambda: all(len(proxy.lines) == 1 for proxy in three))
    dialled = [len(proxy.dialled) for proxy in three]
    for friend in ("bea", "cid"):
        await send_apart(ada, friend, ["to someone who is away"])
    await next_receipt_check(net.folder / "ada")
    heard = [len(proxy.heard) for proxy in three]
    for _ in range(2):
        await next_receipt_check(net.folder / "ada")
    assert [len(proxy.heard) for proxy in three] == heard
    assert [len(proxy.dialled) for proxy in three] == dialled


async def test_a_relays_ping_is_answered(only, net):
    await (await net.open("ada", nostr=True)).sync()
    (line,) = await eventually(lambda: len(only.lines) == 1 and list(only.lines))
    await line.client.ping(b"still there?")
    await eventually(lambda: only.pongs == [b"still there?"])


@pytest.mark.parametrize("fault", ["dead", "hangs up"])
async def test_a_failing_relay_is_tried_ever_more_rarely(three, net, monkeypatch, fault):
    monkeypatch.setattr(limits, "NOSTR_RETRY_CEILING", limits.MINUTE)
    ada, bea = await friends(net)
    await net.close(bea)
    failing = three[0]
    await failing.become(FAULTS[fault]())
    failing.dialled.clear()

    async def has_paused():
        await send_apart(ada, "bea", ["mail is no reason to try sooner"])
        return any(b - a >= 1 for a, b in itertools.pairwise(failing.dialled))

    await eventually(has_paused, pause=0.1)
    assert len(failing.dialled) <= 6


# Choosing, examining and replacing relays


async def relay_findings(net, name):
    service = await net.open_service(name)
    findings = [each for each in await service.examine() if each.check == "relay"]
    await net.close(service)
    return findings


@pytest.mark.parametrize(
    ("faults", "codes"),
    [
        (("dead", "drops"), ("relay_unreachable", "relay_drops")),
        (("wants payment", "rate-limits"), ("relay_restricted", "rate_limited")),
        (("wants work", "garbage"), ("relay_restricted", "relay_unreachable")),
        (("black hole", "mute"), ("relay_unreachable", "relay_unreachable")),
    ],
)
async def test_doctor_names_each_bad_relay(three, net, monkeypatch, faults, codes):
    await net.close(await net.open("ada", nostr=True))
    monkeypatch.setattr(limits, "NOSTR_INTERVAL", 0.01)
    monkeypatch.setattr(limits, "CONNECT_TIMEOUT", 2)
    monkeypatch.setattr(limits, "NOSTR_STALL", 2)
    for proxy, fault in zip(three, faults, strict=False):
        await proxy.become(FAULTS[fault]())
    findings = await relay_findings(net, "ada")
    said = [
        [(each.status, each.code) for each in findings if f"{proxy.url} " in each.message]
        for proxy in three
    ]
    assert said == [[("note", codes[0])], [("note", codes[1])], [("ok", None)]]


async def test_a_relay_that_stays_dead_is_replaced_and_friends_follow(
    candidates, three, nostr, net, monkeypatch
):
    ada, bea = await friends(net)
    dead, *_, spare = candidates
    nostr.offer(each.url for each in candidates)
    await dead.become(bad.Dead())
    await relay_findings(net, "ada")
    assert dead.url in (await ada.whoami()).nostr  # one failed test is not enough

    await net.close(ada)
    monkeypatch.setattr(limits, "NOSTR_PROBE_INTERVAL", 0.01)
    ada = await net.open("ada")

    def known_to_bea():
        return set(read_card(value(net.folder / "bea", "SELECT card FROM peers")).nostr_relays)

    await eventually(lambda: known_to_bea() == {each.url for each in candidates[1:]})
    for proxy in three:
        await proxy.become(bad.Dead())
    await bea.send("ada", "by the new relay alone")
    assert await texts(ada, 1) == ["by the new relay alone"]
    assert spare.events(1059)


async def test_no_relay_is_given_up_while_this_machine_is_away(
    candidates, three, nostr, net, monkeypatch
):
    ada = await net.open("ada", nostr=True)
    nostr.offer(each.url for each in candidates)
    monkeypatch.setattr(limits, "NOSTR_PROBE_INTERVAL", 0)
    for proxy in candidates:
        await proxy.become(bad.Dead())
    for _ in range(2):
        assert {each.status for each in await relay_findings(net, "ada")} == {"problem"}
    assert set((await ada.whoami()).nostr) == {each.url for each in three}


async def test_setup_passes_over_bad_candidates(real, nostr, net):
    faults = [name for name in FAULTS if name not in (*USABLE, "floods")]
    (wants_work,) = nostr.local(1, min_pow=30)
    async with bad.proxies_for([real[0]] * (len(faults) + 3)) as proxies:
        for proxy, fault in zip(proxies, faults, strict=False):
            await proxy.become(FAULTS[fault]())
        for proxy in proxies[-3:]:
            await proxy.become(bad.Slow(0.05))  # so the bad ones have their say first
        nostr.offer([wants_work.url, *(proxy.url for proxy in proxies)])
        ada = await net.open("ada", nostr=True)
        assert set((await ada.whoami()).nostr) == {proxy.url for proxy in proxies[-3:]}
        await net.close(ada)


async def test_setup_with_no_good_candidate_names_each(three, net):
    for proxy, fault in zip(three, ("dead", "drops", "wants payment"), strict=True):
        await proxy.become(FAULTS[fault]())
    with refused("relay_unreachable") as error:
        await net.open("ada", nostr=True)
    assert all(proxy.url in error.value.message for proxy in three)
