"""What runs beside an MCP server, for its host's sake: waking Codex, and the desktop's notices."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, closing

from recado.hosts import desktop
from recado.hosts.wakers.codex_queue import CodexThreads
from recado.store.failing_loops import supervised
from recado.store.home import Home
from recado.util.tasks import background


@asynccontextmanager
async def running(home: Home) -> AsyncIterator[Callable[[str], None]]:
    """Gives the function that the server calls with the thread that a request names."""
    with closing(CodexThreads(home)) as threads:
        async with background(supervised(home.path, "threads", threads.run), desktop.run(home)):
            yield threads.note
