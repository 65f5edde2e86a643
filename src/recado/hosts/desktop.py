"""Notices on the owner's desktop, where there is one."""

import asyncio
import os
import shutil
import sys
from contextlib import suppress
from functools import partial

from recado.errors import RecadoError
from recado.hosts import notices
from recado.store.failing_loops import supervised
from recado.store.home import Home
from recado.util import programs

_EVERY = 2  # seconds, so that a flood of requests is few notices
_SCRIPT = 'on run argv\ndisplay notification (item 1 of argv) with title "recado"\nend run'
_COMMAND = ["osascript", "-e", _SCRIPT] if sys.platform == "darwin" else ["notify-send", "recado"]


async def run(home: Home) -> None:
    """Show each new notice, until cancelled."""
    await supervised(home.path, "notices", partial(_notify, home))


async def _notify(home: Home) -> None:
    if os.environ.get("RECADO_DESKTOP", "").strip().lower() == "off":
        return
    while shutil.which(_COMMAND[0]):
        if notice := notices.take(home, "desktop"):
            with suppress(RecadoError):  # a server has the program, and no desktop
                await programs.run(*_COMMAND, notice)
        await asyncio.sleep(_EVERY)
