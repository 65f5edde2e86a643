"""Finding messages among all that were sent and received, and the status of each."""

import json
from collections.abc import Collection, Sequence
from itertools import starmap
from typing import NamedTuple

from recado.protocol.wire import Secret
from recado.results import Call, File, Status
from recado.store.conversations import Conversation
from recado.util.sqlite import Database

_IS_HELD = "n IN (SELECT n FROM held)"
_IS_INTACT = "n NOT IN (SELECT n FROM damaged)"
_STATUS = f"""CASE
    WHEN NOT outgoing THEN iif(n IN (SELECT n FROM unread) OR {_IS_HELD}, 'delivered', 'read')
    WHEN read THEN 'read'
    WHEN failure IS NOT NULL THEN 'failed'
    WHEN messages.id IN (SELECT id FROM unfinished) THEN 'queued'
    WHEN n <= delivered AND gateway IS NULL THEN 'delivered'
    WHEN n <= sent THEN 'sent'
    ELSE 'queued' END"""
_JOINED = "messages CROSS JOIN peers ON peers.id = peer CROSS JOIN channels ON channels.id = peer"


class Hidden(NamedTuple):
    """What a query leaves out: all that is held, and these `kinds` from these `senders`."""

    kinds: Collection[str]
    senders: Collection[int]


class MessageSummary(Secret, gc=False):
    """What the history shows of a message."""

    text: str
    reply_to: bytes | None = None
    call: Call | None = None
    files: tuple[File, ...] = ()


class HistoryRow(Secret, gc=False):
    n: int
    id: bytes
    is_outgoing: bool
    kind: str
    sent_at: int
    body: bytes
    checksum: int | None
    peer: int
    gateway: str | None
    is_held: bool
    status: Status


def load(db: Database, rows: Sequence[int], status: Status | None = None) -> list[HistoryRow]:
    """These messages, oldest first, but for any that is set aside. `status` overrides theirs."""
    found = db.run(
        f"""SELECT n, messages.id, outgoing, kind, sent_at, body, checksum, peer, gateway,
                   {_IS_HELD}, coalesce(?, {_STATUS})
            FROM {_JOINED} WHERE n IN (SELECT value FROM json_each(?)) AND {_IS_INTACT}
            ORDER BY n""",
        *(status, json.dumps(rows)),
    )
    return list(starmap(HistoryRow, found))


def statuses_by_member(db: Database, id: bytes) -> dict[str, Status]:
    """How far each copy of a message of ours to a room has got, by its member's name."""
    name = "(SELECT name FROM speakers WHERE speakers.id = peer)"
    copies = "messages.id = ? AND outgoing AND hall != peer"
    return dict(db.run(f"SELECT {name}, {_STATUS} FROM {_JOINED} WHERE {copies}", id))


def with_id(
    db: Database,
    id: bytes,
    kinds: Collection[str],
    hidden: Hidden | None = None,
    origin: tuple[str, str] | None = None,
) -> list[int]:
    """The rows that have an id, oldest first. `origin` is a sender's name and their room's."""
    from_there = """NOT outgoing AND EXISTS (SELECT 1 FROM speakers
                    WHERE speakers.id = peer AND name = ? AND coalesce(room, '') = ?)"""
    rows = db.run(
        f"""SELECT n FROM messages WHERE id = ? AND {_is_shown(kinds, hidden)}
            AND {from_there if origin else 1} ORDER BY n""",
        *(id, *(origin or ())),
    )
    return [n for (n,) in rows]


def is_visible(db: Database, n: int, hidden: Hidden | None) -> bool:
    return bool(db.run(f"SELECT 1 FROM messages WHERE n = ? AND {_is_not(hidden)}", n))


