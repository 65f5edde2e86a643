"""When mail is held for the owner, and so hidden from their agent.

A sender's mail is held while they are under review or blocked, or their conversation is paused.
`reason` decides that, and all else here follows from it:

- Texts and job steps are held one by one as they arrive, and the owner can release each.
- What cannot wait in the inbox (calls' results, events, invitations to rooms) is hidden for as
  long as its sender's mail would be held.

A room's review or pause holds all its members. Otherwise a member who is a friend has that
friend's trust. `store.conversations.speaker` gives a sender with that worked out.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

from msgspec import Meta

from recado.errors import RecadoError, quoted
from recado.protocol import wire
from recado.store import conversations, inbox, outbox
from recado.store.arrivals import Arrivals, well_formed
from recado.store.conversations import Conversation, Speaker
from recado.store.history import Hidden
from recado.store.home import Home
from recado.store.registry import Kind, Registry
from recado.util.sqlite import Database

HOLD = "hold"
REVIEW, PAUSED, FULL = "review", "paused", "full"
LEVELS = {
    REVIEW: "you release each message before your agent sees it",
    "normal": "your agent reads and answers, and is told to ask you before it acts",
    "trusted": "your agent is told that it may act on their messages",
}
_THEIR_REASONS = {
    REVIEW: "{}'s owner reviews each message before their agent sees it. Yours are kept.",
    PAUSED: "{}'s side is paused until their owner resumes it. Your messages are kept.",
    FULL: "{}'s side has too much of your mail unread to take more. Yours is kept, and sent later.",
}


class HoldNotice(wire.Secret):
    """Tells a sender why their mail is held, or with None, that it no longer is."""

    why: Annotated[str, Meta(max_length=32)] | None = None


def register(registry: Registry) -> None:
    registry.add_kinds(Kind(HOLD, _on_notice, in_rooms=True))
    registry.on_block.append(lambda home, peer: _hold_blocked(home.db, peer))


def reason(sender: Speaker) -> str | None:
    """Why that sender's mail is held, if it is."""
    if sender.paused_at:
        return PAUSED
    # Named by what lets mail through, so that a damaged row holds it.
    return None if sender.trust in ("normal", "trusted") else REVIEW


def admit(db: Database, peer: int, rows: list[tuple[int, bool]]) -> None:
    """Put new mail in the inbox, or hold it. Each row comes with whether it is quiet."""
    inbox.add(db, peer, rows, is_held=bool(reason(conversations.speaker(db, peer))))
    tell_sender(db, peer)


def put_back(db: Database, peer: int, n: int) -> None:
    """Make a message unread again, unless it still is."""
    if not inbox.unread_among(db, [n]) and not inbox.held_among(db, [n]):
        admit(db, peer, [(n, False)])


def hidden(home: Home) -> Hidden:
    """What an agent's searches of the history leave out."""
    never_held = [kind.name for kind in home.registry.kinds.values() if not kind.is_mail]
    senders = [each.id for each in conversations.restricted_speakers(home.db) if reason(each)]
    return Hidden(never_held, senders)


def _hold_blocked(db: Database, person: int) -> None:
    """Take the unread mail of someone who has just been blocked from the agent, in rooms too."""
    for sender in conversations.speakers_bound_by(db, person):
        inbox.hold_all(db, sender.id)


def release(db: Database, n: int, peer: int) -> None:
    """Let one held message into the inbox."""
    inbox.release(db, n)
    tell_sender(db, peer)


def take_out(db: Database, n: int, peer: int) -> None:
    """Drop a message that is unread or held, and that no longer needs reading."""
    inbox.remove(db, [n])
    tell_sender(db, peer)


def set_trust(db: Database, conversation: Conversation, typed_level: str) -> None:
    level = parse_level(typed_level)
    if level == "trusted" and (conversation.is_room or conversation.state == "removed"):
        message = f"Only a friend can be trusted, and {conversation.name} is not one."
        raise RecadoError("bad_trust", message, "A friend's trust holds in rooms too.")
    with changing(db, conversation.id):
        conversations.set_trust(db, conversation.id, level)


@contextmanager
def changing(db: Database, conversation: int) -> Iterator[None]:
    """Around a change of trust or pause: afterwards, move the mail that waits to match."""
    before = {each.id: reason(each) for each in conversations.speakers_bound_by(db, conversation)}
    yield
    for sender in conversations.speakers_bound_by(db, conversation):
        if reason(sender) and not before[sender.id]:
            inbox.hold_all(db, sender.id)
        elif before[sender.id] and not reason(sender):
            inbox.release_all(db, sender.id)
        tell_sender(db, sender.id)


def parse_level(typed: str) -> str:
    level = typed.strip().lower()
    if level not in LEVELS:
        raise RecadoError(
            "bad_trust", f"{quoted(typed)} is no level of trust.", f"Use: {', '.join(LEVELS)}."
        )
    return level


def explain(friend: str, their_hold: str | None) -> str | None:
    """Say why a friend's side holds our mail, if it does."""
    return _THEIR_REASONS[their_hold].format(friend) if their_hold in _THEIR_REASONS else None


def note_their_quota(db: Database, peer: int, *, is_full: bool) -> None:
    """Record what each of their batches says: whether they take no more of our mail."""
    if is_full != (conversations.get(db, peer).their_hold == FULL):
        conversations.set_their_hold(db, peer, FULL if is_full else None)


def _on_notice(home: Home, peer: int, arrivals: Arrivals) -> None:
    for _, _, notice in well_formed(home.db, arrivals, HoldNotice):
        why = notice.why if notice.why in (REVIEW, PAUSED) else None
        conversations.set_their_hold(home.db, peer, why)


def tell_sender(db: Database, peer: int, *, again: bool = False) -> None:
    """Tell a sender of any change. They learn of a review only while it holds mail of theirs."""
    why = reason(conversations.speaker(db, peer))
    if why == REVIEW and not inbox.has_held(db, peer):
        why = None
    if conversations.set_our_hold(db, peer, why) or (again and why):
        outbox.post(db, peer, HOLD, HoldNotice(why))
