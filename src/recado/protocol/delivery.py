"""Delivery to and from one endpoint, as a state machine with no database, clock or randomness.

Our messages are numbered in the order of their queue, and four marks move up those numbers:

    delivered_upto <= cursor <= queued_upto, and sent_upto <= queued_upto

A batch holds what comes after `cursor`. A message is *sent again* whenever the cursor is rewound
to `delivered_upto`, which happens for these reasons and no others:

- `Probed`: its receipt is overdue, and no relay is known to hold its envelope. The relay says so,
  or it went directly, or the relay is away while the friend's listener answers. Nostr's relays
  cannot say: there the wait is longer, and what is large is asked after instead of sent again.
- `BatchArrived`: the other side has found a gap and asks for it, or had no room for it.
- `Restarted`: one side went back in time, so the ratchet is replaced.
- `CardChanged`: the other side has moved to another mailbox.
- `FriendshipChanged`: the tokens that earlier envelopes carried may no longer count.

A deposit that fails never moved the cursor, so it is simply tried again after a pause.
"""

import math
from collections.abc import Callable
from enum import Enum, auto
from typing import Any, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from recado import limits


class Phase(Enum):
    IDLE = auto()  # nothing to send, and no answer is expected
    READY = auto()  # a message or an acknowledgement waits to be sealed
    WAITING = auto()  # all has left, and a receipt or an acceptance has yet to come


class DeliveryState(Struct, frozen=True, gc=False):
    """How far delivery has got in both directions. Times are seconds since 1970."""

    queued_upto: int = 0  # our newest message
    cursor: int = 0  # the next batch starts after this one
    sent_upto: int = 0  # a relay, or the friend's listener, has had these
    delivered_upto: int = 0  # these have their receipt
    generation: int = 0  # rises with each rewind, which a deposit still under way must not undo
    last_received: bytes | None = None  # the id that our next receipt names
    # These two are counts, so that a reason which comes up during a deposit outlasts it.
    acks_due: int = 0  # reasons to send a batch even if it holds no message
    resends_wanted: int = 0  # reasons to ask the other side to rewind
    ack_at: float = 0.0  # when the first of `acks_due` falls due
    needs_new_ratchet: bool = False
    restarted_at: float = 0.0
    digest: bytes | None = None  # of the last envelope that a relay took
    deposited_at: float = 0.0
    check_at: float | None = None  # when to ask the relay whether it still holds that envelope
    resends: int = 0  # since the last receipt
    retry_at: float = 0.0
    failures: int = 0  # in a row
    problem: str | None = None  # the last failure, for whoever asks why mail waits
    last_contact: float | None = None

    @property
    def phase(self) -> Phase:
        if self.cursor < self.queued_upto or self.acks_due:
            return Phase.READY
        return Phase.IDLE if self.check_at is None else Phase.WAITING

    @property
    def receipt_due(self) -> float:
        """When the last deposit's receipt is overdue. The wait doubles with each resend."""
        wait = limits.RESEND_FLOOR << min(self.resends, 20)
        return self.deposited_at + min(wait, limits.RESEND_CEILING)

    @property
    def presumed_lost_at(self) -> float:
        """The same where no relay can be asked, so that the friend may merely be away."""
        wait = limits.NOSTR_RESEND_FLOOR << min(self.resends, 20)
        return self.deposited_at + min(wait, limits.NOSTR_RESEND_CEILING)

    def may_restart(self, now: float) -> bool:
        """Whether enough time has passed, so that junk cannot force one ratchet after another."""
        return abs(now - self.restarted_at) >= limits.HEAL_INTERVAL


class Event(Struct, frozen=True, gc=False):
    """Something that happened. The time and any random number come with it."""


class Queued(Event, frozen=True):
    """We wrote messages, up to this number."""

    upto: int


class AckWanted(Event, frozen=True):
    """A batch has to leave by `at`, even an empty one: for read receipts, or a friend request."""

    at: float = 0.0


class RatchetStarted(Event, frozen=True):
    """A batch was sealed on a new ratchet."""


class Deposited(Event, frozen=True):
    """An envelope was taken. It was sealed in the state `sealed_in`, and ends at `upto`."""

    sealed_in: DeliveryState
    upto: int
    digest: bytes | None  # None on the direct route, where no relay can be asked about it
    now: float
    is_request: bool = False  # which is repeated until it is accepted


class AttemptFailed(Event, frozen=True):
    """A deposit or a probe failed. `jitter` is a random number from 0.5 to 1."""

    problem: str
    now: float
    jitter: float
    retry_after: float = 0.0


class Probed(Event, frozen=True):
    """The relay said whether it holds the envelope of that `generation`.

    With None nobody can say, and the friend is asked for the receipt.
    """

    generation: int
    is_held: bool | None
    now: float


class BatchArrived(Event, frozen=True):
    """An authentic batch came. `last_id` is its last message, if it was stored."""

    now: float
    receipted_upto: int = 0
    wants_resend: bool = False
    follows_gap: bool = False  # the message before its first is missing here
    last_id: bytes | None = None
    is_refused: bool = False  # we have no room for its messages, which our next batch says
    is_full: bool = False  # they have none for ours


