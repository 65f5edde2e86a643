"""The delivery state machine: its table, its invariants, and two sides over a bad relay.

`Caller` feeds the machine as the real callers do, with no database. `wander` puts one through
random histories, whose steps the table and the invariants are held against. `Network` joins two.
"""

import math
import random
from collections import defaultdict
from functools import cache
from typing import NamedTuple

import pytest
from msgspec.structs import replace

from recado import limits
from recado.protocol import delivery
from recado.protocol.delivery import (
    TRANSITIONS,
    Abandoned,
    AckWanted,
    AttemptFailed,
    BatchArrived,
    CardChanged,
    DeliveryState,
    Deposited,
    Ended,
    Event,
    FriendshipChanged,
    Hurried,
    PassedOn,
    Phase,
    Probed,
    Queued,
    RatchetStarted,
    ResendWanted,
    Restarted,
    advance,
)

START = 1_800_000_000.0
BATCH_MESSAGES = 3  # few, so that a queue often takes several batches
INVITED, ACTIVE, REMOVED = "invited", "active", "removed"


class Step(NamedTuple):
    before: DeliveryState
    event: Event
    after: DeliveryState


class Attempt(NamedTuple):
    """A deposit or a probe that has begun, and has no answer yet."""

    begun_in: DeliveryState
    upto: int | None  # None for a probe


class Caller:
    """One endpoint, driven as `delivery/sender.py` and `contacts/lifecycle.py` drive it."""

    def __init__(self, friendship=ACTIVE):
        self.state = DeliveryState()
        self.friendship = friendship
        self.attempt = None  # one at a time
        self.steps = []

    def apply(self, event):
        before, self.state = self.state, advance(self.state, event)
        self.steps.append(Step(before, event, self.state))

    def has_messages(self):
        return self.friendship == ACTIVE and self.state.cursor < self.state.queued_upto

    def due_at(self):
        state = self.state
        ack_at = state.ack_at if state.acks_due else None
        return delivery.due_at(self.has_messages(), ack_at, state.check_at, state.retry_at)

    def write(self, count=1):
        self.apply(Queued(self.state.queued_upto + count))

    def begin_attempt(self):
        """Seal a batch if there is one, or else probe."""
        upto = None
        if self.has_messages() or self.state.acks_due:
            if self.state.needs_new_ratchet:
                self.apply(RatchetStarted())
            room = BATCH_MESSAGES if self.friendship == ACTIVE else 0
            upto = min(self.state.cursor + room, self.state.queued_upto)
        self.attempt = Attempt(self.state, upto)

    def succeed(self, now, digest=None, is_held=False):
        (begun_in, upto), self.attempt = self.attempt, None
        if upto is None:
            self.apply(Probed(begun_in.generation, is_held, now))
        else:
            self.apply(Deposited(begun_in, upto, digest, now, self.friendship == INVITED))

    def fail(self, now, rng):
        self.attempt = None
        self.apply(AttemptFailed("away", now, rng.uniform(0.5, 1), rng.choice([0, 0, 0.001, 30])))

    def greet(self):
        if self.friendship == ACTIVE:
            self.write()
        else:
            self.apply(AckWanted())

    def change_friendship(self, friendship, says_goodbye=False):
        self.friendship = friendship
        self.apply(FriendshipChanged())
        if friendship == REMOVED:
            self.apply(Ended(says_goodbye))
        else:
            self.greet()


# Random histories of one endpoint


