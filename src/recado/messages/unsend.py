"""Taking a message back. That is certain only if it was never sealed; later it is a request."""

from typing import get_args

from recado.errors import RecadoError
from recado.messages import deletion
from recado.messages.text import TEXT
from recado.protocol import card, pasted, wire
from recado.results import Outcome, Unsent
from recado.store import (
    channels,
    conversations,
    erasure,
    history,
    inbox,
    key_values,
    leases,
    messages,
    outbox,
    unsent,
)
from recado.store.arrivals import Arrivals, well_formed
from recado.store.home import Home
from recado.store.peers import Endpoint, Friendship
from recado.store.registry import Kind, Registry
from recado.util.sqlite import Database

UNSEND, UNSENT = "unsend", "unsent"
_BEST_FIRST: tuple[Outcome, ...] = get_args(Outcome)


class Request(wire.Secret):
    message: wire.Bytes16


class Answer(Request):
    was_read: bool


def register(registry: Registry) -> None:
    registry.add_kinds(
        Kind(UNSEND, _on_request, in_rooms=True), Kind(UNSENT, _on_answer, in_rooms=True)
    )


def result(db: Database, typed_id: str) -> Unsent | None:
    """What has come of it so far, if that message was taken back."""
    digits = pasted.hex_id(typed_id)
    outcomes = unsent.outcomes(db, bytes.fromhex(digits)) if len(digits) == 32 else []
    return Unsent(digits, max(outcomes, key=_BEST_FIRST.index)) if outcomes else None


def has_left(db: Database, typed_id: str) -> bool:
    """Whether every copy of that message has been taken by a relay or a friend."""
    digits = pasted.hex_id(typed_id)
    copies = outbox.copies_of(db, bytes.fromhex(digits)) if len(digits) == 32 else []
    return bool(copies) and all(
        n <= channels.get(db, history.peer_of(db, n)).sent_upto for n in copies
    )


def take_back(home: Home, n: int) -> Unsent:
    """Erase a text of ours, and ask those who may have it to do so, in the caller's transaction.

    If that could help nobody, it changes nothing.
    """
    db, message = home.db, messages.load(home.db, n)
    conversation = conversations.get(db, message.peer)
    is_between_own = conversation.own_project is not None
    if message.kind != TEXT or not (message.is_outgoing or is_between_own):
        problem = "Only a text message of your own can be taken back."
        raise RecadoError("cannot_unsend", problem, "Cancel a job instead, or use `recado delete`.")
    outcomes: dict[int, Outcome]
    if is_between_own:
        outcomes = {n: "already_read" if _may_have_been_read(home, n) else "withdrawn"}
    else:
        copies = outbox.copies_of(db, message.id)
        outcomes = {each: _prospect(db, each, message.sent_at) for each in copies}
        outcomes = outcomes or {n: "never_left"}
    if set(outcomes.values()) == {"unsupported"}:
        raise RecadoError(
            "cannot_unsend",
            f"It may have left, and {conversation.name} cannot be asked to withdraw it: they need "
            "to upgrade recado, or can no longer be written to.",
            "Nothing was changed. If it held a secret, replace that.",
        )
    if set(outcomes.values()) == {"already_read"}:
        return Unsent(message.id.hex(), "already_read")
    for copy, outcome in outcomes.items():
        unsent.record(db, copy, outcome)
        if outcome == "pending":
            outbox.post(db, history.peer_of(db, copy), UNSEND, Request(message.id))
    deletion.erase(home, [n])
    return Unsent(message.id.hex(), max(outcomes.values(), key=_BEST_FIRST.index))


def _prospect(db: Database, n: int, sent_at: int) -> Outcome:
    endpoint = Endpoint.get(db, history.peer_of(db, n))
    left_upto = max(unsent.sealed_upto(db, endpoint.id), channels.get(db, endpoint.id).sent_upto)
    # The home that a backup was made of may have sent what the backup shows as queued.
    is_ours_alone = sent_at / 1000 > (key_values.get(db, key_values.RESTORED_AT) or 0)
    if n > left_upto and is_ours_alone:
        return "never_left"
    if any(row.status == "read" for row in history.load(db, [n])):
        return "already_read"
    can_be_asked = endpoint.state != Friendship.REMOVED and not endpoint.gateway
    if can_be_asked and card.UNSEND in card.read_card(endpoint.card).caps:
        return "pending"
    return "unsupported"


def _on_request(home: Home, peer: int, arrivals: Arrivals) -> None:
    db = home.db
    for _, _, request in well_formed(db, arrivals, Request):
        n = messages.find(db, peer, request.message, is_outgoing=False)
        is_text = n and messages.of_kinds(db, [n], [TEXT, erasure.ERASED])
        is_passed_on = n and erasure.copies(db, [n])
        was_read = bool(n and (not is_text or is_passed_on or _may_have_been_read(home, n)))
        if n and not was_read:
            deletion.erase(home, [n])
        outbox.post(db, peer, UNSENT, Answer(request.message, was_read))


def _on_answer(home: Home, peer: int, arrivals: Arrivals) -> None:
    for _, _, answer in well_formed(home.db, arrivals, Answer):
        if n := messages.find(home.db, peer, answer.message, is_outgoing=True):
            unsent.settle(home.db, n, "already_read" if answer.was_read else "withdrawn")


def _may_have_been_read(home: Home, n: int) -> bool:
    """A fast reader records only afterwards what it was given."""
    is_unrecorded = leases.Lease(home, leases.PREFETCH).is_held_elsewhere()
    return erasure.was_read(home.db, n) or (
        is_unrecorded and bool(inbox.unread_among(home.db, [n]))
    )