class ResendWanted(Event, frozen=True):
    """There is room again for what we refused."""


class Restarted(Event, frozen=True):
    """The ratchets can no longer be used. `now` is given if the other side forced that."""

    now: float | None = None


class CardChanged(Event, frozen=True):
    """The other side has a newer card."""

    has_new_fallback: bool
    has_moved: bool


class FriendshipChanged(Event, frozen=True):
    """A friendship was asked for, or agreed."""


class Ended(Event, frozen=True):
    """The friendship is over, and what has no receipt will never get one."""

    says_goodbye: bool


class Abandoned(Event, frozen=True):
    """There is nobody left to hear our goodbye."""


class Hurried(Event, frozen=True):
    """Someone is waiting, the network is back, or the clock was set back: cut the waits short."""

    now: float


class PassedOn(Event, frozen=True):
    """A gateway has dealt with our messages up to this number. Its wire has no receipts."""

    upto: int


def advance(state: DeliveryState, event: Event) -> DeliveryState:
    """The state after an event."""
    return TRANSITIONS[type(event)].effect(state, event)


def due_at(
    has_messages: bool, ack_at: float | None, check_at: float | None, retry_at: float
) -> float:
    """When to act next for an endpoint. Messages leave at once, unless a failure says to wait."""
    if has_messages:
        return retry_at
    times = (math.inf if at is None else at for at in (ack_at, check_at))
    return max(retry_at, min(times))


def back_off(failures: int, jitter: float) -> float:
    """The pause after so many failures. Jitter keeps all from meeting a relay as it comes back."""
    return min(0.2 * 1.5 ** min(failures, 20), limits.RETRY_CEILING) * jitter


def _rewound(state: DeliveryState) -> DeliveryState:
    return replace(
        state, cursor=state.delivered_upto, check_at=None, generation=state.generation + 1
    )


def _reachable(state: DeliveryState) -> DeliveryState:
    return replace(state, retry_at=0.0, failures=0, problem=None)


def _owing_ack(state: DeliveryState, at: float = 0.0) -> DeliveryState:
    ack_at = min(state.ack_at, at) if state.acks_due else at
    return replace(state, acks_due=state.acks_due + 1, ack_at=ack_at)


def _wanting_resend(state: DeliveryState) -> DeliveryState:
    return _owing_ack(replace(state, resends_wanted=state.resends_wanted + 1))


def _receipted(state: DeliveryState, upto: int) -> DeliveryState:
    """Receipts are cumulative, so an old or repeated one changes nothing."""
    if upto <= state.delivered_upto:
        return state
    cursor = max(state.cursor, upto)
    check_at = None if cursor == upto else state.check_at
    return replace(state, delivered_upto=upto, cursor=cursor, check_at=check_at, resends=0)


def _queued(state: DeliveryState, event: Queued) -> DeliveryState:
    return replace(state, queued_upto=event.upto)


def _ack_wanted(state: DeliveryState, event: AckWanted) -> DeliveryState:
    return _owing_ack(state, event.at)


def _ratchet_started(state: DeliveryState, _: RatchetStarted) -> DeliveryState:
    return replace(state, needs_new_ratchet=False)


def _deposited(state: DeliveryState, event: Deposited) -> DeliveryState:
    state = replace(
        _reachable(state),
        sent_upto=max(state.sent_upto, event.upto),
        # Even after a rewind, or two requests that cross would rewind each other for ever.
        resends_wanted=max(state.resends_wanted - event.sealed_in.resends_wanted, 0),
    )
    if state.generation != event.sealed_in.generation:
        return state  # the rest is to be done again: the friendship itself may have changed
    state = replace(
        state,
        cursor=max(state.cursor, event.upto),
        acks_due=max(state.acks_due - event.sealed_in.acks_due, 0),
        digest=event.digest,
        deposited_at=event.now,
    )
    if state.cursor > state.delivered_upto or event.is_request:
        return replace(state, check_at=state.receipt_due)
    return state


def _attempt_failed(state: DeliveryState, event: AttemptFailed) -> DeliveryState:
    failures = state.failures + 1
    # A relay is taken at its word once, so that it cannot keep us in a tight loop.
    is_believed = event.retry_after and failures == 1
    pause = max(event.retry_after, 0.0 if is_believed else back_off(failures, event.jitter))
    return replace(state, failures=failures, problem=event.problem, retry_at=event.now + pause)


def _probed(state: DeliveryState, event: Probed) -> DeliveryState:
    state = _reachable(state)
    if state.check_at is None or state.generation != event.generation:
        return state
    if event.is_held:  # the friend is away, and is to find one copy when they are back
        wait = max((event.now - state.deposited_at) / 2, limits.RESEND_FLOOR)
        return replace(state, check_at=event.now + min(wait, limits.PROBE_CEILING))
    state = replace(state, resends=state.resends + 1, check_at=None)
    return _owing_ack(state if event.is_held is None else _rewound(state))


