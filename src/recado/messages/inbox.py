"""Unread text. A message turns `read` only as it is handed to a caller."""

import asyncio
import time
from collections import deque
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import msgspec

from recado import limits
from recado.errors import StorageError
from recado.messages import damage, text
from recado.policy import holds
from recado.results import Mail, Page
from recado.store.channels import Channel
from recado.store.home import Home
from recado.store.leases import Lease
from recado.store.peers import ACTIVE, Peer
from recado.store.registry import Arrivals, well_formed

# A commit for each message would hold a fast loop to the speed of the disk's sync. So a loop
# that has proved fast is dealt a hand of messages, and those that it took share one commit.
_QUICK = 0.001  # seconds that a fast loop spends on a message
_PROOF = 32  # messages in a row
_HAND = 1000  # messages
_HAND_LIFE = 0.02  # seconds, after which the rest goes back

_ANYONE = "1"

Fits = Callable[[Mail], bool]


class _Unread(NamedTuple):
    n: int
    peer: int
    mail: Mail


class Inbox:
    def __init__(self, home: Home) -> None:
        self._home = home
        self._db = home.db
        self._dealing = Lease(home, "reader")  # other processes wait while we hold a hand
        self._hand: deque[_Unread] = deque()
        self._taken: list[_Unread] = []
        self._hand_until = 0.0
        self._timer: asyncio.TimerHandle | None = None
        home.kinds.on_arrival[text.TEXT] = self._arrive
        home.kinds.shown[text.TEXT] = text.show

    async def read(
        self,
        limit: int,
        wait: float = 0,
        *,
        peek: bool = False,
        friend: str | None = None,
        fits: Fits = lambda _: True,
    ) -> Page:
        """The oldest messages, for as long as each `fits`. Cancelling this leaves them unread."""
        among = text.within(Peer.talk(self._db, friend)) if friend else _ANYONE
        self.settle()

        def look() -> list[_Unread]:
            if peek:
                return self._past_damage(lambda: self._oldest(limit, among, fits, peek=True))
            return self._past_damage(lambda: self._take(limit, among, fits))

        if not peek:
            await self._home.until(lambda: not self._dealing.held_elsewhere(), limits.LEASE)
        found = await self._home.until(look, wait)
        remaining = self.count() - (len(found) if peek else 0)
        return Page([unread.mail for unread in found], remaining, self.count_held())

    def take_rows(self, rows: list[int], fits: Fits) -> list[Mail]:
        """Hand over these messages for as long as each `fits`, even if another reader has."""
        self.settle()
        taken = []
        for n in rows:
            if not fits(mail := text.select_intact(self._home, "?", n, status="read")[0]):
                break
            peer = self._db.value("SELECT peer FROM messages WHERE n = ?", n)
            taken.append(_Unread(n, peer, mail))
        with self._home.write():
            self._mark_read(taken)
        return [unread.mail for unread in taken]

    async def stream(self) -> AsyncIterator[Mail]:
        streak = 0
        while True:
            if self._hand and time.monotonic() < self._hand_until:
                self._taken.append(unread := self._hand.popleft())
            else:
                await asyncio.sleep(0)  # a backlog must not starve the courier
                unread = await self._next(spare=_HAND if streak >= _PROOF else 0)
            handed_at = time.monotonic()
            yield unread.mail
            streak = streak + 1 if time.monotonic() - handed_at < _QUICK else streak // 2

    def count(self) -> int:
        return int(self._db.value("SELECT count(*) FROM unread")) - len(self._taken)

    def count_held(self) -> int:
        return int(self._db.value("SELECT count(*) FROM held"))

    def put_back(self, messages: list[Mail]) -> None:
        """For mail that was taken, but that never reached whoever asked for it."""
        with self._home.write():
            for n, peer, _ in map(self._find, messages):
                if not self._db.run("SELECT 1 FROM unread WHERE n = ?", n):
                    holds.admit(self._home, peer, [(n, False)])
                self._db.run("DELETE FROM unreported WHERE peer = ? AND n = ?", peer, n)

    def hand_over(self, mail: Mail) -> None:
        """For mail that was peeked at, and has reached the agent another way."""
        with self._home.write():
            self._mark_read([self._find(mail)])

    def settle(self) -> None:
        """Record what was taken from the hand, and give the rest back."""
        self._hand.clear()
        if self._timer:
            with self._home.write():
                self._mark_read(self._taken)
                self._dealing.release()
            self._timer.cancel()
            self._taken, self._timer = [], None

    def _find(self, mail: Mail) -> _Unread:
        n, peer = self._db.row(
            """SELECT n, peer FROM messages CROSS JOIN speakers ON speakers.id = peer
               WHERE messages.id = ? AND NOT outgoing ORDER BY name = ? AND room IS ? DESC""",
            *(bytes.fromhex(mail.id), mail.sender, mail.room),
        )
        return _Unread(n, peer, mail)

    async def _next(self, spare: int) -> _Unread:
        take = partial(self._take, 1, _ANYONE, lambda _: True, spare)
        return (await self._home.until(lambda: self._past_damage(take)))[0]

    def _past_damage(self, read: Callable[[], list[_Unread]]) -> list[_Unread]:
        """Read, setting aside any damaged message that stands in the way."""
        while True:
            try:
                return read()
            except Exception as error:
                if not damage.is_damage(error):
                    raise
                unread = [n for (n,) in self._db.run("SELECT n FROM unread")]
                if not damage.set_aside_damaged(self._home, unread):
                    raise

    def _take(self, limit: int, among: str, fits: Fits, spare: int = 0) -> list[_Unread]:
        self.settle()
        if not self._rows(1, among) or self._dealing.held_elsewhere():
            return []
        with self._home.write():
            if self._dealing.held_elsewhere():
                return []
            found = self._oldest(limit + spare, among, fits)
            self._mark_read(found[:limit])
            if found[limit:]:
                self._dealing.renew()
        if found[limit:]:
            self._hand.extend(found[limit:])
            self._hand_until = time.monotonic() + _HAND_LIFE
            self._timer = asyncio.get_running_loop().call_later(_HAND_LIFE, self._settle_if_able)
        return found[:limit]

    def _settle_if_able(self) -> None:
        with suppress(StorageError):  # the next read tries again, and reports it
            self.settle()

    def _rows(self, limit: int, among: str) -> list[tuple[int, int, int]]:
        return self._db.run(
            f"""SELECT n, peer, length(body) FROM unread CROSS JOIN messages USING (n, peer)
                WHERE {among} ORDER BY n LIMIT ?""",
            limit,
        )

    def _oldest(self, limit: int, among: str, fits: Fits, peek: bool = False) -> list[_Unread]:
        rows, room = [], limits.READ_BYTES
        for n, sender, size in self._rows(limit, among):
            if (room := room - size) < 0:
                break
            rows.append((n, sender))
        numbers = msgspec.json.encode([n for n, _ in rows]).decode()
        mails = text.select_intact(
            self._home, "SELECT value FROM json_each(?)", numbers, status=None if peek else "read"
        )
        found = []
        for (n, sender), mail in zip(rows, mails, strict=True):
            if not fits(mail):
                break
            found.append(_Unread(n, sender, mail))
        return found

    def _mark_read(self, taken: list[_Unread]) -> None:
        self._db.run_many("DELETE FROM unread WHERE n = ?", [(unread.n,) for unread in taken])
        for peer in {unread.peer for unread in taken}:
            if self._db.value("SELECT state FROM peers WHERE id = ?", peer) != ACTIVE:
                continue
            theirs = [(peer, unread.n) for unread in taken if unread.peer == peer]
            self._db.run_many("INSERT OR IGNORE INTO unreported VALUES (?, ?)", theirs)
            channel = Channel.get(self._db, peer)
            channel.owe(self._home.now() + limits.RECEIPT_DELAY)
            channel.save(self._db)

    def _arrive(self, peer: int, arrivals: Arrivals) -> None:
        readable = well_formed(self._db, arrivals, text.Text)
        holds.admit(self._home, peer, [(n, content.quiet) for n, _, content in readable])
        for n, _, content in readable:
            if content.files:
                for hear in self._home.kinds.on_files:
                    hear(peer, n)
