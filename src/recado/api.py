"""`Node`: one identity, for Python programs."""

from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Self

from recado import limits
from recado.bus.agent import Agent
from recado.bus.bus import MessageBus
from recado.calls import grants
from recado.calls.bus_bridge import BusBridge, Names, each, joined
from recado.contacts.friends import Friends
from recado.direct import pairing
from recado.direct.pairing import Approve
from recado.direct.server import listening
from recado.errors import RecadoError
from recado.files.attachments import as_paths
from recado.market.directory import Directory
from recado.market.jobs import Jobs
from recado.messages import answers
from recado.results import Friend, Grant, Mail, Me, Page, Sent
from recado.rooms.rooms import Rooms
from recado.service import backup
from recado.service.runtime import Runtime, open_runtime
from recado.service.setup import Settings
from recado.store import outbox, sync_requests
from recado.store.paths import locate
from recado.util.paths import AnyPath, absolute


class Node:
    """Use it from the event loop that opened it. Other processes may have the same home open."""

    friends: Friends
    rooms: Rooms
    directory: Directory
    jobs: Jobs

    def __init__(self, core: Runtime, bridge: BusBridge | None) -> None:
        self._core = core
        self._bridge = bridge
        self.friends = core.friends
        self.rooms = core.rooms
        self.directory = core.directory
        self.jobs = core.jobs

    @classmethod
    @asynccontextmanager
    async def open(
        cls,
        home: AnyPath | None = None,
        *,
        name: str | None = None,
        relay: str | None = None,
        bus: MessageBus | None = None,
    ) -> AsyncIterator[Self]:
        """`name` and `relay` are used only if the home has no identity yet."""
        async with open_runtime(_folder(home), Settings(name, relay)) as core:
            if bus is None:
                yield cls(core, None)
            else:
                async with joined(core.home, core.desk, core.caller, bus) as bridge:
                    yield cls(core, bridge)

    @staticmethod
    def restore(file: AnyPath, home: AnyPath | None = None) -> None:
        """Make a home from a backup. The home must not hold an identity."""
        backup.restore(absolute(file), _folder(home))

    async def whoami(self) -> Me:
        return await self._core.whoami()

    async def send(
        self, to: str, text: str = "", *, reply_to: str | None = None, files: Iterable[AnyPath] = ()
    ) -> Sent:
        """To a friend or a `#room`. Returns once it is on our disk, and its files are uploaded."""
        if not files:
            return await self._core.post.send(to, text, reply_to)
        paths = as_paths(files)
        return await self._core.files.see_off(
            await self._core.files.send(to, text, reply_to, paths)
        )

    async def reply(self, mail: Mail, text: str = "", *, files: Iterable[AnyPath] = ()) -> Sent:
        """Answer a message where it was written: to its friend, or in its room."""
        is_from_a_friend = mail.direction == "in" and not mail.room
        to = mail.sender if is_from_a_friend else mail.to
        return await self.send(to, text, reply_to=mail.id, files=files)

    async def wait_reply(
        self, message_id: str, *, timeout: float = limits.FACE_TIMEOUT
    ) -> Mail | None:
        """The answer to a message of ours, marked read, or None if none comes in time.

        If its `reply_to` is None it names no question, and may be about something else.
        """
        first = iter([True])
        with answers.waiting_after(self._core.home, self._core.inbox, message_id) as wait:
            answer = await wait.answer_to(message_id, timeout, lambda _: next(first, False))
        return answer.messages[0] if answer.messages else None

    async def save(self, message_id: str, folder: AnyPath = ".") -> list[Path]:
        """Fetch and check the files of a message, and put them there under safe, new names."""
        return await self._core.files.save(message_id, absolute(folder))

    async def status(self, message_id: str) -> Sent:
        return await self._core.post.status(message_id)

    def inbox(self) -> AsyncIterator[Mail]:
        """Unread mail, oldest first, then new mail as it comes. Each turns read as it is given."""
        return self._core.inbox.stream()

    async def read(self, *, limit: int = 100, wait: float = 0, peek: bool = False) -> Page:
        """One page of unread mail. If there is none, wait up to `wait` seconds for some."""
        return await self._core.inbox.read(_positive(limit), wait, peek=peek)

    async def history(
        self, friend: str | None = None, *, search: str | None = None, limit: int = 50
    ) -> list[Mail]:
        """The latest messages, both ways, oldest first."""
        return await self._core.history.latest(friend, search, _positive(limit))

    async def trust(self, friend: str, level: str) -> Friend:
        """`review` holds their mail until it is released; `normal` and `trusted` do not."""
        return await self._core.oversight.trust(friend, level)

    async def held(self, *, limit: int = 50) -> list[Mail]:
        """Mail that waits for the owner, oldest first."""
        return await self._core.oversight.held(_positive(limit))

    async def release(self, message_id: str) -> Mail:
        return await self._core.oversight.release(message_id)

    async def resume(self, friend: str) -> Friend:
        """Lift a pause, and start the count of turns again."""
        return await self._core.oversight.resume(friend)

    def expose(self, agent: str | Agent, to: Names, *, actions: Names | None = None) -> None:
        """Let these friends ask an agent of our bus: for any action, or for the chosen ones."""
        self._joined().expose(agent, to, actions)

    def share(self, event: str, to: Names) -> None:
        """Send these friends each event of that name that our bus emits, while we are open."""
        self._joined().share_event(event, to)

    def revoke(self, name: str, friends: Names | None = None) -> None:
        """Take back an exposed agent or a shared event, from these friends or from all."""
        grants.revoke(self._core.home, name, None if friends is None else each(friends))

    async def actions(self, friend: str, *, timeout: float = limits.FACE_TIMEOUT) -> list[Grant]:
        """Ask a friend what they grant us."""
        return await self._core.caller.actions(friend, timeout)

    async def offer_code(
        self, show: Callable[[str], object], approve: Approve, *, at: str | None = None
    ) -> Friend:
        """Make a pairing code, `show` it, and put whoever uses it to `approve`."""
        return await pairing.host(self._core.home, show, approve, at)

    async def pair(self, code: str, *, at: str | None = None) -> Friend:
        """Use another owner's code. Returns once they have approved."""
        return await pairing.join(self._core.home, code, at)

    @asynccontextmanager
    async def listen(
        self,
        host: str = "127.0.0.1",
        port: int | None = None,
        *,
        rate: float = limits.DIRECT_PER_MINUTE,
    ) -> AsyncIterator[str]:
        """Take paired friends' mail directly, for the length of the block. Gives HOST:PORT."""
        async with listening(self._core.home, host, port, rate) as place:
            yield str(place)

    async def sync(self) -> None:
        """Collect what waits at our relay, and try what is queued. Raises if the relay is away.

        An open node does both by itself. This is for a program that needs to know when.
        """
        problem = await sync_requests.collect(self._core.home)
        await outbox.flush(self._core.home, limits.CONNECT_TIMEOUT + 1)
        if problem:
            raise problem

    async def backup(self, file: AnyPath) -> None:
        """Write the identity, friends and history to a new file, which is not encrypted."""
        backup.back_up(self._core.home, absolute(file))

    def _joined(self) -> BusBridge:
        if self._bridge is None:
            raise RecadoError("no_bus", "This node has no bus.", "Open it with `bus=create_bus()`.")
        return self._bridge


def _folder(home: AnyPath | None) -> Path:
    return locate() if home is None else absolute(home)


def _positive(limit: int) -> int:
    if limit < 1:
        raise RecadoError("bad_limit", f"A limit of {limit} gives nothing.", "Ask for 1 or more.")
    return min(limit, limits.ROWS)
