"""What each page shows. Nothing here marks mail as read."""

from collections.abc import Awaitable, Callable
from typing import Any

from recado import limits
from recado.calls import grants
from recado.console.actions import Form
from recado.errors import RecadoError
from recado.market import drafts, job_store
from recado.market.directory import PUBLIC
from recado.results import Mail
from recado.service import status as outlook
from recado.service.runtime import Runtime

Content = dict[str, Any]

_MESSAGES = 50  # on a page
_CONVERSATIONS = 100  # in the list; the others are reached through the friends


async def frame(core: Runtime) -> Content:
    """What stands around every page."""
    waiting = [
        *await core.friends.requests(),
        *await core.oversight.paused(),
        *(room for room in await core.rooms.all() if room.state == "invited"),
        *drafts.waiting(core.home),
        *job_store.due(core.home.db),
    ]
    return {
        "me": await core.whoami(),
        "needed": len(waiting) + core.inbox.count_held(),
        "is_troubled": outlook.is_troubled(core.home),
    }


async def needs(core: Runtime, query: Form) -> Content:
    held = await core.oversight.held(_MESSAGES)
    return {
        "requests": await core.friends.requests(),
        "held": held,
        "more_held": core.inbox.count_held() - len(held),
        "paused": await core.oversight.paused(),
        "turns": limits.TURNS,
        "invitations": [room for room in await core.rooms.all() if room.state == "invited"],
        "drafts": drafts.waiting(core.home),
        "public": PUBLIC,
        "jobs": [job for id in job_store.due(core.home.db) if (job := await core.jobs.get(id)).due],
        "has_friends": bool(outlook.conversations(core.home, 1)),
    }


async def talk(core: Runtime, query: Form) -> Content:
    friend = await core.oversight.get(query["with"]) if query["with"] else None
    room = await core.rooms.get(friend.name) if friend and friend.name[0] == "#" else None
    words, skip = query["q"].strip(), number(query["skip"])
    found = []
    if friend or words:
        found = await core.history.latest(query["with"], words, _MESSAGES + 1, skip)
    messages = found[-_MESSAGES:]
    return {
        "conversations": outlook.conversations(core.home, _CONVERSATIONS),
        "friend": friend,
        "room": room,
        "words": words,
        "answering": core.history.get(query["reply"]) if query["reply"] else None,
        "messages": messages,
        "fates": {mail.id: await core.post.status(mail.id) for mail in messages if _waits(mail)},
        "earlier": skip + _MESSAGES if len(found) > _MESSAGES else None,
        "later": max(skip - _MESSAGES, 0) if skip else None,
    }


async def message(core: Runtime, query: Form) -> Content:
    mail = core.history.get(query["id"])
    return {"mail": mail, "fate": await core.post.status(query["id"])}


async def friends(core: Runtime, query: Form) -> Content:
    return {"friends": await core.friends.all()}


async def friend(core: Runtime, query: Form) -> Content:
    found = await core.friends.get(query["name"])
    granted = [grant for grant in grants.given(core.home.db) if grant.friend == found.name]
    return {"friend": found, "granted": granted}


async def jobs(core: Runtime, query: Form) -> Content:
    return {"jobs": await core.jobs.all()}


async def job(core: Runtime, query: Form) -> Content:
    return {"job": await core.jobs.get(query["id"])}


async def directory(core: Runtime, query: Form) -> Content:
    """The relay is asked only once the owner searches."""
    found, problem, skip = None, None, number(query["skip"])
    wanted = {"wanted": True, "offered": False}.get(query["kind"])
    if "q" in query:
        try:
            found = await core.directory.search(query["q"], wanted=wanted, offset=skip)
        except RecadoError as error:
            problem = error
    has_more = len(found or ()) == limits.SEARCH_PAGE
    return {
        "query": query,
        "found": found,
        "problem": problem,
        "further": skip + limits.SEARCH_PAGE if has_more else None,
        "mine": await core.directory.mine(),
    }


async def status(core: Runtime, query: Form) -> Content:
    return {"connection": outlook.connection(core.home), "backlogs": outlook.backlogs(core.home)}


def number(typed: str) -> int:
    return int(typed) if typed.isdecimal() and len(typed) < 10 else 0


def _waits(mail: Mail) -> bool:
    return mail.direction == "out" and mail.status in ("queued", "failed")


PAGES: dict[str, Callable[[Runtime, Form], Awaitable[Content]]] = {
    page.__name__: page
    for page in (needs, talk, message, friends, friend, jobs, job, directory, status)
}
