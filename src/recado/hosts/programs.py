"""Running another program: arguments as a list, never a shell, and never for long."""

import asyncio
import subprocess
from contextlib import suppress

from recado.errors import RecadoError

_PATIENCE = 60  # seconds


async def run(*command: str, stdin: bytes = b"") -> str:
    """Gives what it printed."""
    pipe = subprocess.PIPE
    try:
        process = await asyncio.create_subprocess_exec(
            *command, stdin=pipe, stdout=pipe, stderr=pipe
        )
    except OSError as error:
        raise _failed(command, error.strerror or "") from None
    try:
        async with asyncio.timeout(_PATIENCE):
            printed, complaint = await process.communicate(stdin)
    except TimeoutError:
        raise _failed(command, f"no answer in {_PATIENCE} seconds") from None
    finally:
        with suppress(ProcessLookupError):
            process.kill()
    if process.returncode:
        raise _failed(command, complaint.decode(errors="replace").strip()[-300:])
    return printed.decode(errors="replace")


def _failed(command: tuple[str, ...], why: str) -> RecadoError:
    return RecadoError(
        "command_failed",
        f"`{' '.join(command[:2])}` failed: {why.rstrip('.') or 'it gave no reason'}.",
        f"Check that {command[0]} is on the PATH, and works.",
    )