def wander(rng, caller, now):
    """Let one thing happen that can happen. The other side may send anything at any time."""
    friendship = caller.friendship
    is_often, is_rarely = rng.random() < 0.7, rng.random() < 0.2
    match rng.choice(["attempt"] * 8 + ["batch"] * 3 + ["write", "friendship", "other", "other"]):
        case "attempt" if caller.attempt is None:
            if caller.due_at() <= now:
                caller.begin_attempt()
        case "attempt" if is_often:
            caller.succeed(now, b"digest", is_held=rng.random() < 0.5)
        case "attempt":
            caller.fail(now, rng)
            if friendship == REMOVED and is_rarely:  # their relay has forgotten our token
                caller.apply(Abandoned())
        case "batch" if friendship != REMOVED:
            if friendship == INVITED:  # it is their acceptance
                caller.change_friendship(ACTIVE)
            receipt = max(caller.state.queued_upto - rng.choice([0, 0, 1, 2, 5, 20]), 0)
            follows_gap = rng.random() < 0.1
            last_id = None if follows_gap or is_often else rng.randbytes(4)
            caller.apply(BatchArrived(now, receipt, is_rarely, follows_gap, last_id))
        case "write":  # in any state of the friendship, which the queue does not look at
            caller.write(rng.randint(1, 5))
        case "friendship":
            others = [INVITED, ACTIVE] + ([] if friendship == REMOVED else [REMOVED])
            caller.change_friendship(rng.choice(others), says_goodbye=is_often)
        case "other":
            disturb(rng, caller, now)


def disturb(rng, caller, now):
    friendship = caller.friendship
    match rng.choice(["read", "room", "restart", "card", "hurry", "crash", "overdue"]):
        case "read" if friendship == ACTIVE:
            caller.apply(AckWanted(now + limits.RECEIPT_DELAY))
        case "room" if friendship == ACTIVE:
            caller.apply(ResendWanted())
        case "restart" if friendship != REMOVED:
            caller.apply(Restarted(rng.choice([now, None])))
        case "card":
            has_moved = friendship != REMOVED and rng.random() < 0.7
            caller.apply(CardChanged(rng.random() < 0.5, has_moved))
        case "hurry":
            caller.apply(Hurried(now))
        case "crash":
            caller.attempt = None
        case "overdue" if friendship != ACTIVE and not caller.attempt and caller.due_at() <= now:
            if friendship == INVITED:
                caller.change_friendship(REMOVED)
            caller.apply(Abandoned())


def wander_at_gateway(rng, caller, now):
    """A gateway has no batches, receipts or probes. It passes on one message at a time."""
    state = caller.state
    match rng.choice(["attempt", "attempt", "attempt", "write", "friendship"]):
        case "attempt" if caller.attempt:
            caller.apply(PassedOn(caller.attempt.upto))
            caller.attempt = None
        case "attempt" if caller.due_at() <= now:
            upto = min(state.sent_upto + 1, state.queued_upto)
            caller.attempt = Attempt(state, upto if caller.friendship == ACTIVE else 0)
        case "write" if caller.friendship == ACTIVE:
            caller.write()
        case "friendship":
            other = REMOVED if caller.friendship == ACTIVE else ACTIVE
            caller.change_friendship(other, says_goodbye=rng.random() < 0.5)


def history(seed):
    """Yield a caller after each of its transactions."""
    rng, caller, now = random.Random(seed), Caller(), START
    move = wander_at_gateway if seed % 10 == 0 else wander
    for _ in range(300):
        now += rng.choice([0.01, 0.1, 1, 10, 100])
        move(rng, caller, now)
        yield caller


SEEDS = range(300)


@cache
def all_steps():
    return [step for seed in SEEDS for step in [*history(seed)][-1].steps]


def steps(*kinds):
    """The steps of all histories, or those that these kinds of event made."""
    found = [step for step in all_steps() if isinstance(step.event, kinds or Event)]
    assert found
    return found


# The table


def test_every_event_has_a_row():
    assert set(TRANSITIONS) == set(Event.__subclasses__())


@pytest.mark.parametrize("kind", TRANSITIONS, ids=lambda kind: kind.__name__)
def test_a_row_lists_the_phases_that_follow_and_no_others(kind):
    reached = defaultdict(set)
    for before, _, after in steps(kind):
        reached[before.phase].add(after.phase)
    row = TRANSITIONS[kind]
    assert reached[Phase.IDLE] == row.from_idle
    assert reached[Phase.READY] == row.from_ready
    assert reached[Phase.WAITING] == row.from_waiting


