"""A running node with all its parts. The CLI, MCP and `Node` are each a face of this.

Any process may become the courier, so every one of them assembles the same features.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial
from pathlib import Path

from recado import limits
from recado.calls.client import CallClient
from recado.calls.task_queue import TaskQueue
from recado.contacts import lifecycle
from recado.contacts.friends import Friends
from recado.delivery import direct_sender, worker
from recado.errors import StorageError
from recado.files import uploads
from recado.files.attachments import Files
from recado.gateways.sento import outgoing
from recado.market.directory import Directory
from recado.market.jobs import Jobs
from recado.messages.history import History
from recado.messages.inbox import Inbox
from recado.messages.send import Post
from recado.policy.turn_limit import ReviewPolicy
from recado.results import Me
from recado.rooms.rooms import Rooms
from recado.service.setup import Settings, open_home
from recado.store import outbox, sync_requests
from recado.store.direct_addresses import DOOR
from recado.store.home import Home
from recado.store.profile import Profile
from recado.util.tasks import background


class Runtime:
    def __init__(self, home: Home) -> None:
        self.home = home
        self.friends = Friends(home)
        self.post = Post(home)
        self.inbox = Inbox(home)
        self.history = History(home)
        self.released = History(home, for_agent=True)
        self.oversight = ReviewPolicy(home)
        self.files = Files(home, self.post)
        self.rooms = Rooms(home)
        self.directory = Directory(home)
        self.jobs = Jobs(home, self.files)
        self.desk = TaskQueue(home)
        self.caller = CallClient(home)
        home.kinds.on_arrival[lifecycle.HELLO] = partial(lifecycle.hear_hello, home)
        home.kinds.on_arrival[DOOR] = partial(direct_sender.hear_listening, home)
        home.kinds.on_removal.append(partial(direct_sender.revoke, home))
        outgoing.register(home)

    async def whoami(self) -> Me:
        return Profile.of(self.home.db).present()


@asynccontextmanager
async def open_runtime(path: Path, settings: Settings | None = None) -> AsyncIterator[Runtime]:
    """With `settings`, an identity is made if the home has none."""
    async with running(open_home(path, settings)) as core:
        yield core


@asynccontextmanager
async def running(home: Home) -> AsyncIterator[Runtime]:
    async with AsyncExitStack() as stack:
        stack.callback(_close, home)
        core = Runtime(home)
        loops = background(
            home.supervise("changes", home.watch),
            home.supervise("delivery", partial(worker.stand_by, home), longest_pause=1),
            home.supervise("tasks", core.desk.keep),
        )
        await stack.enter_async_context(loops)
        stack.push_async_callback(_finish, core)
        yield core


async def _finish(core: Runtime) -> None:
    """A short-lived process is often the only courier, so it sees off what is ready."""
    home = core.home
    with suppress(StorageError, TimeoutError):
        core.caller.close()
        await asyncio.sleep(0)  # for the writes that wait to share a commit
        core.inbox.settle()
        async with asyncio.timeout(limits.CLOSE_TIMEOUT):
            await home.until(
                partial(sync_requests.is_answered, home.db, sync_requests.asked(home.db))
            )
            await home.until(partial(uploads.are_settled, home))
            await outbox.flush(home, limits.CLOSE_TIMEOUT)


def _close(home: Home) -> None:
    with suppress(StorageError):
        home.db.empty_log()
    home.db.close()
