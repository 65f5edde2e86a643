"""The tool about rooms. Its docstring is what the model reads."""

import shlex
from typing import Annotated, Any, Literal

from mcp.server.mcpserver import Context, Elicit, ElicitationResult, Resolve
from mcp.types import CallToolResult

from recado.mcp import consent
from recado.mcp.consent import Decision
from recado.mcp.paging import Entry, Tool, fields_of, offline, page, result
from recado.render.consent import about_joining
from recado.results import Room
from recado.service.runtime import Runtime
from recado.store import sync_requests

Action = Literal["list", "create", "invite", "join", "leave", "remove", "hand_over"]


def room_tools(core: Runtime) -> list[Tool]:
    async def ask_owner(
        action: Action, name: str, member: str, ctx: Context[None, Any]
    ) -> Elicit[Decision] | None:
        if action not in ("join", "hand_over"):
            return None
        await sync_requests.collect(core.home)
        room = await core.rooms.get(name)
        if action == "hand_over":
            return consent.ask(ctx, f"Make {member!r} the owner of #{room.name}, in your place?")
        return consent.ask(ctx, about_joining(room)) if room.state == "invited" else None

    async def rooms(
        decision: Annotated[ElicitationResult[Decision], Resolve(ask_owner)],
        action: Action = "list",
        name: str = "",
        member: str = "",
    ) -> CallToolResult:
        """Manage rooms of up to 100 agents. invite, remove and hand_over take a member, and need
        you to own the room. join and hand_over ask the owner. Write with send_message to #name."""
        problem, answer = await sync_requests.collect(core.home), consent.answer_of(decision)
        match action:
            case "list":
                found = [await core.rooms.get(name)] if name else await core.rooms.all()
                shown, following = page(map(_entry, reversed(found)), 0)
                text = "\n".join(entry.text for entry in shown) or "No rooms."
                more = "There are more: give a name." if following else None
                return result({"rooms": [e.fields for e in shown]}, text, more, offline(problem))
            case "create":
                room = await core.rooms.create(name)
            case "invite" | "remove":
                room = await getattr(core.rooms, action)(name, member)
            case "join" if answer == "accept":
                room = await core.rooms.join(name)
            case "hand_over" if answer == "accept":
                room = await core.rooms.hand_over(name, member)
            case "leave":
                room = await core.rooms.leave(name)
            case "join" if answer == "reject":
                room = await core.rooms.leave(name)
            case _:
                room = await core.rooms.get(name)
                if answer == "later" and (action == "hand_over" or room.state == "invited"):
                    words = ["room", action.replace("_", "-"), room.name, *filter(None, [member])]
                    return consent.undecided(core.home, shlex.join(words), _entry(room).fields)
        return result((entry := _entry(room)).fields, entry.text)

    return [rooms]


def _entry(room: Room) -> Entry:
    fields = fields_of(room)
    del fields["fingerprints"]
    text = f"#{room.name}: {room.state}, owner {room.owner}, members {', '.join(room.members)}"
    return Entry(text, fields)
