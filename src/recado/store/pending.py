"""The ids of what waits for the owner's decision.

Hooks ask for these and cannot load the features, so three features' tables are read here too.
"""

from recado.util.sqlite import Database


def friend_requests(db: Database, since: float) -> list[str]:
    sql = "SELECT id FROM requests WHERE NOT rejected AND heard_at > ? ORDER BY rowid"
    return [id for (id,) in db.run(sql, since)]


def room_invitations(db: Database) -> list[int]:
    return [id for (id,) in db.run("SELECT id FROM rooms WHERE state = 'invited' ORDER BY id")]


def job_approvals(db: Database) -> dict[str, str]:
    """What is due in each job, by the job's id, oldest first."""
    return dict(db.run("SELECT lower(hex(id)), due FROM jobs WHERE due IS NOT NULL ORDER BY rowid"))


def listing_drafts(db: Database) -> list[str]:
    return [id for (id,) in db.run("SELECT id FROM drafts ORDER BY rowid")]