def latest(
    db: Database,
    kinds: Collection[str],
    hidden: Hidden | None,
    conversation: Conversation | None,
    query: str | None,
    limit: int,
    skip: int,
) -> list[int]:
    """The newest rows but for `skip` of them. `query` is for the search index."""
    conditions = [_is_shown(kinds, hidden), _IS_INTACT]
    if conversation:
        conditions.append(_is_in(conversation))
    source, order, values = "messages", "n", list[str]()
    if query:
        source, order = "search CROSS JOIN messages ON n = search.rowid", "search.rowid"
        conditions.append("search MATCH ?")
        values.append(query)
    where = " AND ".join(conditions)
    sql = f"SELECT n FROM {source} WHERE {where} ORDER BY {order} DESC LIMIT ? OFFSET ?"
    return [n for (n,) in db.run(sql, *values, limit, skip)]


def recent_conversations(
    db: Database, kinds: Collection[str], limit: int
) -> list[tuple[str, int | None]]:
    """The name and last row of each, most recent first. An ended one needs a message."""
    return db.run(
        f"""WITH latest AS (
                SELECT coalesce(hall, id) AS talk, max((
                    SELECT n FROM messages WHERE peer = speaker.id AND {_is_shown(kinds)}
                    AND {_IS_INTACT} ORDER BY n DESC LIMIT 1)) AS n
                FROM peers speaker GROUP BY talk)
            SELECT name, n FROM latest CROSS JOIN peers ON id = talk WHERE n OR state != 'removed'
            ORDER BY n DESC, name_key LIMIT ?""",
        limit,
    )


def peer_of(db: Database, n: int) -> int:
    return int(db.value("SELECT peer FROM messages WHERE n = ?", n))


def has_message(db: Database, conversation: Conversation, id: bytes) -> bool:
    # The + keeps SQLite from scanning the conversation, where the id's index is better.
    return bool(db.run(f"SELECT 1 FROM messages WHERE id = ? AND +{_is_in(conversation)}", id))


def incoming_after(
    db: Database, conversation: Conversation, after: int, kinds: Collection[str], limit: int = -1
) -> list[tuple[int, int]]:
    """The row and the sender of what came in a conversation after a row."""
    return db.run(
        f"""SELECT n, peer FROM messages WHERE {_is_in(conversation)} AND n > ?
            AND NOT outgoing AND kind IN ({_listed(kinds)}) ORDER BY n LIMIT ?""",
        *(after, limit),
    )


def indexed_upto(db: Database) -> int:
    """The last row that the search index covers. It is filled only when someone searches."""
    return int(db.value("SELECT upto FROM searched"))


def to_index(db: Database, kinds: Collection[str], after: int, upto: int) -> list[int]:
    sql = f"SELECT n FROM messages WHERE n > ? AND n <= ? AND {_is_shown(kinds)} AND {_IS_INTACT}"
    return [n for (n,) in db.run(sql, after, upto)]


def extend_index(db: Database, after: int, upto: int, entries: Sequence[tuple[int, str]]) -> None:
    """Index the rows in a range, unless another process was quicker."""
    with db.transaction():
        if indexed_upto(db) == after:
            db.run_many("INSERT INTO search (rowid, text) VALUES (?, ?)", entries)
            db.run("UPDATE searched SET upto = ?", upto)


def _is_shown(kinds: Collection[str], hidden: Hidden | None = None) -> str:
    """A room's message is shown once, and not for each member's copy."""
    copies = "outgoing AND peer IN (SELECT id FROM peers WHERE hall != id)"
    return f"kind IN ({_listed(kinds)}) AND NOT ({copies}) AND {_is_not(hidden)}"


def _is_not(hidden: Hidden | None) -> str:
    if hidden is None:
        return "1"
    theirs = f"kind IN ({_listed(hidden.kinds)}) AND peer IN ({_listed(hidden.senders)})"
    return f"NOT {_IS_HELD} AND (outgoing OR NOT ({theirs}))"


def _is_in(conversation: Conversation) -> str:
    if conversation.is_room:
        return f"peer IN (SELECT id FROM peers WHERE hall = {conversation.id})"
    return f"peer = {conversation.id}"


def _listed(values: Collection[str] | Collection[int]) -> str:
    """Row ids or registered kinds as SQL. Nothing that anyone typed or sent comes here."""
    return ", ".join(map(repr, values))
