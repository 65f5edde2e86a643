"""Starting the owner's browser on the console.

Other users of a machine can read a program's arguments. So the browser is given the name of a
private file, which leads to an address that works once, and not for long.
"""

import asyncio
import tempfile
import webbrowser
from pathlib import Path
from threading import Thread

from recado import limits
from recado.console import auth

_PAGE = """<!doctype html>
<meta charset="utf-8">
<meta http-equiv="refresh" content="0; url={url}">
<title>recado</title>
<a href="{url}">Open the console</a>
"""


async def launch(guard: auth.Guard) -> None:
    """Start a browser, and keep its file for as long as the ticket in it lasts."""
    with tempfile.TemporaryDirectory(prefix="recado-") as folder:
        page = Path(folder, "console.html")
        page.touch(0o600)
        page.write_text(_PAGE.format(url=guard.issue_ticket()), "utf-8")
        # In a thread, since some browsers return only when they are closed.
        Thread(target=webbrowser.open, args=[page.as_uri()], daemon=True).start()
        await asyncio.sleep(limits.TICKET_LIFETIME)
