"""What waits for the owner, as notices. Hooks load this."""

import shlex
from collections.abc import Callable, Iterator
from typing import NamedTuple

from recado.errors import listed
from recado.policy.pending import RETIRED, SECOND_COPY, Pending

__all__ = ["RETIRED", "SECOND_COPY", "Notice", "notices", "unattended_notices"]

_JOBS_NAMED = 3


class Notice(NamedTuple):
    subjects: list[str]  # it is news for as long as one of these has not been told
    line: str


def notices(pending: Pending, command: Callable[[str], str]) -> Iterator[Notice]:
    """Each ends with the command to run, which `command` makes reach this home."""

    def notice(subject: str, ids: list[str] | list[int], what: str, words: str) -> Notice:
        return Notice([f"{subject} {id}" for id in ids], f"{what}. Run: {command(words)}")

    if pending.second_copy is not None:
        yield notice("second copy", [int(pending.second_copy)], SECOND_COPY.rstrip("."), "doctor")
    if retired := pending.retired:
        what = f"Retired their identity, as after a theft: {listed((f.name for f in retired), 5)}"
        yield notice("retired", [each.id for each in retired], what, "doctor")
    if ours := pending.withheld:
        yield notice(
            "withheld", ours, f"Your agent's messages that wait for you: {len(ours)}", "held"
        )
    if requests := pending.friend_requests:
        yield notice("request", requests, f"Friend requests waiting: {len(requests)}", "requests")
    for each in pending.paused:
        what = f"Paused with {each.name} after {each.turns} turns"
        id = f"{each.name} {each.paused_at}"
        yield notice("pause", [id], what, f"resume {shlex.quote(each.name)}")
    if senders := pending.under_review:
        what = f"Mail from {listed(senders.values(), 5)} waits for your review"
        yield notice("held", list(senders), what, "held")
    if rooms := pending.room_invitations:
        yield notice("room", rooms, f"Invitations to rooms: {len(rooms)}", "room list")
    for job, due in list(pending.job_approvals.items())[:_JOBS_NAMED]:
        yield notice("job", [due], "A job waits for your approval", f"job approve {job}")
    if drafts := pending.listing_drafts:
        yield notice("listing", drafts, f"Listings that wait for you: {len(drafts)}", "console")
    if rows := pending.damaged:
        yield notice("damaged", rows, f"Messages damaged on this disk: {len(rows)}", "doctor")


def unattended_notices(projects: dict[int, str], command: Callable[[str], str]) -> Iterator[Notice]:
    for n, name in projects.items():
        read = command(f"inbox --project {shlex.quote(name)}")
        yield Notice(
            [f"unattended {n}"],
            f"Mail waits for {name}, where no agent runs. Start one, or run: {read}",
        )
