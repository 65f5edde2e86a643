"""Two agents write to each other while they, two relays and PostgreSQL are killed at random.

Each has its mailbox behind a slow link, which changes its rates and is cut now and then.
"""

import asyncio
import random
import subprocess
import sys
import time
from collections import Counter
from contextlib import ExitStack
from itertools import pairwise
from pathlib import Path

from support.postgres import Postgres
from support.processes import Person, RelayProcess, make_friends
from support.slow_link import KBIT, SlowLink

from faults.agent import number_of
from recado import Node

KBITS = 1000, 5000, 50_000  # the rates that a link changes between
_ROUND_TRIPS = 0.01, 0.05, 0.1
_HEALING = 90  # seconds in which nothing more arrives, after which the rest counts as lost


class Agent:
    def __init__(self, person, friend, count):
        self.person, self._friend, self._count = person, friend, count
        self._journals = []

    def start(self):
        left, life = self._count - len(self.told("accepted")), len(self._journals)
        self._journals.append(self.person.home.with_suffix(f".{life}"))
        script = Path(__file__).with_name("agent.py")
        with self._journals[-1].open("w") as journal:
            self.process = subprocess.Popen(
                [sys.executable, script, self._friend, str(life), str(left)],
                env=self.person.env,
                stdout=journal,
            )
        return self

    def kill(self):
        assert self.process.poll() is None, "an agent ended by itself"
        self.process.kill()
        self.process.wait()

    def told(self, what):
        lines = [line for file in self._journals for line in file.read_text().split("\n")[:-1]]
        return [text for line in lines if line.startswith(what) for text in line.split()[1:]]

    @property
    def is_done(self):
        return len(self.told("accepted")) >= self._count

    async def inbox_so_far(self):
        async with Node.open(self.person.home) as node:
            history = await node.history(self._friend, limit=10**9)
        return [number_of(mail.text) for mail in history if mail.direction == "in"]


def run(folder, count, seed, kbits=KBITS):
    """Gives what it counted. Of that, `lost`, `repeated` and `out of order` should be 0."""
    chance, tally = random.Random(seed), Counter()
    with ExitStack() as stack:
        postgres = stack.enter_context(Postgres())
        db, relays, port = postgres.new_database(), [], "0"
        for _ in range(2):
            relays.append(relay := RelayProcess(folder, "--share-port", db=db, port=port).start())
            stack.callback(relay.kill)
            port = relay.port
        links = {name: stack.enter_context(SlowLink(relay.url)) for name in ("ada", "bea")}
        ada, bea = (Person(folder / name, name, link.url) for name, link in links.items())
        asyncio.run(make_friends(ada, bea))
        agents = Agent(ada, "bea", count // 2), Agent(bea, "ada", count // 2)
        for agent in agents:
            stack.callback(agent.start().kill)

        while not all(agent.is_done for agent in agents):
            for victim in chance.sample([postgres, *relays, *agents], 5):
                for link in links.values():
                    link.up, link.down = (rate * KBIT for rate in chance.choices(kbits, k=2))
                    link.round_trip = chance.choice(_ROUND_TRIPS)
                time.sleep(chance.uniform(0, 3))
                if chance.random() < 0.5:
                    chance.choice(list(links.values())).cut()
                    tally["cuts of a link"] += 1
                victim.kill()
                tally[f"kills of {type(victim).__name__}"] += 1
                time.sleep(chance.uniform(0, 0.3))
                victim.start()
        tally["read before the last kill"] = sum(len(agent.told("read")) for agent in agents)

        for sender, reader in (agents, agents[::-1]):
            accepted = set(sender.told("accepted"))
            arrived = _wait_for(accepted, reader)
            tally.update(judge(accepted, arrived, reader.told("read")))
    return tally


def _wait_for(accepted, reader):
    """Give what has arrived, once that is all or has stopped growing. The links stay slow."""
    count, grew_at = 0, time.monotonic()
    while accepted - set(arrived := asyncio.run(reader.inbox_so_far())):
        if (distinct := len(set(arrived))) > count:
            count, grew_at = distinct, time.monotonic()
        elif time.monotonic() - grew_at > _HEALING:
            break
        time.sleep(1)
    return arrived


def judge(accepted, arrived, read):
    """A reader that is killed may not tell what it had just read, so its home says what came."""
    places = [tuple(map(int, text.split("."))) for text in arrived]
    return {
        "accepted": len(accepted),
        "lost": len(accepted - set(arrived)),
        "repeated": sum(len(texts) - len(set(texts)) for texts in (arrived, read)),
        "out of order": sum(earlier > later for earlier, later in pairwise(places)),
    }
