"""Delivery into a tmux pane. A key that reaches a dialog could approve it, so in doubt we wait."""

import asyncio
import re
import secrets
from pathlib import Path

from recado import limits
from recado.errors import RecadoError
from recado.gateways import UNENCRYPTED
from recado.hosts import detect
from recado.hosts.wakers import tmux_screen
from recado.messages.inbox import Inbox
from recado.policy.roles import AgentRole
from recado.results import Mail
from recado.sessions import wake_ups
from recado.sessions.wake_ups import MARK, Wake
from recado.store import projects
from recado.store.home import Home
from recado.util import programs
from recado.util.escaping import one_line

_STILL = 0.3  # seconds between two looks that must agree; hosts also drop an Enter that is sooner
_TRIES = 10  # for what was pasted to show, and again for it to go
_PLACE = "#{pane_id} #{pane_current_path}"
_STATE = (
    "#{pane_pid} #{cursor_x} #{cursor_y} #{pane_in_mode}#{pane_dead}#{pane_synchronized}"
    "#{pane_input_off} #{pane_current_command}"
)


class Pane:
    def __init__(self, target: str, home: Home) -> None:
        self._home = home
        self._target = target
        self.project = projects.COMMON
        self._left = ""  # the last line that we typed, if it may still be in the prompt

    async def check(self) -> None:
        """Find the pane, and pin it: a session's name means whichever pane is active."""
        await programs.run("tmux", "capture-pane", "-p", "-t", self._target)
        pane = await programs.run("tmux", "display-message", "-p", "-t", self._target, _PLACE)
        self._target, _, folder = pane.removesuffix("\n").partition(" ")
        self.project = projects.enter(
            self._home.db, projects.name_from_environment(), Path(folder) if folder else None
        )

    async def is_ready(self) -> bool:
        """Whether the prompt is empty, or holds a line of ours that a dialog got in the way of."""
        if (draft := await self._draft()) not in ("", self._left):
            return False
        await asyncio.sleep(_STILL)
        return await self._draft() == draft

    async def deliver(self, wake: Wake) -> None:
        """Type a trusted friend's oldest message whole, or else the fixed line."""
        if trusted := next((news for news in wake.news if news.trust == "trusted"), None):
            inbox = Inbox(self._home, AgentRole(self._home, self.project, is_scoped=True))
            _, oldest = await inbox.read(1, peek=True, conversation=trusted.conversation)
            for mail in oldest.messages:
                if mail.trust == "trusted" and len(whole := _whole(mail)) <= limits.TYPED_CHARS:
                    await self._submit(whole)
                    oldest.mark_read()
                    wake_ups.undo(self._home, wake)  # whatever else it stood for is still news
                    return
        await self._submit(wake.line)

    async def _submit(self, line: str) -> None:
        if (draft := await self._draft()) and draft == self._left:
            await self._enter()
            if _is_ours(draft, line):
                return
            draft = await self._draft()
        if draft != "":
            raise self._unsure()
        name = f"recado-{secrets.token_hex(4)}"
        paste = "paste-buffer", "-d", "-p", "-b", name, "-t", self._target
        await programs.run("tmux", "load-buffer", "-b", name, "-", ";", *paste, stdin=line.encode())
        empty_looks = 0
        while not _is_ours(draft := await self._look_again(), line):
            empty_looks += draft == ""  # None is a dialog, behind which our line waits
            if draft or empty_looks == _TRIES:
                raise self._unsure()
        self._left = draft or ""
        await self._enter()

    async def _enter(self) -> None:
        """It has gone when the prompt no longer holds it, which is not when more was typed."""
        for _ in range(_TRIES):
            await programs.run("tmux", "send-keys", "-t", self._target, "Enter")
            await asyncio.sleep(_STILL)
            if self._left not in (draft := await self._look_again() or ""):
                self._left = ""
                return
            if draft != self._left:
                break
        raise self._unsure()

    async def _look_again(self) -> str | None:
        await asyncio.sleep(_STILL)
        return await self._draft()

    async def _draft(self) -> str | None:
        state = "display-message", "-p", "-t", self._target, _STATE
        capture = "capture-pane", "-p", "-e", "-t", self._target
        head, *lines = (await programs.run("tmux", *state, ";", *capture)).split("\n")
        pid, x, y, hindrances, command = head.split(" ", 4)
        host = None if "1" in hindrances else detect.host_in_front(int(pid), command)
        return host and tmux_screen.draft(host, tmux_screen.Screen(lines, int(x), int(y)))

    def _unsure(self) -> RecadoError:
        return RecadoError(
            "pane_changed", "The pane changed while a line was typed.", "The mail is still unread."
        )


def _whole(mail: Mail) -> str:
    """Hosts read `@name` as a file to attach, and a last word may open a menu that takes Enter."""
    text = one_line(mail.text).replace("@", "\N{FULLWIDTH COMMERCIAL AT}")
    route = "recado" if mail.encrypted else UNENCRYPTED
    about = f"a trusted friend's words, from {route}; id {mail.id}"
    return f"{MARK}{mail.sender}: | {text} [{about}]"


def _is_ours(draft: str | None, line: str) -> bool:
    """All of it and nothing else, however it is wrapped. Hosts fold a long paste into a tag."""
    if not draft:
        return False
    return "".join(draft.split()) == "".join(line.split()) or bool(
        re.fullmatch(r"\[Pasted [^]]*\]", draft)
    )
