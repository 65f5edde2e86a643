"""What waits for the owner. Hooks, the desktop, `doctor` and the console all ask here."""

import time
from typing import NamedTuple

from recado import limits
from recado.store import (
    conversations,
    inbox,
    messages,
    project_readers,
    projects,
    retirements,
    second_copy,
    withheld,
)
from recado.store import pending as stored
from recado.store.conversations import Conversation
from recado.store.home import Home
from recado.store.retirements import RetiredFriend
from recado.util.sqlite import Database

SECOND_COPY = "Another copy of this identity has been in use. If it is not yours, it was stolen."
RETIRED = "Their last messages may be a thief's. Compare fingerprints before you add them again."


class Pending(NamedTuple):
    """Ids, counts and local names. None of it is a stranger's words."""

    friend_requests: list[str]
    paused: list[Conversation]
    withheld: list[str]  # what an agent wrote, and may not send by itself
    second_copy: float | None  # when another copy of this identity was first noticed
    held: int  # messages, under review or in a pause
    under_review: dict[int, str]  # the name of each sender, by the row of their first held message
    room_invitations: list[int]
    job_approvals: dict[str, str]  # what is due, by the job's id
    listing_drafts: list[str]
    damaged: list[int]  # rows that were set aside lately; news, but no decision
    retired: list[RetiredFriend]  # lately; also news

    @property
    def decisions(self) -> int:
        asks = len(self.friend_requests) + len(self.room_invitations) + len(self.paused)
        asks += len(self.withheld) + (self.second_copy is not None)
        return asks + self.held + len(self.job_approvals) + len(self.listing_drafts)


def waiting_for_owner(db: Database) -> Pending:
    now = time.time()
    senders = {n: conversations.speaker(db, p) for p, n in inbox.first_held_by_sender(db).items()}
    return Pending(
        friend_requests=stored.friend_requests(db, since=now - limits.REQUEST_LIFETIME),
        paused=[each for each in conversations.held_or_paused(db) if each.paused_at],
        withheld=[id.hex() for id in withheld.ids(db)],
        second_copy=second_copy.seen_at(db),
        held=inbox.count_held(db),
        under_review={n: each.name for n, each in senders.items() if not each.paused_at},
        room_invitations=stored.room_invitations(db),
        job_approvals=stored.job_approvals(db),
        listing_drafts=stored.listing_drafts(db),
        damaged=messages.set_aside_since(db, now - limits.DAMAGE_REPORTED),
        retired=retirements.lately(db),
    )


def unattended(home: Home) -> dict[int, str]:
    """The name of each project that has mail and no agent running, by its oldest unread row."""
    waiting = inbox.first_for_each_project(home.db)
    active = project_readers.active_projects(home) if waiting else ()
    return {n: projects.name_of(home.db, id) for id, n in waiting.items() if id not in active}
