"""A Nostr relay, with the habits and the bad manners that public ones have between them."""

import asyncio
import json
import time
from collections import deque
from contextlib import suppress
from typing import NamedTuple

from recado import limits
from recado.protocol.nostr import APP_DATA, DELETION, GIFT_WRAP, LOGIN
from simulation.loop import PROCESS
from simulation.machines import Machine

_AHEAD = 900  # seconds that an event may be from the future, as at strfry
_FATES = "drop", "repeat", "reorder"


class Habits(NamedTuple):
    largest: int  # characters of an event's content
    states_limits: bool  # by NIP-11
    page: int  # stored events for one filter
    until_is_inclusive: bool
    login: str | None  # before it shows mail: it "asks" for one, or "hides" the mail until then
    deletes: bool
    per_minute: int  # events from one connection
    minds_the_time: bool  # it refuses what has expired or is from the future

    @classmethod
    def pick(cls, chance, *, minds_the_time):
        return cls(
            largest=chance.choice([4096, 65_000]),
            states_limits=chance.random() < 0.5,
            page=chance.choice([5, 20, 500]),
            until_is_inclusive=chance.random() < 0.7,
            login=chance.choice([None, None, "asks", "hides"]),
            deletes=chance.random() < 0.7,
            per_minute=chance.choice([30, 60, 1000]),
            minds_the_time=minds_the_time,
        )


class _Events:
    """Its disk, in the order of arrival. An OK does not wait for a sync."""

    def __init__(self):
        self.load(None)

    def load(self, image):
        self.by_id = dict(image or {})

    @property
    def synced(self):
        return dict(self.by_id)

    def lose_power(self, chance):
        for id in list(self.by_id)[::-1][: chance.choice([0, 1, 5])]:
            del self.by_id[id]


class NostrRelay(Machine):
    def __init__(self, world, name, url, habits):
        super().__init__(world, name)
        self.url, self.habits, self.disk = url, habits, _Events()
        self.is_gone = self.keeps_nothing = False
        self.refuses_until = 0.0
        self.clients, self.ever_taken = [], {}

    @property
    def is_up(self):
        return bool(self.processes) and not (self.is_gone or self.processes[0].is_dead)

    @property
    def information(self):
        stated = {"max_content_length": self.habits.largest, "max_limit": self.habits.page}
        return json.dumps({"limitation": stated}) if self.habits.states_limits else "Not found"

    async def run(self, _):
        await asyncio.Event().wait()

    def accept(self, socket):
        self.processes[0].spawn(_Client(self, socket).serve())

    def take(self, event):
        """Store and pass on an event that is about to get its OK."""
        world, fate = self.world, self._fate()
        if event["kind"] == GIFT_WRAP:
            world.truth.nostr_relay_took(self.name, event)
        if self.keeps_nothing or fate == "drop" or event["id"] in self.disk.by_id:
            return
        if event["kind"] == DELETION:
            self._delete(event)
        elif fate == "reorder":
            world.loop.call_later(self.chance.choice([0.1, 1, 5]), self._store, event)
        elif self._store(event) and fate == "repeat":
            self._pass_on(event)

    def replay(self):
        """Give every subscription old events, whether deleted, replaced or somebody else's."""
        events = list(self.ever_taken.values())
        events = self.chance.sample(events, min(len(events), 40))
        for client in self.clients:
            for name in client.subscriptions:
                for event in events:
                    client.say("EVENT", name, event)

    def stored(self, wanted, client):
        """The newest that match. Ids are random, so ties go by arrival, for the replay's sake."""
        found = [each for each in self.disk.by_id.values() if client.is_shown(each, wanted)]
        found = [each for each in found if not (self.habits.minds_the_time and _has_expired(each))]
        found.sort(key=lambda event: -event["created_at"])
        page = found[: min(wanted["limit"], self.habits.page)]
        if self._fate():
            self.chance.shuffle(page)
        return page

    def _fate(self):
        if self.world.is_stormy and self.chance.random() < self.world.meddling:
            self.world.note(f"{self.name}: {(fate := self.chance.choice(_FATES))}")
            return fate
        return None

    def _store(self, event):
        if event["kind"] == APP_DATA:
            for old in list(self.disk.by_id.values()):
                if _address(old) == _address(event):
                    if old["created_at"] >= event["created_at"]:
                        return False
                    del self.disk.by_id[old["id"]]
        self.disk.by_id[event["id"]] = self.ever_taken[event["id"]] = event
        self._pass_on(event)
        return True

    def _pass_on(self, event):
        for client in self.clients:
            for name, wanted in client.subscriptions.items():
                if client.is_shown(event, wanted):
                    client.say("EVENT", name, event)

    def _delete(self, request):
        for id in _tags(request, "e"):
            event = self.ever_taken.get(id)
            if event and event["pubkey"] == request["pubkey"]:
                if event["kind"] == GIFT_WRAP:
                    self.world.truth.deletion_asked(event)
                if self.habits.deletes:
                    self.disk.by_id.pop(id, None)