def _batch_arrived(state: DeliveryState, event: BatchArrived) -> DeliveryState:
    state = _receipted(replace(state, last_contact=event.now), event.receipted_upto)
    if event.wants_resend:
        state = replace(_rewound(state), retry_at=0.0)
    if event.is_full and state.delivered_upto < state.queued_upto:
        # They ask when they have room. Trying now and then covers the loss of that request.
        state = replace(_rewound(state), retry_at=event.now + limits.FULL_RETRY)
    if event.is_full and (event.last_id or event.is_refused):  # our answer cannot wait so long
        state = replace(state, retry_at=0.0)
    if event.is_refused:
        return _owing_ack(state)
    if event.follows_gap:  # its messages come again too, behind what is missing
        return _wanting_resend(state)
    if event.last_id is None:
        return state
    # The receipt waits a moment, in case a reply comes that can carry it.
    return _owing_ack(replace(state, last_received=event.last_id), event.now + limits.RECEIPT_DELAY)


def _resend_wanted(state: DeliveryState, _: ResendWanted) -> DeliveryState:
    return replace(_wanting_resend(state), retry_at=0.0)


def _restarted(state: DeliveryState, event: Restarted) -> DeliveryState:
    restarted_at = state.restarted_at if event.now is None else event.now
    state = replace(state, needs_new_ratchet=True, restarted_at=restarted_at)
    return _wanting_resend(_rewound(state))


def _card_changed(state: DeliveryState, event: CardChanged) -> DeliveryState:
    if event.has_new_fallback:  # a ratchet that was never answered depends on the old one
        state = replace(state, needs_new_ratchet=True)
    if not event.has_moved:
        return state
    if state.check_at is not None:  # it may be a friend request, which no rewind sends again
        state = _owing_ack(state)
    return _reachable(_rewound(state))


def _friendship_changed(state: DeliveryState, _: FriendshipChanged) -> DeliveryState:
    return replace(_reachable(_rewound(state)), resends=0)


def _ended(state: DeliveryState, event: Ended) -> DeliveryState:
    state = _reachable(_rewound(_receipted(state, state.queued_upto)))
    return replace(state, acks_due=int(event.says_goodbye), ack_at=0.0, resends_wanted=0, resends=0)


def _abandoned(state: DeliveryState, _: Abandoned) -> DeliveryState:
    return replace(state, acks_due=0)


def _hurried(state: DeliveryState, event: Hurried) -> DeliveryState:
    state = replace(
        state,
        retry_at=0.0,
        ack_at=min(state.ack_at, event.now + limits.RECEIPT_DELAY),
        deposited_at=min(state.deposited_at, event.now),
    )
    if state.check_at is None:
        return state
    return replace(state, check_at=min(state.check_at, state.receipt_due))


def _passed_on(state: DeliveryState, event: PassedOn) -> DeliveryState:
    upto = max(state.delivered_upto, event.upto)  # what `Ended` gave up on stays given up
    marks = replace(state, cursor=upto, sent_upto=upto, delivered_upto=upto)
    return replace(_reachable(marks), acks_due=0, resends_wanted=0, check_at=None)


class Transition(NamedTuple):
    """What an event does, and for each phase, the phases that it can lead to.

    `NEVER` marks a phase in which the event cannot come. That rests on the callers: they have one
    deposit or probe under way at a time, and `Ended` follows `FriendshipChanged`.
    """

    effect: Callable[[DeliveryState, Any], DeliveryState]
    from_idle: set[Phase]
    from_ready: set[Phase]
    from_waiting: set[Phase]


IDLE, READY, WAITING = Phase
BUSY = READY, WAITING
NEVER: set[Phase] = set()

# fmt: off
TRANSITIONS: dict[type[Event], Transition] = {
    # event                       effect               from IDLE      from READY     from WAITING
    Queued:            Transition(_queued,             {READY},       {READY},       {READY}),
    AckWanted:         Transition(_ack_wanted,         {READY},       {READY},       {READY}),
    ResendWanted:      Transition(_resend_wanted,      {READY},       {READY},       {READY}),
    Restarted:         Transition(_restarted,          {READY},       {READY},       {READY}),
    RatchetStarted:    Transition(_ratchet_started,    NEVER,         {READY},       NEVER),
    AttemptFailed:     Transition(_attempt_failed,     {IDLE},        {READY},       {WAITING}),
    Hurried:           Transition(_hurried,            {IDLE},        {READY},       {WAITING}),
    Probed:            Transition(_probed,             {IDLE},        {READY},       {*BUSY}),
    CardChanged:       Transition(_card_changed,       {IDLE},        {READY},       {*BUSY}),
    FriendshipChanged: Transition(_friendship_changed, {IDLE},        {READY},       {IDLE, READY}),
    Deposited:         Transition(_deposited,          {IDLE},        {*Phase},      NEVER),
    BatchArrived:      Transition(_batch_arrived,      {IDLE, READY}, {IDLE, READY}, {*Phase}),
    Ended:             Transition(_ended,              {IDLE, READY}, {IDLE, READY}, NEVER),
    Abandoned:         Transition(_abandoned,          {IDLE},        {IDLE, READY}, NEVER),
    PassedOn:          Transition(_passed_on,          {IDLE},        {IDLE, READY}, NEVER),
}
# fmt: on
