"""A tmux server of the test's own."""

import asyncio
import shlex
import subprocess

from support import eventually, lines_of
from support.programs import need


class Tmux:
    def __init__(self, folder, env):
        self._program = need("tmux")
        self.env = {**env, "TMUX_TMPDIR": str(folder), "TERM": "xterm-256color"}

    def run(self, *words, check=True):
        command = [self._program, "-f", "/dev/null", *map(str, words)]
        done = subprocess.run(command, env=self.env, check=check, capture_output=True, timeout=20)
        return done.stdout.decode()

    def open(self, *command, cwd="/"):
        new = "new-session", "-d", "-x", 160, "-y", 50, "-c", cwd, "-P", "-F", "#{pane_id}"
        return Pane(self, self.run(*new, *command).strip())

    def stop(self):
        self.run("kill-server", check=False)


class Pane:
    def __init__(self, tmux, id):
        self.tmux, self.id = tmux, id

    def screen(self):
        return self.tmux.run("capture-pane", "-p", "-J", "-t", self.id)

    async def shows(self, text, timeout=60):
        try:
            await eventually(lambda: text in self.screen(), timeout, pause=0.1)
        except AssertionError:
            raise AssertionError(f"no {text!r} in:\n{self.screen()}") from None

    def press(self, *keys):
        self.tmux.run("send-keys", "-t", self.id, *keys)

    async def enter(self, text):
        self.press("-l", text)
        await self.shows(text)
        await self.press_slowly("Enter")

    async def press_slowly(self, *keys):
        """Real hosts take a quick Enter for part of a paste, and ignore keys in a new dialog."""
        for key in keys:
            await asyncio.sleep(0.5)
            self.press(key)


class WatchedTmux:
    """A `tmux` for one person's PATH, which logs what their commands ask of the real one."""

    # A listener that goes on to type takes three looks first. A look is logged as it begins.
    _LOOKS = 5

    def __init__(self, person, folder):
        self._log = folder / "tmux.log"
        log, real = shlex.quote(str(self._log)), shlex.quote(need("tmux"))
        (folder / "tmux").write_text(f'#!/bin/sh\necho "$*" >> {log}\nexec {real} "$@"\n')
        (folder / "tmux").chmod(0o755)
        person.env["PATH"] = f"{folder}:{person.env['PATH']}"

    async def holds_back(self):
        """Fail unless the listener keeps looking at the pane as it is now, and types nothing."""
        start = len(lines_of(self._log))

        def calls(*commands):
            since = lines_of(self._log)[start:]
            return [line for line in since if any(command in line for command in commands)]

        typing = "send-keys", "paste-buffer"
        await eventually(lambda: calls(*typing) or len(calls("capture-pane")) >= self._LOOKS)
        assert not calls(*typing), f"it typed: {calls(*typing)}"
