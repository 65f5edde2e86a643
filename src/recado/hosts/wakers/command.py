"""`recado listen` as a session of its own, for an agent that nobody attends."""

import asyncio
import json
import os
import signal
import tempfile
from contextlib import closing, suppress

from recado.errors import RecadoError, StorageError
from recado.hosts.hook import UNATTENDED
from recado.hosts.wakers import loop
from recado.hosts.wakers.tmux import Pane
from recado.sessions import sessions
from recado.sessions.wake_ups import Wake
from recado.store import project_readers, projects
from recado.store.home import Home
from recado.store.process_locks import ProcessLock
from recado.util.paths import known_working_folder, working_folder


async def listen(home: Home, pane: Pane | None, command: str | None) -> None:
    """Wake a pane, run a command, or both: then the command runs once the pane has its line."""
    typed_for = None

    async def is_ready() -> bool:
        return pane is None or await pane.is_ready()

    async def deliver(wake: Wake) -> None:
        nonlocal typed_for
        if pane and typed_for != wake.line:  # not again, if only the command failed
            await pane.deliver(wake)
            typed_for = wake.line
        if command:
            await _run(home, command, wake)
        typed_for = None

    project = (
        pane.project
        if pane
        else projects.enter(home.db, projects.name_from_environment(), known_working_folder())
    )
    with closing(ProcessLock(home.path)) as lock, project_readers.present(home, project):
        with home.write():
            sessions.start(home, lock.id, "listen")
            sessions.set_project(home, lock.id, project)
            sessions.set_waker(home, lock.id, lock.id)
        try:
            await loop.run(home, lock.id, deliver, is_ready)
        finally:
            with suppress(StorageError):
                sessions.end(home, lock.id)


async def _run(home: Home, command: str, wake: Wake) -> None:
    """Run the owner's command. Nothing of ours or of a friend's is added to it."""
    friends = [{"name": n.name, "trust": n.trust, "unread": n.unread} for n in wake.news]
    with tempfile.TemporaryFile("w+", encoding="utf-8") as details:  # it may never read a pipe
        print(json.dumps({"line": wake.line, "friends": friends}, ensure_ascii=False), file=details)
        details.seek(0)
        process = await asyncio.create_subprocess_shell(
            command,
            stdin=details,
            cwd=working_folder(),
            env=os.environ | {"RECADO_HOME": str(home.path), UNATTENDED: "1"},
            start_new_session=True,
        )
    try:
        await process.wait()
    except asyncio.CancelledError:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGTERM)
        raise
    if process.returncode:
        raise RecadoError(
            "command_failed",
            f"The --exec command exited with {process.returncode}.",
            "What it did not read is still unread.",
        )
