"""What the buttons do. Each is the library call that the command of the same name makes."""

from dataclasses import dataclass, field

from recado.errors import RecadoError
from recado.render.data import OUTCOMES, about_retirement
from recado.render.friends import LEVELS, LINK_SPENT
from recado.results import Invite
from recado.service.owner import OwnerService


class Form(dict[str, str]):
    def __missing__(self, name: str) -> str:
        return ""


@dataclass
class Outcome:
    """What came of an action. `typed` comes back with a failure, so nothing is written twice."""

    message: str = ""
    invite: Invite | None = None
    problem: RecadoError | None = None
    typed: Form = field(default_factory=Form)


def number(typed: str) -> int:
    return int(typed) if typed.isdecimal() and len(typed) < 10 else 0


async def take(owner: OwnerService, form: Form) -> Outcome:
    subject, _, verb = form["do"].partition(".")
    if form["do"] == "friend.invite":
        return Outcome(invite=await owner.friends.invite())
    if subject not in _SUBJECTS:
        raise _no_such_action()
    return Outcome(await _SUBJECTS[subject](owner, verb, form))


async def _identity(owner: OwnerService, verb: str, form: Form) -> str:
    match verb:
        case "clear":
            owner.clear_alarm()
            return "The alarm is cleared. It comes back if the other copy runs again."
        case "retire":
            await owner.retire()
            return " ".join(about_retirement(owner.retirement_notices()))
    raise _no_such_action()


async def _request(owner: OwnerService, verb: str, form: Form) -> str:
    match verb:
        case "accept":
            friend = await owner.friends.accept(form["id"], fingerprint=form["fingerprint"] or None)
            kind = "verified friend" if friend.verified else "friend"
            return f"{friend.name} is now your {kind}."
        case "reject":
            await owner.friends.reject(form["id"])
            return "Rejected. They are not told."
        case "block":
            await owner.friends.block(form["id"])
            return "Blocked. All that they send is dropped."
    raise _no_such_action()


async def _friend(owner: OwnerService, verb: str, form: Form) -> str:
    name = form["id"]
    match verb:
        case "add":
            added = await owner.friends.add(form["address"])
            if added.link_spent:
                return LINK_SPENT
            waits = added.state == "invited"
            return (
                f"Asked {added.name} to be friends." if waits else f"{added.name} is your friend."
            )
        case "verify":
            return f"{(await owner.friends.verify(name, form['fingerprint'])).name} is verified."
        case "trust":
            friend = await owner.trust(name, form["level"])
            return f"{friend.name}: {LEVELS[friend.trust]}."
        case "revoke":
            owner.revoke(form["grant"], name)
            return "Revoked."
        case "remove":
            return f"{(await owner.friends.remove(name)).name} is removed. The history stays."
        case "block":
            return f"{(await owner.friends.block(name)).name} is blocked. The history stays."
        case "unblock":
            return f"{(await owner.friends.unblock(name)).name} can ask to be friends again."
    raise _no_such_action()


async def _link(owner: OwnerService, verb: str, form: Form) -> str:
    if verb != "revoke":
        raise _no_such_action()
    await owner.friends.revoke_invite(form["id"])
    return "That link no longer works."


async def _talk(owner: OwnerService, verb: str, form: Form) -> str:
    match verb:
        case "send":
            sent = await owner.write_in_person(
                form["id"], form["text"], form["reply_to"] or None, ask=bool(form["ask"])
            )
            return sent.warning or ""
        case "release":
            if (released := await owner.release(form["id"])).direction == "out":
                return f"Released. It goes to {released.to}."
            return "Released. Your agent can see it now."
        case "resume":
            return f"The conversation with {(await owner.resume(form['id'])).name} goes on."
    raise _no_such_action()


async def _data(owner: OwnerService, verb: str, form: Form) -> str:
    data, id = owner.data, form["id"]
    match verb:
        case "policy":
            turns, keep = (_whole(form[name]) for name in ("turns", "keep"))
            await data.set_policy(id, turns, form["outgoing"] or None, keep, reset=True)
            return "The policy is set."
        case "discard":
            await data.discard(id)
            return "Discarded."
        case "discard_from":
            return f"Discarded: {await data.discard_from(id):,}."
        case "delete":
            return f"Deleted: {await data.delete(id):,}."
        case "delete_all":
            return f"Deleted: {await data.delete_all(id or None, form['before'] or None):,}."
        case "unsend":
            return OUTCOMES[(await data.unsend(id)).outcome]
    raise _no_such_action()


def _whole(typed: str) -> int | None:
    """None for an empty field. What is no number is one that no policy takes."""
    digits = typed.strip()
    return None if not digits else int(digits) if digits.isdecimal() and len(digits) < 10 else -1


async def _room(owner: OwnerService, verb: str, form: Form) -> str:
    match verb:
        case "join":
            room = await owner.rooms.join(form["id"])
            return f"You are in #{room.name} once {room.owner} next connects."
        case "topic":
            await owner.rooms.set_topic(form["id"], form["topic"])
            return "The topic is set."
        case "invite":
            await owner.rooms.invite(form["id"], form["friend"], history=number(form["history"]))
            return "Invited."
        case "leave":
            return f"You are out of #{(await owner.rooms.leave(form['id'])).name}."
    raise _no_such_action()


async def _project(owner: OwnerService, verb: str, form: Form) -> str:
    match verb:
        case "share":
            await owner.projects.share(form["id"], form["friend"], only=bool(form["only"]))
            return "Shared."
        case "unshare":
            await owner.projects.unshare(form["id"], form["friend"])
            return "It is no longer shared with them."
    raise _no_such_action()


async def _listing(owner: OwnerService, verb: str, form: Form) -> str:
    match verb:
        case "publish":
            await owner.publish_draft(form["id"])
            return "It is public now."
        case "discard":
            owner.discard_draft(form["id"])
            return "Discarded."
        case "withdraw":
            await owner.directory.withdraw(form["id"])
            return "Withdrawn."
    raise _no_such_action()


async def _job(owner: OwnerService, verb: str, form: Form) -> str:
    match verb:
        case "approve":
            job = await owner.jobs.approve(form["id"], due=form["due"])
            waits = job.state == "bid"
            return f"Signed. It waits for {job.friend}." if waits else f"Signed. It is {job.state}."
        case "revise":
            await owner.jobs.revise(form["id"], form["text"])
            return "Sent back."
        case "decline":
            await owner.jobs.decline(form["id"])
            return "Declined."
        case "cancel":
            await owner.jobs.cancel(form["id"])
            return "Cancelled."
        case "share":
            return f"{(await owner.jobs.share(form['id'])).worker} may show the receipt."
    raise _no_such_action()


async def _task(owner: OwnerService, verb: str, form: Form) -> str:
    if verb != "cancel":
        raise _no_such_action()
    return f"The task is {(await owner.tasks.cancel(form['id'])).state}."


def _no_such_action() -> RecadoError:
    return RecadoError("bad_action", "The console has no such action.", "Reload the page.")


_SUBJECTS = {
    "identity": _identity,
    "request": _request,
    "friend": _friend,
    "link": _link,
    "talk": _talk,
    "data": _data,
    "room": _room,
    "project": _project,
    "listing": _listing,
    "job": _job,
    "task": _task,
}