# What holds at every step


def test_the_marks_stay_in_order():
    for _, _, state in steps():
        assert 0 <= state.delivered_upto <= state.cursor <= state.queued_upto
        assert 0 <= state.sent_upto <= state.queued_upto


def test_no_mark_but_the_cursor_ever_falls():
    for before, event, after in steps():
        for mark in ("queued_upto", "sent_upto", "delivered_upto", "generation"):
            assert getattr(after, mark) >= getattr(before, mark), (mark, event)


def calls_for_rewind(state, event):
    """The reasons that the module's docstring lists."""
    match event:
        case Probed(is_held=False):
            return event.generation == state.generation and state.check_at is not None
        case BatchArrived(wants_resend=True) | CardChanged(has_moved=True):
            return True
    return isinstance(event, Restarted | FriendshipChanged)


def test_the_cursor_is_rewound_for_the_listed_reasons_and_no_others():
    for before, event, after in steps():
        if calls_for_rewind(before, event):
            assert after.cursor == after.delivered_upto, event
            assert after.generation > before.generation, event
        else:
            assert after.cursor >= before.cursor, event
            assert after.generation == before.generation or isinstance(event, Ended)


def test_only_a_receipt_an_ending_or_a_gateway_closes_a_message():
    for before, event, after in steps():
        match event:
            case BatchArrived(receipted_upto=upto) | PassedOn(upto=upto):
                assert after.delivered_upto == max(before.delivered_upto, upto)
            case Ended():
                assert after.delivered_upto == after.queued_upto
            case _:
                assert after.delivered_upto == before.delivered_upto, event


