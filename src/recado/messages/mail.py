"""Stored messages as `Mail`, the result that every face shows."""

from collections.abc import Sequence
from functools import partial

from recado.messages import damage
from recado.results import Mail, Status, moment
from recado.store import conversations, history, messages
from recado.store.home import Home
from recado.store.profile import our_name

_PROGRESS: list[Status] = ["queued", "sent", "delivered", "read", "failed"]


def load(home: Home, rows: Sequence[int]) -> list[Mail]:
    """The messages in these rows, oldest first. Any that is damaged is set aside."""
    return damage.despite_damage(home, partial(load_intact, home, rows), lambda: rows)


def load_one(home: Home, n: int) -> Mail:
    for mail in load(home, [n]):
        return mail
    raise messages.Damaged


def load_intact(home: Home, rows: Sequence[int], status: Status | None = None) -> list[Mail]:
    """The same, raising at a damaged one that is not yet set aside. `status` overrides theirs."""
    db, found = home.db, []
    me, loaded = our_name(db), history.load(db, rows, status)
    speakers = {peer: conversations.speaker(db, peer) for peer in {row.peer for row in loaded}}
    for row in loaded:
        if not messages.is_intact(row.id, row.kind, row.sent_at, row.body, row.checksum):
            raise messages.Damaged
        speaker, summary = speakers[row.peer], home.registry.summarize(row.kind, row.body)
        row_status = row.status
        if row.is_outgoing:
            sender, to = me, speaker.name
            if speaker.room:  # it has got as far as its slowest copy
                each = history.statuses_by_member(db, row.id).values()
                row_status = min(each, key=_PROGRESS.index, default="sent")
        else:
            sender, to = speaker.name, f"#{speaker.room}" if speaker.room else me
        mail = Mail(
            id=row.id.hex(),
            sender=sender,
            to=to,
            direction="out" if row.is_outgoing else "in",
            text=summary.text,
            sent_at=moment(row.sent_at / 1000),
            reply_to=summary.reply_to.hex() if summary.reply_to else None,
            status=row_status,
            trust=speaker.trust,
            room=speaker.room,
            files=summary.files,
            kind=row.kind,
            call=summary.call,
            held=bool(row.is_held),
            encrypted=not row.gateway,
        )
        found.append(mail)
    return found
