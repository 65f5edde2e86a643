"""A prompt like Claude Code's, which logs every key and every line. Run it under the name claude.

The files in its folder steer it: `dialog` opens a question, and `deaf` loses the next Enter.
"""

import os
import select
import tty
from pathlib import Path

SIGN = "\u276f"
tty.setraw(0)
draft, shown = b"", None
while True:
    if Path("dialog").exists():
        screen = f"Do you want to proceed?\r\n {SIGN} 1. Yes\r\n   2. No\x1b[2;2H"
    else:
        screen = f"\u2500\u2500\r\n{SIGN} {draft.decode(errors='ignore')}"
    if shown != (shown := screen):
        os.write(1, f"\x1b[2J\x1b[H{screen}".encode())
    if select.select([0], [], [], 0.02)[0]:
        with Path("keys").open("ab") as keys:
            keys.write(typed := os.read(0, 65536))
        if typed == b"\r" and Path("deaf").exists():
            Path("deaf").unlink()
            continue
        if typed == b"\r":
            with Path("lines").open("ab") as lines:
                lines.write(draft + b"\n")
        draft = draft + typed if typed not in (b"\r", b"\x15") else b""