def test_an_old_or_repeated_receipt_changes_nothing():
    for _, _, state in steps()[::5]:
        for upto in {0, state.delivered_upto // 2, state.delivered_upto}:
            assert advance(state, BatchArrived(START, upto)) == replace(state, last_contact=START)


def test_a_deposit_that_began_before_a_rewind_settles_only_its_request_to_resend():
    late = [s for s in steps(Deposited) if s.event.sealed_in.generation != s.before.generation]
    assert late
    for before, event, after in late:
        # It still shows that the relay answers, and has had those messages.
        sent_upto = max(before.sent_upto, event.upto)
        wanted = max(before.resends_wanted - event.sealed_in.resends_wanted, 0)
        reachable = replace(before, retry_at=0, failures=0, problem=None)
        assert after == replace(reachable, sent_upto=sent_upto, resends_wanted=wanted)


def test_two_sides_whose_requests_to_resend_cross_do_not_repeat_them():
    """Each hears the other's request before the relay has answered its own deposit."""
    sides = Caller(), Caller()
    for side in sides:
        side.apply(BatchArrived(START, follows_gap=True))
    for _ in range(2):
        requests = [bool(side.state.resends_wanted) for side in sides]
        for side, their_request in zip(sides, reversed(requests), strict=True):
            side.begin_attempt()
            side.apply(BatchArrived(START, wants_resend=their_request))
            side.succeed(START)
    assert [side.state.phase for side in sides] == [Phase.IDLE, Phase.IDLE]


def test_a_reason_that_comes_up_during_a_deposit_outlasts_it():
    caller = Caller()
    caller.apply(BatchArrived(START, follows_gap=True))
    caller.begin_attempt()
    caller.apply(BatchArrived(START, follows_gap=True))
    caller.succeed(START)
    assert (caller.state.acks_due, caller.state.resends_wanted) == (1, 1)
    caller.begin_attempt()
    caller.succeed(START)
    assert (caller.state.acks_due, caller.state.resends_wanted) == (0, 0)


def test_a_later_reason_never_puts_off_an_acknowledgement():
    for before, _, after in steps(AckWanted, BatchArrived):
        assert not before.acks_due or after.ack_at <= before.ack_at


def test_what_has_no_answer_always_falls_due():
    for seed in SEEDS:
        for caller in history(seed):
            state = caller.state
            lacks_receipt = caller.friendship == ACTIVE and state.delivered_upto < state.queued_upto
            if lacks_receipt or caller.friendship == INVITED:
                assert caller.due_at() < math.inf, (seed, caller.steps[-1])


def test_a_friend_request_follows_them_to_their_new_relay():
    caller = Caller(REMOVED)
    caller.change_friendship(INVITED)
    caller.begin_attempt()
    caller.succeed(START)
    caller.apply(CardChanged(has_new_fallback=False, has_moved=True))
    assert caller.due_at() <= START


def test_a_gateway_does_not_take_up_mail_that_failed_when_the_friendship_ended():
    caller = Caller()
    caller.write()
    caller.change_friendship(REMOVED, says_goodbye=True)
    caller.apply(PassedOn(0))
    assert caller.state.delivered_upto == 1
    assert caller.state.phase == Phase.IDLE


def test_a_ratchet_that_cannot_be_used_is_replaced_by_the_next_batch():
    for before, event, after in steps():
        match event:
            case Restarted():
                assert after.needs_new_ratchet
                assert after.resends_wanted > before.resends_wanted  # we could not read theirs
            case CardChanged(has_new_fallback=True):
                assert after.needs_new_ratchet
            case RatchetStarted():
                assert not after.needs_new_ratchet
            case _:
                assert after.needs_new_ratchet == before.needs_new_ratchet


def test_junk_cannot_force_one_ratchet_after_another():
    state = advance(DeliveryState(), Restarted(START))
    assert not state.may_restart(START + limits.HEAL_INTERVAL / 2)
    assert state.may_restart(START + limits.HEAL_INTERVAL)
    assert state.may_restart(START - limits.DAY)  # the clock was set back


# The waits


def pauses_after_refusals(count, jitter=1.0, retry_after=0.0):
    state, pauses = DeliveryState(), []
    for _ in range(count):
        state = advance(state, AttemptFailed("away", 0.0, jitter, retry_after))
        pauses.append(state.retry_at)
    return pauses


@pytest.mark.parametrize("jitter", [0.5, 1.0])
def test_the_back_off_grows_to_its_ceiling(jitter):
    pauses = pauses_after_refusals(2000, jitter)
    assert pauses == sorted(pauses)
    assert 0 < pauses[0] < 1
    assert pauses[-1] == limits.RETRY_CEILING * jitter


def test_a_relay_can_ask_for_a_long_pause_always_but_for_a_short_one_only_once():
    assert pauses_after_refusals(3, retry_after=600) == [600] * 3
    assert pauses_after_refusals(3, retry_after=0.001) == [0.001, *pauses_after_refusals(3)[1:]]


def test_nothing_leaves_during_a_pause():
    for has_messages, ack_at, check_at in [(True, None, None), (False, 0, None), (False, None, 0)]:
        assert delivery.due_at(has_messages, ack_at, check_at, retry_at=START) == START


def test_a_request_to_resend_ends_a_pause():
    state = advance(DeliveryState(), AttemptFailed("away", START, jitter=1.0, retry_after=600))
    assert advance(state, BatchArrived(START, wants_resend=True)).retry_at <= START


def waits_for_a_receipt(caller, count, is_held):
    """Do all that falls due while no receipt comes. Gives the wait before each probe."""
    now, waits = START, []
    while len(waits) < count:
        wait = max(caller.due_at() - now, 0)
        now += wait
        caller.begin_attempt()
        if caller.attempt.upto is None:
            waits.append(wait)
        caller.succeed(now, b"digest", is_held and caller.state.digest == b"digest")
    return waits


def test_the_wait_for_a_receipt_doubles_to_its_ceiling_until_one_comes():
    caller = Caller()
    caller.write(2)
    waits = waits_for_a_receipt(caller, 30, is_held=False)
    assert waits == [min(limits.RESEND_FLOOR * 2**n, limits.RESEND_CEILING) for n in range(30)]
    caller.apply(BatchArrived(START, receipted_upto=1))
    assert waits_for_a_receipt(caller, 1, is_held=False) == [limits.RESEND_FLOOR]


def test_a_friend_who_is_away_gets_one_copy_and_their_relay_few_questions():
    caller = Caller()
    caller.write()
    waits = waits_for_a_receipt(caller, 30, is_held=True)
    assert waits == sorted(waits)
    assert (waits[0], waits[-1]) == (limits.RESEND_FLOOR, limits.PROBE_CEILING)
    assert sum(isinstance(step.event, Deposited) for step in caller.steps) == 1


def test_no_wait_outlasts_a_clock_that_was_set_back():
    now = START - 365 * limits.DAY
    for _, _, state in steps()[::5]:
        state = advance(state, Hurried(now))
        assert state.retry_at <= now
        assert state.ack_at <= now + limits.RECEIPT_DELAY
        assert state.check_at is None or state.check_at <= now + limits.RESEND_CEILING


# Two sides and a relay


class Envelope(NamedTuple):
    digest: bytes
    ratchet: tuple[str, int]  # who started it, and a serial number
    items: range  # a message is its number
    after: int | None  # the message before the first, unless it has its receipt
    got: bytes | None
    resend: bool


class Side(Caller):
    """A caller that also seals and opens, as `delivery/seal.py` and `delivery/open.py` do."""

    def __init__(self, name):
        super().__init__()
        self.name = name
        self.ratchet = None  # the one that was used last
        self.ratchets = set()
        self.envelope = None  # of the attempt under way
        self.is_at_relay = False  # the relay has taken it, and we have yet to hear so
        self.mailbox = []  # what the relay holds for this side
        self.seen = set()
        self.inbox = []

    def seal(self, serial):
        if self.state.needs_new_ratchet or self.ratchet is None:
            self.ratchet = self.name, serial
            self.ratchets.add(self.ratchet)
        state = self.state
        upto = min(state.cursor + BATCH_MESSAGES, state.queued_upto)
        return Envelope(
            digest=serial.to_bytes(4),
            ratchet=self.ratchet,
            items=range(state.cursor + 1, upto + 1),
            after=None if state.cursor == state.delivered_upto else state.cursor,
            got=state.last_received,
            resend=state.resends_wanted > 0,
        )

    def open(self, envelope, now):
        if envelope.digest in self.seen:
            return
        starter, _ = envelope.ratchet
        if starter == self.name and envelope.ratchet not in self.ratchets:  # we have lost it
            if self.state.may_restart(now):
                self.seen.add(envelope.digest)
                self.apply(Restarted(now))
            return
        self.seen.add(envelope.digest)
        self.ratchet = envelope.ratchet
        follows_gap = envelope.after is not None and envelope.after not in self.inbox
        items = () if follows_gap else envelope.items
        self.inbox += [n for n in items if n not in self.inbox]
        last_id = items[-1].to_bytes(4) if items else None
        receipt = int.from_bytes(envelope.got or b"")
        self.apply(BatchArrived(now, receipt, envelope.resend, follows_gap, last_id))

    def lose_ratchets(self):
        self.attempt, self.ratchet, self.ratchets = None, None, set()
        self.apply(Restarted())


class Network:
    """Two friends and their relay. A deposit takes three moves, with anything between them."""

    def __init__(self, seed):
        self.rng, self.now, self.sealed = random.Random(seed), START, 0
        self.sides = ada, bea = Side("ada"), Side("bea")
        self.friend = {ada: bea, bea: ada}

    def work(self, side):
        """Make the next move of a side's sender."""
        theirs = self.friend[side].mailbox
        if side.attempt is None:
            if side.due_at() <= self.now:
                self.sealed += 1
                side.envelope, side.is_at_relay = side.seal(self.sealed), False
                side.begin_attempt()
        elif side.attempt.upto is None:
            digest = side.attempt.begun_in.digest
            side.succeed(self.now, is_held=any(held.digest == digest for held in theirs))
        elif not side.is_at_relay:
            theirs.append(side.envelope)
            side.is_at_relay = True
        else:
            side.succeed(self.now, side.envelope.digest)

    def collect(self, side):
        if side.mailbox:
            side.open(side.mailbox.pop(0), self.now)

    def misbehave(self, side):
        rng, mailbox = self.rng, side.mailbox
        faults = ["lose", "repeat", "reorder", "refuse"] * 3
        match rng.choice([*faults, "crash", "ratchets", "move", "agree again", "clock"]):
            case "lose" if mailbox:
                mailbox.pop(rng.randrange(len(mailbox)))
            case "repeat" if side.envelope:
                self.friend[side].mailbox.append(side.envelope)
            case "reorder":
                rng.shuffle(mailbox)
            case "refuse" if side.attempt:  # perhaps after the relay took it
                side.fail(self.now, rng)
            case "crash":
                side.attempt = None
                side.apply(Hurried(self.now))
            case "ratchets":
                side.lose_ratchets()
            case "move":
                mailbox.clear()
                self.friend[side].apply(CardChanged(has_new_fallback=True, has_moved=True))
            case "agree again":
                side.change_friendship(ACTIVE)
            case "clock":
                self.now -= limits.DAY
                for each in self.sides:
                    each.apply(Hurried(self.now))

    def storm(self, moves):
        choices = [self.work] * 8 + [self.collect] * 2 + [self.misbehave] * 3 + [Side.write]
        for _ in range(moves):
            self.now += self.rng.choice([0.001, 0.01, 0.1, 2])
            self.rng.choice(choices)(self.rng.choice(self.sides))
            self.check_safety()

    def settle(self):
        """Run with no faults and no new mail, until nothing is left to do."""
        for _ in range(3000):
            moves = [(self.collect, side) for side in self.sides if side.mailbox]
            moves += [(self.work, s) for s in self.sides if s.attempt or s.due_at() <= self.now]
            if moves:
                move, side = self.rng.choice(moves)
                move(side)
                self.now += 0.001
                self.check_safety()
            elif (due := min(side.due_at() for side in self.sides)) < math.inf:
                self.now = due
            else:
                return
        pytest.fail("The two sides never fall silent.")

    def check_safety(self):
        for side, friend in self.friend.items():
            assert friend.inbox == list(range(1, len(friend.inbox) + 1))
            assert side.state.delivered_upto <= len(friend.inbox)


def test_once_the_network_heals_all_arrives_once_and_in_order_and_both_sides_rest():
    for seed in range(150):
        network = Network(seed)
        for moves in (20, 60, 200):
            network.storm(moves)
            network.settle()
            for side, friend in network.friend.items():
                assert friend.inbox == list(range(1, side.state.queued_upto + 1)), seed
                assert side.state.delivered_upto == side.state.queued_upto, seed
                assert side.state.phase == Phase.IDLE, seed


def test_on_a_good_network_a_message_costs_one_envelope_and_its_receipt_another():
    network = Network(seed=0)
    ada, bea = network.sides
    ada.write()
    network.settle()
    assert (len(bea.seen), len(ada.seen), network.sealed) == (1, 1, 2)


def test_a_gap_is_filled_without_waiting_for_a_receipt_to_be_overdue():
    network = Network(seed=0)
    ada, bea = network.sides
    ada.write(2 * BATCH_MESSAGES)
    while len(bea.mailbox) < 2:
        network.work(ada)
    del bea.mailbox[0]
    network.settle()
    assert len(bea.inbox) == 2 * BATCH_MESSAGES
    assert network.now < START + limits.RESEND_FLOOR
