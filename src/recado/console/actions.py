"""What the buttons do. Each is the library call that the command of the same name makes."""

from dataclasses import dataclass, field

from recado.calls import grants
from recado.errors import RecadoError
from recado.market import drafts
from recado.policy.turn_limit import LEVELS
from recado.results import Invite
from recado.service.runtime import Runtime


class Form(dict[str, str]):
    def __missing__(self, name: str) -> str:
        return ""


@dataclass
class Outcome:
    """`typed` comes back with a failure, so that nothing has to be written twice."""

    message: str = ""
    invite: Invite | None = None
    problem: RecadoError | None = None
    typed: Form = field(default_factory=Form)


async def take(core: Runtime, form: Form) -> Outcome:
    subject, _, verb = form["do"].partition(".")
    if form["do"] == "friend.invite":
        return Outcome(invite=await core.friends.invite())
    if subject not in _SUBJECTS:
        raise _no_such_action()
    return Outcome(await _SUBJECTS[subject](core, verb, form))


async def _request(core: Runtime, verb: str, form: Form) -> str:
    match verb:
        case "accept":
            friend = await core.friends.accept(form["id"], fingerprint=form["fingerprint"] or None)
            return f"{friend.name} is now your {'verified ' * friend.verified}friend."
        case "reject":
            await core.friends.reject(form["id"])
            return "Rejected. They are not told."
        case "block":
            await core.friends.block(form["id"])
            return "Blocked. All that they send is dropped."
    raise _no_such_action()


async def _friend(core: Runtime, verb: str, form: Form) -> str:
    name = form["id"]
    match verb:
        case "add":
            added = await core.friends.add(form["address"])
            waits = added.state == "invited"
            return (
                f"Asked {added.name} to be friends." if waits else f"{added.name} is your friend."
            )
        case "verify":
            return f"{(await core.friends.verify(name, form['fingerprint'])).name} is verified."
        case "trust":
            friend = await core.oversight.trust(name, form["level"])
            return f"{friend.name}: {LEVELS[friend.trust]}."
        case "revoke":
            grants.revoke(core.home, form["grant"], [name])
            return "Revoked."
        case "remove":
            return f"{(await core.friends.remove(name)).name} is removed. The history stays."
        case "block":
            return f"{(await core.friends.block(name)).name} is blocked. The history stays."
        case "unblock":
            return f"{(await core.friends.unblock(name)).name} can ask to be friends again."
    raise _no_such_action()


async def _talk(core: Runtime, verb: str, form: Form) -> str:
    match verb:
        case "send":
            await core.post.send(form["id"], form["text"], form["reply_to"] or None)
            core.oversight.hear_owner(form["id"])
            return ""
        case "release":
            await core.oversight.release(form["id"])
            return "Released. Your agent can see it now."
        case "resume":
            return (
                f"The conversation with {(await core.oversight.resume(form['id'])).name} goes on."
            )
    raise _no_such_action()


async def _room(core: Runtime, verb: str, form: Form) -> str:
    match verb:
        case "join":
            room = await core.rooms.join(form["id"])
            return f"You are in #{room.name} once {room.owner} next connects."
        case "leave":
            return f"You are out of #{(await core.rooms.leave(form['id'])).name}."
    raise _no_such_action()


async def _listing(core: Runtime, verb: str, form: Form) -> str:
    match verb:
        case "publish":
            draft = drafts.named(core.home, form["id"])
            await core.directory.publish(
                draft.title, skills=draft.skills, about=draft.about, wanted=draft.wanted
            )
            return "It is public now."
        case "discard":
            drafts.discard(core.home, form["id"])
            return "Discarded."
        case "withdraw":
            await core.directory.withdraw(form["id"])
            return "Withdrawn."
    raise _no_such_action()


async def _job(core: Runtime, verb: str, form: Form) -> str:
    match verb:
        case "approve":
            job = await core.jobs.approve(form["id"], due=form["due"])
            waits = job.state == "bid"
            return f"Signed. It waits for {job.friend}." if waits else f"Signed. It is {job.state}."
        case "revise":
            await core.jobs.revise(form["id"], form["text"])
            return "Sent back."
        case "decline":
            await core.jobs.decline(form["id"])
            return "Declined."
        case "cancel":
            await core.jobs.cancel(form["id"])
            return "Cancelled."
        case "share":
            return f"{(await core.jobs.share(form['id'])).worker} may show the receipt."
    raise _no_such_action()


def _no_such_action() -> RecadoError:
    return RecadoError("bad_action", "The console has no such action.", "Reload the page.")


_SUBJECTS = {
    "request": _request,
    "friend": _friend,
    "talk": _talk,
    "room": _room,
    "listing": _listing,
    "job": _job,
}
