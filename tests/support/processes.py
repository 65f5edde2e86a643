"""recado as users run it: each command, relay and MCP server is a process of its own."""

import asyncio
import json
import os
import subprocess
import sys
from contextlib import asynccontextmanager, contextmanager

from mcp import Client, StdioServerParameters
from mcp.types import ElicitResult

from recado import Node
from support import eventually
from support.nodes import befriend

RECADO = [sys.executable, "-m", "recado"]


class RelayProcess:
    def __init__(self, folder, *options, db=None, port="0"):
        self.db, self.log = db or folder / "relay.db", folder / "relay.log"
        self._options, self.port = options, port

    def start(self, **how):
        command = [*RECADO, "relay", "--json", "--port", self.port, "--db", self.db]
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                [*command, *self._options], stdout=subprocess.PIPE, stderr=log, **how
            )
        self.url = json.loads(self.process.stdout.readline())["url"]
        self.port = self.url.rpartition(":")[2]
        return self

    def kill(self):
        self.process.kill()
        self.process.wait()
        self.process.stdout.close()

    def traces(self):
        """Every byte that it has written."""
        files = [self.log, *self.db.parent.glob("relay.db*")]
        return b"".join(file.read_bytes() for file in files if file.is_file())


class Person:
    command = RECADO

    def __init__(self, home, name, relay):
        self.home = home
        self.env = {
            "PATH": os.environ["PATH"],
            "HOME": str(home.parent),
            "LANG": "C.UTF-8",
            "RECADO_DESKTOP": "off",
            "RECADO_PORT": os.environ.get("RECADO_PORT", ""),
            "RECADO_NOSTR_RELAYS": os.environ.get("RECADO_NOSTR_RELAYS", "off"),
            "RECADO_HOME": str(home),
            "RECADO_NAME": name,
            "RECADO_RELAY": relay,
        }

    def run(self, *words, stdin=b"", **how):
        how = {"env": self.env, "capture_output": True, "timeout": 60, **how}
        done = subprocess.run([*self.command, *words], input=stdin, check=False, **how)
        done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode()
        assert "Traceback" not in done.stderr, done.stderr
        return done

    def json(self, *words, **how):
        done = self.run(*words, "--json", **how)
        assert done.returncode == 0, done.stdout + done.stderr
        return json.loads(done.stdout)

    def error(self, *words, **how):
        done = self.run(*words, "--json", **how)
        assert done.returncode == 1, done.stdout + done.stderr
        error = json.loads(done.stdout)["error"]
        assert error["message"]
        assert error["hint"]
        return error

    def inbox(self, *words):
        return [mail["text"] for mail in self.json("inbox", *words)["messages"]]

    def spawn(self, *words, **how):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        return subprocess.Popen([*self.command, *words], **{"env": self.env, **pipes, **how})

    @contextmanager
    def running(self, *words, **how):
        """A command that keeps running, from when it has printed its first line."""
        with self.spawn(*words, **{"stderr": None, **how}) as process:
            try:
                assert process.stdout.readline()
                yield process
            finally:
                process.terminate()

    @asynccontextmanager
    async def agent(self, *, dialog=None, mode="auto", cwd=None):
        """`dialog` is given the question that the owner is shown, and returns their answer."""

        async def ask_owner(_, params):
            answer = dialog(params)
            if isinstance(answer, ElicitResult):
                return answer
            return ElicitResult(action="accept", content={"answer": answer})

        program, *words = map(str, self.command)
        server = StdioServerParameters(command=program, args=[*words, "mcp"], env=self.env, cwd=cwd)
        async with Client(server, mode=mode, elicitation_callback=dialog and ask_owner) as client:
            yield Agent(client)


class Agent:
    def __init__(self, client):
        self.client = client

    async def result(self, tool, **arguments):
        result = await self.client.call_tool(tool, arguments)
        assert len(result.content[0].text.encode()) <= 10_000
        assert len(json.dumps(result.structured_content, ensure_ascii=False).encode()) <= 10_000
        return result

    async def call(self, tool, **arguments):
        result = await self.result(tool, **arguments)
        assert not result.is_error, result.content
        return result.structured_content

    async def error(self, tool, **arguments):
        result = await self.result(tool, **arguments)
        assert result.is_error, result.content
        return result.structured_content["error"]

    async def inbox(self, **arguments):
        return [mail["text"] for mail in (await self.call("read_inbox", **arguments))["messages"]]

    async def request(self):
        async def waiting():
            return (await self.call("list_friends"))["requests"]

        return (await eventually(waiting))[0]

    async def status(self, sent):
        return (await self.call("read_history", message_id=sent["id"]))["messages"][0]["status"]

    async def sees(self, sent, status):
        async def there():
            return await self.status(sent) == status

        await eventually(there)


async def make_friends(inviter, guest):
    """Set the scene quickly, without a process for each step."""

    def opened(person):
        name, relay = person.env["RECADO_NAME"], person.env["RECADO_RELAY"]
        return Node.open(person.home, name=name, relay=relay)

    async with asyncio.timeout(30), opened(inviter) as first, opened(guest) as second:
        await befriend(first, second)
        for node in (first, second):  # a wake holds only names that the owner has typed
            for friend in await node.friends.all():
                await node.friends.rename(friend.name, friend.name)
