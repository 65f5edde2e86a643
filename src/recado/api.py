"""`Node`: one identity, for Python programs."""

from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import Literal, Self

from msgspec.structs import replace

from recado import limits
from recado.errors import RecadoError, quoted
from recado.results import Friend, Grant, Mail, Me, Page, Policy, Questions, Sent, Unsent
from recado.service import a2a, backup, first_contact
from recado.service.agent import AgentService
from recado.service.offline import locate, was_used
from recado.service.owner import OwnerService
from recado.service.runtime import open_runtime
from recado.service.setup import Settings, read_ca_file
from recado.service.types import (
    Agent,
    Approve,
    BusBridge,
    Directory,
    Friends,
    Jobs,
    MessageBus,
    Names,
    Projects,
    Rooms,
    Tasks,
)
from recado.util.dates import When
from recado.util.paths import AnyPath, absolute

_SERVICES: dict[str, type[OwnerService] | type[AgentService]] = {
    "owner": OwnerService,
    "agent": AgentService,
}


class Node:
    """An open identity, which moves its mail by itself.

    Use it from the event loop that opened it. Other processes may have the same home open.
    """

    friends: Friends
    projects: Projects
    rooms: Rooms
    directory: Directory
    jobs: Jobs
    tasks: Tasks

    def __init__(self, service: OwnerService | AgentService, bridge: BusBridge | None) -> None:
        self._service = service
        self._bridge = bridge
        self.friends = service.friends
        self.projects = service.projects
        self.rooms = service.rooms
        self.directory = service.directory
        self.jobs = service.jobs
        self.tasks = service.tasks

    @classmethod
    @asynccontextmanager
    async def open(
        cls,
        home: AnyPath | None = None,
        *,
        name: str | None = None,
        relay: str | None = None,
        bus: MessageBus | None = None,
        role: Literal["owner", "agent"] = "owner",
        nostr: bool = False,
        project: str | None = None,
        ca_file: AnyPath | None = None,
    ) -> AsyncIterator[Self]:
        """Open a home for the length of the block. `name` and `relay` apply only if it is new.

        So does `nostr`, which puts its mailbox on public relays. Anyone can record there when it
        gets mail, how much, and which mail is of one friendship.

        With `project` it writes as that project, and reads its inbox and the common one.

        `ca_file` holds certificates to trust beside the system's. The home remembers them.

        With `role="agent"` it is bound as the MCP tools are: by review, the turn budget and the
        workspace. What needs the owner then raises `owner_only`.
        """
        kind = _SERVICES.get(str(role).strip().lower())
        if kind is None:
            raise RecadoError("bad_role", f"{quoted(str(role))} is no role.", "Use owner or agent.")
        folder, settings = _folder(home), Settings(name, relay, ca=read_ca_file(ca_file))
        if nostr and relay is not None:
            raise RecadoError("bad_relay_url", "A mailbox has one place.", "Give relay or nostr.")
        if nostr and not was_used(folder):
            if not kind.role.is_owner:
                message = "Only the owner may put a mailbox on Nostr, and this is their agent."
                raise RecadoError("owner_only", message, "Ask the owner, who can run: recado setup")
            settings = await first_contact.on_nostr(folder, settings)
        async with AsyncExitStack() as stack:
            opening = open_runtime(folder, settings, kind.role, project)
            service = kind(await stack.enter_async_context(opening))
            bridge = None if bus is None else await stack.enter_async_context(service.joined(bus))
            yield cls(service, bridge)

    @staticmethod
    def restore(
        file: AnyPath, home: AnyPath | None = None, *, passphrase: str | None = None
    ) -> None:
        """Make a home from a backup. The home must not hold an identity. No role binds this.

        An encrypted backup needs its `passphrase`, and takes about a second, in which Python's
        other threads wait too.
        """
        backup.restore(absolute(file), _folder(home), passphrase)

    async def whoami(self) -> Me:
        """Give our name, address and fingerprint."""
        return await self._service.whoami()

    async def send(
        self,
        to: str,
        text: str = "",
        *,
        reply_to: str | None = None,
        files: Iterable[AnyPath] = (),
        ask: bool = False,
    ) -> Sent:
        """Send to `friend`, `friend:project`, `me:project` or `#room`. `files` may be folders.

        It returns once that is on our disk and its files are tried. With `ask`, it is an open
        question on both sides until it has a reply.
        """
        sent = await self._service.send(to, text, reply_to, files, ask=ask)
        if not files:
            return sent
        return replace(await self._service.wait_first_attempt(sent.id), warning=sent.warning)

    async def reply(
        self, mail: Mail, text: str = "", *, files: Iterable[AnyPath] = (), ask: bool = False
    ) -> Sent:
        """Answer a message where it was written: to its friend, or in its room."""
        is_from_a_friend = mail.direction == "in" and not mail.room
        to = mail.sender if is_from_a_friend else mail.to
        return await self.send(to, text, reply_to=mail.id, files=files, ask=ask)

    async def wait_reply(
        self, message_id: str, *, timeout: float = limits.FACE_TIMEOUT
    ) -> Mail | None:
        """Wait for the answer to a message of ours, and mark it read. None if none comes in time.

        If its `reply_to` is None it names no question, and may be about something else.
        """
        return await self._service.wait_reply(message_id, timeout)

    async def save(self, message_id: str, folder: AnyPath = ".") -> list[Path]:
        """Fetch and check the files of a message, and put them there under safe, new names."""
        return await self._service.save(message_id, folder)

    async def status(self, message_id: str) -> Sent:
        """Say how far a message has got."""
        return await self._service.status(message_id)

    def inbox(self, *, ack: bool = False) -> AsyncIterator[Mail]:
        """Yield unread mail, oldest first, then new mail as it comes. Each is marked read.

        With `ack`, each is unread again once this loop or its process ends, unless it is given to
        `ack` first. No other reader gets it meanwhile.
        """
        return self._service.stream(ack=ack)

    async def ack(self, mail: Mail) -> None:
        """Mark a message read, once it has been dealt with. Doing so twice is harmless."""
        self._service.acknowledge(mail)

    async def read(
        self,
        *,
        limit: int = 100,
        wait: float = 0,
        peek: bool = False,
        friend: str | None = None,
        project: str | None = None,
    ) -> Page:
        """Give one page of unread mail. If there is none, wait up to `wait` seconds for some.

        `friend` keeps it to one conversation, and `project` to one inbox.
        """
        page, _ = await self._service.read(
            _positive(limit), wait, peek=peek, friend=friend, project=project
        )
        return page

    async def thread(self, message_id: str) -> list[Mail]:
        """Give the whole exchange that a message is part of, oldest first."""
        return await self._service.thread(message_id)

    async def questions(self) -> Questions:
        """Give the questions that have no reply: those put to us, and ours."""
        return await self._service.questions()

    async def history(
        self, friend: str | None = None, *, search: str | None = None, limit: int = 50
    ) -> list[Mail]:
        """Give the latest messages, both ways, oldest first."""
        return await self._service.history(friend, search, _positive(limit))

    async def trust(self, friend: str, level: str) -> Friend:
        """Set a friend's trust. `review` holds their mail; `normal` and `trusted` do not."""
        return await self._owner("trust").trust(friend, level)

    async def held(self, *, limit: int = 50) -> list[Mail]:
        """Give what waits for the owner: our agent's messages, then friends', oldest first."""
        return await self._owner("held").held(_positive(limit))

    async def release(self, message_id: str) -> Mail:
        """Let one held message into the inbox or, if it is our agent's, leave."""
        return await self._owner("release").release(message_id)

    async def resume(self, friend: str) -> Friend:
        """Lift a pause, and start the count of turns again."""
        return await self._owner("resume").resume(friend)

    async def policy(
        self,
        friend: str = "*",
        *,
        turns: int | None = None,
        outgoing: str | None = None,
        keep_days: int | None = None,
        reset: bool = False,
    ) -> Policy:
        """Give the policy for a friend, a room or `*`, the default, after changing what is given.

        With `keep_days=0` mail is kept for good. `reset` first undoes all earlier changes to it.
        """
        data = self._owner("policy").data
        return await data.set_policy(friend, turns, outgoing, keep_days, reset=reset)

    async def discard(self, message_id: str | None = None, *, friend: str | None = None) -> int:
        """Erase one message that is held or unread, or all such from a friend. Gives the count."""
        data = self._owner("discard").data
        if message_id is not None and friend is None:
            return await data.discard(message_id)
        if friend is not None and message_id is None:
            return await data.discard_from(friend)
        raise RecadoError("nothing_chosen", "Nothing was discarded.", "Give an id or a friend.")

    async def delete(
        self,
        message_id: str | None = None,
        *,
        friend: str | None = None,
        before: When | None = None,
    ) -> int:
        """Erase one message, or all with a friend, or before a date, or both. Gives the count."""
        data = self._owner("delete").data
        if message_id is None:
            return await data.delete_all(friend, before)
        if friend is None and before is None:
            return await data.delete(message_id)
        raise RecadoError("nothing_chosen", "Nothing was deleted.", "Give an id by itself.")

    async def unsend(self, message_id: str) -> Unsent:
        """Erase a text of ours, and keep it from the friend if that can still be done."""
        return await self._owner("unsend").data.unsend(message_id)

    async def export(
        self, file: AnyPath, *, friend: str | None = None, since: When | None = None
    ) -> int:
        """Write the history to a new file: JSON Lines, or Markdown for `.md`. Gives the count."""
        return await self._owner("export").data.export(absolute(file), friend, since)

    def expose(self, agent: str | Agent, to: Names, *, actions: Names | None = None) -> None:
        """Let these friends ask an agent of our bus: for any action, or for the chosen ones."""
        self._owners_bridge("expose").expose(agent, to, actions)

    def share(self, event: str, to: Names) -> None:
        """Send these friends each event of that name that our bus emits, while we are open."""
        self._owners_bridge("share").share_event(event, to)

    def revoke(self, name: str, friends: Names | None = None) -> None:
        """Take back an exposed agent or a shared event, from these friends or from all.

        Where both have that name it means the agent, and `*/name` the event.
        """
        self._owner("revoke").revoke(name, friends)

    async def actions(self, friend: str, *, timeout: float = limits.FACE_TIMEOUT) -> list[Grant]:
        """Ask a friend what they grant us."""
        return await self._service.actions(friend, timeout)

    def expose_a2a(
        self, url: str, agent: str, to: Names, *, timeout: float = limits.ASK_TIMEOUT
    ) -> AbstractAsyncContextManager[None]:
        """Let these friends use the A2A agent at `url` as `agent`, within an `async with`.

        A call fails once the agent has been silent for `timeout` seconds.
        """
        return a2a.expose(self._owner("expose_a2a"), url, agent, to, timeout)

    def connect_a2a(
        self, to: str, *, port: int = 0, timeout: float = limits.FACE_TIMEOUT
    ) -> AbstractAsyncContextManager[str]:
        """Give A2A clients a secret loopback URL for `friend/agent`, within an `async with`.

        A call fails unless the friend takes it up within `timeout` seconds.
        """
        return a2a.connect(self._owner("connect_a2a"), to, port, timeout)

    async def offer_code(
        self, show: Callable[[str], object], approve: Approve, *, at: str | None = None
    ) -> Friend:
        """Make a pairing code, `show` it, and put whoever uses it to `approve`.

        A friend on other relays adds the end of our address to it, from the @ on.
        """
        return await self._owner("offer_code").offer_code(show, approve, at)

    async def pair(self, code: str, *, at: str | None = None) -> Friend:
        """Use another owner's code. Returns once they have approved."""
        return await self._owner("pair").pair(code, at)

    @asynccontextmanager
    async def listen(
        self,
        host: str = "127.0.0.1",
        port: int | None = None,
        *,
        rate: float = limits.DIRECT_PER_MINUTE,
    ) -> AsyncIterator[str]:
        """Take paired friends' mail directly, for the length of the block. Gives HOST:PORT."""
        async with self._owner("listen").listening(host, port, rate) as place:
            yield str(place)

    async def sync(self) -> None:
        """Collect what waits at our relay, and try what is queued. Raises if the relay is away.

        An open node does both by itself. This is for a program that needs to know when.
        """
        await self._service.sync()

    async def backup(self, file: AnyPath, *, passphrase: str | None = None) -> None:
        """Write the identity, friends and history to a new file.

        With a `passphrase` it is an age file. Without one it is not encrypted.
        """
        await self._owner("backup").back_up(absolute(file), passphrase)

    async def retire(self) -> list[str]:
        """Have every friend refuse this identity for good, as after a theft.

        Gives the friends whose notice has left. The rest are tried while the home is open.
        """
        return await self._owner("retire").retire()

    async def clear_alarm(self) -> None:
        """Stop reporting a second copy of this identity, until it is next noticed."""
        self._owner("clear_alarm").clear_alarm()

    def _owner(self, operation: str) -> OwnerService:
        if isinstance(self._service, AgentService):
            self._service.refuse(operation)
        return self._service

    def _owners_bridge(self, operation: str) -> BusBridge:
        self._owner(operation)
        if self._bridge is None:
            raise RecadoError("no_bus", "This node has no bus.", "Open it with `bus=create_bus()`.")
        return self._bridge


def _folder(home: AnyPath | None) -> Path:
    return locate() if home is None else absolute(home)


def _positive(limit: int) -> int:
    if limit < 1:
        raise RecadoError("bad_limit", f"A limit of {limit} gives nothing.", "Ask for 1 or more.")
    return min(limit, limits.ROWS)
