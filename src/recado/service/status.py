"""The home at a glance: who it talks with, what is stuck, and whether it is connected."""

from typing import NamedTuple

from recado.delivery import direct_sender
from recado.errors import RecadoError
from recado.messages import text
from recado.policy import holds
from recado.results import Mail
from recado.store.channels import Channel
from recado.store.home import Home
from recado.store.peers import ACTIVE, INVITED, REMOVED, Peer
from recado.store.profile import Profile
from recado.store.record import load_problem

_EXAMPLES = 3  # of the messages that wait for one friend


class Conversation(NamedTuple):
    name: str  # a room's starts with #
    last: Mail | None


class Connection(NamedTuple):
    relay: str | None
    problem: RecadoError | None
    port: int | None  # that `listen` serves


class Backlog(NamedTuple):
    to: str
    messages: int
    oldest: list[Mail]
    reason: str
    is_stuck: bool  # or else it has left, and only the friend is away


def conversations(home: Home, limit: int) -> list[Conversation]:
    """The most recent first. One that has ended is listed only if something was said in it."""
    rows = home.db.run(
        f"""WITH latest AS (
                SELECT coalesce(hall, id) AS talk, max((
                    SELECT n FROM messages WHERE peer = speaker.id AND {home.kinds.in_history}
                    ORDER BY n DESC LIMIT 1)) AS n
                FROM peers speaker GROUP BY talk)
            SELECT name, n FROM latest CROSS JOIN peers ON id = talk WHERE n OR state != ?
            ORDER BY n DESC, name_key LIMIT ?""",
        *(REMOVED, limit),
    )
    return [Conversation(name, next(iter(text.select(home, "?", n)), None)) for name, n in rows]


def connection(home: Home) -> Connection:
    problem = load_problem(home.db.value("SELECT problem FROM errand"))
    return Connection(
        Profile.of(home.db).identity.card.relay, problem, direct_sender.our_port(home)
    )


def is_troubled(home: Home) -> bool:
    stuck = "SELECT 1 FROM channels WHERE cursor < queued AND problem IS NOT NULL LIMIT 1"
    return bool(connection(home).problem or home.db.run(stuck))


def backlogs(home: Home) -> list[Backlog]:
    """All of our mail that has no receipt, or whose files have not left."""
    db, found = home.db, []
    kinds = ", ".join(map(repr, home.kinds.shown))
    theirs = f"FROM messages WHERE outgoing AND peer = ? AND n > ? AND kind IN ({kinds})"
    for channel in Channel.where(db, "delivered < queued"):
        if count := db.value(f"SELECT count(*) {theirs}", channel.id, channel.delivered):
            name, room = db.row("SELECT name, room FROM speakers WHERE id = ?", channel.id)
            oldest = f"SELECT n {theirs} ORDER BY n LIMIT {_EXAMPLES}"
            examples = text.select(home, oldest, channel.id, channel.delivered)
            to = f"{name} in #{room}" if room else name
            found.append(Backlog(to, count, examples, *_why(Peer.get(db, channel.id), channel)))
    for id, reason in db.run("SELECT id, reason FROM unfinished"):
        for mail in text.select(home, "?", text.row_of(home, id.hex())):
            found.append(Backlog(mail.to, 1, [mail], reason, True))
    return found


def _why(peer: Peer, channel: Channel) -> tuple[str, bool]:
    if problem := load_problem(channel.problem):
        return str(problem), True
    if peer.state == INVITED:
        return "It leaves once they accept your friend request.", True
    if peer.state == ACTIVE and channel.sent < channel.queued:
        return "It is leaving now.", False
    theirs = holds.explain(peer.name, peer.their_hold)
    return theirs or "It has left, and waits for them to connect.", False
