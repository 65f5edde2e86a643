"""A tmux server of the test's own."""

import asyncio
import subprocess

from support import eventually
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
        await asyncio.sleep(0.5)  # hosts take an Enter that follows at once for part of a paste
        self.press("Enter")
