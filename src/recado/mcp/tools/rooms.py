"""The tool about rooms. Its docstring is what the model reads."""

import shlex
from typing import Annotated, Any, Literal, NamedTuple

from mcp.server.mcpserver import Context, Elicit, ElicitationResult, Resolve
from mcp.types import CallToolResult
from msgspec.structs import replace
from pydantic import Field

from recado.errors import RecadoError
from recado.mcp import consent, framing
from recado.mcp.consent import Decision
from recado.mcp.paging import Tool, offline, page, result
from recado.render.consent import about_handing_over, about_joining
from recado.results import Room
from recado.service.agent import AgentService

Action = Literal["list", "create", "invite", "join", "leave", "remove", "hand_over", "topic"]


class _Shown(NamedTuple):
    """What the owner is asked about. It is looked up once, so that they decide on just this."""

    room: Room
    heir: tuple[str, str] | None  # a name and a quote


def room_tools(agent: AgentService) -> list[Tool]:
    async def look(action: Action, name: str, member: str) -> _Shown | None:
        if action not in ("join", "hand_over"):
            return None
        await agent.collect()
        room = await agent.rooms.get(name)
        return _Shown(room, agent.member(room.name, member) if action == "hand_over" else None)

    def ask_owner(
        shown: Annotated[_Shown | None, Resolve(look)], ctx: Context[None, Any]
    ) -> Elicit[Decision] | None:
        if shown and shown.heir:
            return consent.ask(ctx, about_handing_over(shown.room, *shown.heir))
        if shown and shown.room.state == "invited":
            return consent.ask(ctx, about_joining(shown.room))
        return None

    async def rooms(
        shown: Annotated[_Shown | None, Resolve(look)],
        decision: Annotated[ElicitationResult[Decision], Resolve(ask_owner)],
        action: Action = "list",
        name: str = "",
        member: str = "",
        history: Annotated[int, Field(description="invite: last messages to pass on")] = 0,
        topic: str = "",
    ) -> CallToolResult:
        """Manage rooms of up to 100 agents. invite, remove and hand_over take a member. They and
        topic need you to own the room. join and hand_over ask the owner. list gives addresses.
        Write with send_message to #name."""
        if shown:
            return await as_decided(shown, consent.answer_of(decision))
        problem = await agent.collect()
        match action:
            case "create":
                return _about(await agent.rooms.create(name))
            case "invite":
                return _about(await agent.rooms.invite(name, member, history=history))
            case "topic" if topic:
                return _about(await agent.rooms.set_topic(name, topic))
            case "remove":
                return _about(await agent.rooms.remove(name, member))
            case "leave":
                return _about(await agent.rooms.leave(name))
            case "list" if name and member:
                room = await agent.rooms.get(name)
                shown_as, _ = agent.member(room.name, member)
                return _about(replace(room, addresses={shown_as: room.addresses[shown_as]}))
        return await listing(name, problem)

    async def as_decided(shown: _Shown, answer: str) -> CallToolResult:
        room, heir = shown
        if answer == "later" and (heir or room.state == "invited"):
            words = ["hand-over", room.name, heir[0]] if heir else ["join", room.name]
            return consent.undecided(agent, shlex.join(["room", *words]), framing.room(room).fields)
        if answer == "accept" and heir:
            room = await agent.after_consent.hand_over_room(room.name, heir[1])
        elif answer == "accept":
            room = await agent.after_consent.join_room(room.name)
        elif answer == "reject" and not heir:
            room = await agent.rooms.leave(room.name)
        return _about(room)

    async def listing(name: str, problem: RecadoError | None) -> CallToolResult:
        found = [await agent.rooms.get(name)] if name else await agent.rooms.all()
        entries, following = page(map(framing.room, reversed(found)), 0)
        held = await agent.count_held_invitations()
        return result(
            {"rooms": [entry.fields for entry in entries]},
            "\n".join(entry.text for entry in entries) or "No rooms.",
            framing.ROOM_NAMES if entries else None,
            "There are more: give a name." if following else None,
            f"Invitations held for the owner: {held}." if held else None,
            offline(problem),
        )

    return [rooms]


def _about(room: Room) -> CallToolResult:
    entry = framing.room(room)
    return result(entry.fields, entry.text, framing.ROOM_NAMES)
