"""Stored messages as `Mail`, the result that every face shows."""

from collections.abc import Sequence
from functools import cache, partial

from recado import limits
from recado.messages import damage
from recado.results import Mail, Status, moment
from recado.store import conversations, history, messages, projects
from recado.store.conversations import Speaker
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
    confined = projects.confined(db)
    name_of = cache(partial(projects.name_of, db))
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
        project = row.project if row.is_outgoing else confined.get(row.peer, row.project)
        if sender.startswith(projects.OWN) and not row.is_outgoing:
            to = projects.OWN + name_of(project or projects.COMMON)
        is_reply = summary.reply_to is not None and row.kind == "text"
        mail = Mail(
            id=row.id.hex(),
            sender=sender,
            to=to,
            direction="out" if row.is_outgoing else "in",
            text=summary.text,
            sent_at=moment(row.sent_at / 1000),
            reply_to=summary.reply_to.hex() if summary.reply_to else None,
            status=row_status,
            # A friend's word for what another wrote gives that no trust.
            trust="normal" if summary.passed_on and speaker.trust == "trusted" else speaker.trust,
            room=speaker.room,
            files=summary.files,
            kind=summary.kind or row.kind,
            call=summary.call,
            held=bool(row.is_held),
            encrypted=not row.gateway,
            project=name_of(project) if project else None,
            asks=summary.asks,
            quoted=_first_line(home, speaker, summary.reply_to, confined, project)
            if is_reply
            else None,
            passed_on=summary.passed_on if speaker.room else None,
        )
        found.append(mail)
    return found


def _first_line(
    home: Home, replier: Speaker, id: bytes | None, confined: dict[int, int], project: int | None
) -> str | None:
    """That of the message which a reply answers, unless a reader of the reply may not see it."""
    db = home.db
    parent = history.parent(db, conversations.get(db, replier.conversation), id or b"")
    if parent is None or parent.is_held:
        return None
    # Only a reply in that friend's own conversation and project is hidden wherever its parent is.
    if parent.peer in confined and (parent.peer, confined[parent.peer]) != (replier.id, project):
        return None
    for message in messages.load_intact(db, [parent.n]):
        if (kind := home.registry.kinds.get(message.kind)) and kind.is_mail:
            start = home.registry.summarize(message.kind, message.body).text.lstrip()
            return next(iter(start[: limits.QUOTED_CHARS].splitlines()), "")
    return None
