"""What each page shows. Nothing here marks mail as read."""

from collections.abc import Awaitable, Callable
from typing import Any

from recado import limits
from recado.console.actions import Form, number
from recado.errors import RecadoError
from recado.render.consent import PUBLIC
from recado.results import Friend, Mail, moment
from recado.service.owner import OwnerService

Content = dict[str, Any]

_MESSAGES = 50  # on a page
_CONVERSATIONS = 100  # in the list; the others are reached through the friends


async def frame(owner: OwnerService) -> Content:
    """What stands around every page."""
    return {
        "me": await owner.whoami(),
        "needed": owner.pending().decisions,
        "is_troubled": owner.overview.is_troubled(),
    }


async def needs(owner: OwnerService, query: Form) -> Content:
    pending, held = owner.pending(), await owner.held(_MESSAGES)
    jobs = [await owner.jobs.get(id) for id in pending.job_approvals]
    return {
        "requests": await owner.friends.requests(),
        "held": held,
        "more_held": pending.held + len(pending.withheld) - len(held),
        "paused": pending.paused,
        "second_copy": pending.second_copy and moment(pending.second_copy),
        "retired": pending.retired,
        "invitations": [room for room in await owner.rooms.all() if room.state == "invited"],
        "drafts": owner.drafts(),
        "public": PUBLIC,
        "jobs": [job for job in jobs if job.due],  # looking may have expired one
        "unattended": owner.unattended(),
        "has_friends": bool(owner.overview.conversations(1)),
    }


async def talk(owner: OwnerService, query: Form) -> Content:
    friend = await owner.conversation(query["with"]) if query["with"] else None
    room = await owner.rooms.get(friend.name) if friend and friend.name[0] == "#" else None
    words, skip = query["q"].strip(), number(query["skip"])
    found = []
    if friend or words:
        found = await owner.history(query["with"], words, _MESSAGES + 1, skip)
    messages = found[-_MESSAGES:]
    return {
        "conversations": owner.overview.conversations(_CONVERSATIONS),
        "friend": friend,
        "room": room,
        "words": words,
        "answering": owner.message(query["reply"]) if query["reply"] else None,
        "messages": messages,
        "fates": {mail.id: await owner.status(mail.id) for mail in messages if _waits(mail)},
        "earlier": skip + _MESSAGES if len(found) > _MESSAGES else None,
        "later": max(skip - _MESSAGES, 0) if skip else None,
    }


async def message(owner: OwnerService, query: Form) -> Content:
    mail = owner.message(query["id"])
    return {"mail": mail, "fate": await owner.status(query["id"])}


async def thread(owner: OwnerService, query: Form) -> Content:
    return {"messages": await owner.thread(query["id"])}


async def projects(owner: OwnerService, query: Form) -> Content:
    return {
        "projects": await owner.projects.all(),
        "questions": await owner.questions(),
        "friends": await _present_friends(owner),
    }


async def data(owner: OwnerService, query: Form) -> Content:
    """The policy, export and deletion of one conversation, or with no name, of all."""
    name = query["with"] or "*"
    return {
        "policy": owner.data.policy(name),
        "own": owner.data.overrides(name),
        "default": owner.data.policy("*"),
    }


async def room(owner: OwnerService, query: Form) -> Content:
    found, friends = await owner.rooms.get(query["name"]), await _present_friends(owner)
    outside = [each for each in friends if each.fingerprint not in found.fingerprints.values()]
    return {"room": found, "friends": outside}


async def _present_friends(owner: OwnerService) -> list[Friend]:
    return [friend for friend in await owner.friends.all() if friend.state != "removed"]


async def friends(owner: OwnerService, query: Form) -> Content:
    return {"friends": await owner.friends.all(), "invites": await owner.friends.invites()}


async def friend(owner: OwnerService, query: Form) -> Content:
    found = await owner.friends.get(query["name"])
    granted = [grant for grant in owner.grants() if grant.friend == found.name]
    return {"friend": found, "granted": granted}


async def jobs(owner: OwnerService, query: Form) -> Content:
    return {"jobs": await owner.jobs.all(), "tasks": await owner.tasks.all()}


async def job(owner: OwnerService, query: Form) -> Content:
    return {"job": await owner.jobs.get(query["id"])}


async def directory(owner: OwnerService, query: Form) -> Content:
    """Our listings, and search results. The relay is asked only once the owner searches."""
    found, problem, skip = None, None, number(query["skip"])
    wanted = {"wanted": True, "offered": False}.get(query["kind"])
    if "q" in query:
        try:
            found = await owner.directory.search(query["q"], wanted=wanted, offset=skip)
        except RecadoError as error:
            problem = error
    has_more = len(found or ()) == limits.SEARCH_PAGE
    return {
        "query": query,
        "found": found,
        "problem": problem,
        "further": skip + limits.SEARCH_PAGE if has_more else None,
        "mine": await owner.directory.mine(),
    }


async def status(owner: OwnerService, query: Form) -> Content:
    return {"connection": owner.overview.connectivity(), "backlogs": owner.overview.backlogs()}


def _waits(mail: Mail) -> bool:
    return mail.direction == "out" and mail.status in ("queued", "failed")


PAGES: dict[str, Callable[[OwnerService, Form], Awaitable[Content]]] = {
    page.__name__: page
    for page in (
        needs,
        talk,
        message,
        thread,
        projects,
        data,
        room,
        friends,
        friend,
        jobs,
        job,
        directory,
        status,
    )
}