class _Client:
    def __init__(self, relay, socket):
        self.subscriptions = {}
        self._relay, self._habits, self._socket = relay, relay.habits, socket
        self._challenge, self._key = str(relay.chance.random()), None
        self._written_at = deque()

    async def serve(self):
        self._relay.clients.append(self)
        try:
            if self._habits.login:
                self.say("AUTH", self._challenge)
            async for frame in self._socket:
                self._answer(json.loads(frame.data))
        except Exception as error:  # nobody awaits this task
            self._relay.world.fail(error)
        finally:
            self._relay.clients.remove(self)

    def say(self, *message):
        with suppress(ConnectionError):
            self._socket.send(json.dumps(message))

    def is_shown(self, event, wanted):
        is_private = self._habits.login and event["kind"] == GIFT_WRAP
        until = wanted.get("until", float("inf")) + self._habits.until_is_inclusive
        return (
            event["kind"] in wanted["kinds"]
            and event["pubkey"] in wanted.get("authors", [event["pubkey"]])
            and all(
                set(_tags(event, name)) & set(wanted[f"#{name}"])
                for name in "pd"
                if f"#{name}" in wanted
            )
            and event["created_at"] < until
            and not (is_private and self._key not in _tags(event, "p"))
        )

    def _answer(self, message):
        match message:
            case ["EVENT", event]:
                self._on_event(event)
            case ["AUTH", event]:
                proof = [["relay", self._relay.url], ["challenge", self._challenge]]
                assert (event["kind"], event["tags"]) == (LOGIN, proof)
                reason = self._fault_in_time(event)
                self._key = None if reason else event["pubkey"]
                self.say("OK", event["id"], not reason, reason)
            case ["REQ", name, wanted]:
                if self._habits.login == "asks" and GIFT_WRAP in wanted["kinds"] and not self._key:
                    self.say("CLOSED", name, "auth-required: mail is for its recipient")
                    return
                self.subscriptions[name] = wanted
                for event in self._relay.stored(wanted, self):
                    self.say("EVENT", name, event)
                self.say("EOSE", name)
            case ["CLOSE", name]:
                self.subscriptions.pop(name, None)
            case _:
                raise AssertionError(f"not NIP-01: {message}")

    def _on_event(self, event):
        relay = self._relay
        if reason := self._fault_in_rate() or self._fault_in(event):
            relay.world.note(f"{relay.name}: {reason}")
            self.say("OK", event["id"], False, reason)
            return
        crash = relay.crash_due()
        if not (crash and crash.is_before):
            relay.take(event)
        if crash:
            relay.crash(PROCESS.get(), crash)
        self.say("OK", event["id"], True, "")

    def _fault_in_rate(self):
        now, recent = time.monotonic(), self._written_at
        while recent and recent[0] <= now - limits.MINUTE:
            recent.popleft()
        if len(recent) >= self._habits.per_minute or now < self._relay.refuses_until:
            return "rate-limited: slow down"
        recent.append(now)
        return ""

    def _fault_in(self, event):
        if len(event["content"]) > self._habits.largest:
            return "invalid: too large"
        return self._fault_in_time(event)

    def _fault_in_time(self, event):
        is_wrong = event["created_at"] > time.time() + _AHEAD or _has_expired(event)
        return "invalid: wrong time" if self._habits.minds_the_time and is_wrong else ""


def _tags(event, name):
    return [tag[1] for tag in event["tags"] if tag[0] == name]


def _address(event):
    return event["kind"], event["pubkey"], _tags(event, "d")


def _has_expired(event):
    return any(int(at) < time.time() for at in _tags(event, "expiration"))
