"""What each friend may ask of us, and which of our events they are sent."""

import msgspec

from recado.errors import RecadoError, listed, quoted
from recado.node.home import Home
from recado.node.peer import Peer
from recado.node.presence import is_present
from recado.node.results import Grant
from recado.sqlite import Database

EVENTS = "*"  # in place of an agent

Offer = tuple[str, str, dict[str, object]]  # an action, its description and its schema


def give(home: Home, server: str, agent: str, offers: list[Offer], friends: list[str]) -> None:
    """What a process that has ended granted of this agent is replaced, never added to."""
    db = home.db
    with home.write():
        peers = [Peer.friend(db, friend).id for friend in friends]
        for (other,) in db.run("SELECT DISTINCT server FROM grants WHERE agent = ?", agent):
            if not is_present(home.path, other):
                db.run("DELETE FROM grants WHERE agent = ? AND server = ?", agent, other)
        db.run_many(
            "INSERT OR REPLACE INTO grants VALUES (?, ?, ?, ?, ?, ?)",
            [
                (peer, agent, action, server, description, msgspec.json.encode(schema).decode())
                for peer in peers
                for action, description, schema in offers
            ],
        )


def revoke(home: Home, name: str, friends: list[str] | None) -> list[Grant]:
    """Take back an agent or an event, from these friends or from all. Gives what is left."""
    db, named = home.db, "iif(agent = '*', action, agent)"
    with home.write():
        known = [known for (known,) in db.run(f"SELECT DISTINCT {named} FROM grants")]
        if name not in known:
            raise RecadoError(
                "not_granted",
                f"Nobody is granted {quoted(name)}.",
                f"Granted now: {listed(known) or 'nothing'}.",
            )
        for peer in [None] if friends is None else [Peer.named(db, f).id for f in friends]:
            db.run(f"DELETE FROM grants WHERE {named} = ? AND peer = coalesce(?, peer)", name, peer)
    return given(db)


def given(db: Database, peer: int | None = None) -> list[Grant]:
    rows = db.run(
        """SELECT name, agent, action, description, schema FROM grants JOIN peers ON id = peer
           WHERE peer = coalesce(?, peer) GROUP BY name_key, agent, action""",
        peer,
    )
    return [
        Grant(f, agent, action, about, msgspec.json.decode(s))
        for f, agent, action, about, s in rows
    ]


def refusal(db: Database, peer: int, agent: str, action: str) -> str | None:
    """It depends on this friend's grants alone, so it tells nothing of what else exists."""
    sql = "SELECT max(action = ?) FROM grants WHERE peer = ? AND agent = ? AND agent != ?"
    found = db.value(sql, action, peer, agent, EVENTS)
    return None if found else "unknown_agent" if found is None else "unknown_action"


def audience(db: Database, server: str, event: str) -> list[int]:
    sql = "SELECT peer FROM grants WHERE agent = ? AND action = ? AND server = ?"
    return [peer for (peer,) in db.run(sql, EVENTS, event, server)]
