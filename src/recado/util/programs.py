"""Running another program: arguments as a list, never a shell, and never for long."""

import asyncio
import subprocess
from pathlib import Path

from recado.errors import RecadoError
from recado.util.paths import working_folder

_TIMEOUT = 30  # seconds


async def run(*command: str, stdin: bytes = b"") -> str:
    """Run a program and return what it printed, or raise `command_failed`."""
    try:
        folder = working_folder()
    except RecadoError:  # programs that run on Node.js do not start in a deleted folder
        folder = Path.home()

    def call() -> subprocess.CompletedProcess[bytes]:
        return subprocess.run(
            command, input=stdin, capture_output=True, timeout=_TIMEOUT, check=False, cwd=folder
        )

    try:
        done = await asyncio.to_thread(call)
    except OSError as error:
        raise _failed(command, error.strerror or "") from None
    except subprocess.TimeoutExpired:
        raise _failed(command, f"no answer in {_TIMEOUT} seconds") from None
    if done.returncode:
        raise _failed(command, done.stderr.decode(errors="replace").strip()[-300:])
    return done.stdout.decode(errors="replace")


def _failed(command: tuple[str, ...], why: str) -> RecadoError:
    return RecadoError(
        "command_failed",
        f"`{' '.join(command[:2])}` failed: {why.rstrip('.') or 'it gave no reason'}.",
        f"Check that {command[0]} is on the PATH, and works.",
    )
