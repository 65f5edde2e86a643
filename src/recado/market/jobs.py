"""The steps that we take in a job. Only `approve` and `share` sign, and they are the owner's."""

import math
import re
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import UTC, datetime
from functools import partial
from typing import Any

import msgspec

from recado import limits
from recado.contacts import friends
from recado.errors import RecadoError, quoted
from recado.files import encryption, uploads
from recado.files.attachments import Files, Paths, as_paths
from recado.market import directory, job_states, job_store, presenting, receipts
from recado.market.job_states import HIRER, WORKER, State, Step, Terms
from recado.market.job_store import JOB, Entry
from recado.market.results import Job
from recado.messages.text import Attachment, check_text
from recado.protocol import wire
from recado.protocol.quote import quote_in
from recado.store import outbox
from recado.store.home import Home
from recado.store.peers import REMOVED, Peer
from recado.store.profile import Profile


class Jobs:
    """A job is named by its id, or by six digits or more of its start."""

    def __init__(self, home: Home, files: Files) -> None:
        self._home = home
        self._db = home.db
        self._files = files
        files.kinds.add(JOB)
        files.drafts = partial(job_store.draft_files, home.db)
        home.kinds.on_arrival[JOB] = partial(job_store.hear, home)
        home.kinds.on_removal.append(partial(job_store.cut, home))
        home.kinds.on_beginning.append(self._call_off_what_was_cut)
        home.kinds.shown[JOB] = job_store.show
        home.kinds.in_requests.add(JOB)

    async def offer(
        self,
        to: str,
        title: str,
        scope: str,
        *,
        price: str = "",
        deadline: str = "",
        files: Paths = (),
        work: bool = False,
    ) -> Job:
        """To a friend, an address or a listing's id. With `work`, we offer to be the worker."""
        terms = self._checked(Terms(title, scope, price, deadline))
        address, pinned, is_wanted = directory.resolve(self._home, to)
        entry = Entry(secrets.token_bytes(16), 0, WORKER if work or is_wanted else HIRER)
        async with self._attaching(files) as attached:

            def begin(peer: Peer) -> None:
                entry.peer = peer.id
                if not job_store.has_room(self._db, peer.id):
                    message = f"Two friends can have {limits.OPEN_JOBS} jobs open."
                    raise RecadoError("too_many_jobs", message, "Cancel one first.")
                self._take(entry, "offer", terms=terms, works=entry.side == WORKER, files=attached)

            if friend := _friend(self._home, address, pinned):
                with self._home.write():
                    begin(friend)
            else:
                note = f"Job offer: {title}\n{scope}"[: limits.NOTE_CHARS]
                await friends.add(
                    self._home, address, None, note, may_accept=False, pinned=pinned, then=begin
                )
        return await self.get(entry.id.hex())

    async def bid(
        self,
        job: str,
        *,
        price: str | None = None,
        scope: str | None = None,
        deadline: str | None = None,
        files: Paths = (),
    ) -> Job:
        """What is not given stays as it is. Any bid voids earlier approvals."""
        given = {"price": price, "scope": scope, "deadline": deadline}
        changes = {term: value for term, value in given.items() if value is not None}
        async with self._attaching(files) as attached:
            with self._home.write():
                entry, state = self._ready(job, "bid")
                terms = self._checked(msgspec.structs.replace(state.terms, **changes))
                self._take(entry, "bid", terms=terms, files=attached)
        return await self.get(job)

    async def deliver(self, job: str, text: str = "", *, files: Paths = ()) -> Job:
        """It stays here as a draft until our owner approves it."""
        self._ready(job, "deliver")
        async with self._attaching(files) as attached:
            _require_content(text, attached)
            with self._home.write():
                entry, _ = self._ready(job, "deliver")
                entry.draft = wire.encode(Step(entry.id, 0, "deliver", text=text, files=attached))
                entry.restate(self._db)
        return await self.get(job)

    async def approve(self, job: str, *, due: str | None = None) -> Job:
        """Sign what waits: the terms, our delivery or theirs. `due` pins it to what was shown."""
        with self._home.write():
            entry, state = self._ready(job, "approve")
            if due not in (None, entry.due):
                message = "The job changed while the owner was looking. Nothing was signed."
                raise RecadoError("job_changed", message, "Look at it again.")
            if entry.draft:
                draft = job_store.read_step(entry.draft)
                if not all(
                    encryption.sent(self._home.path, file.id).exists() for file in draft.files
                ):
                    message = "A file of the draft is gone, as all do after 30 days."
                    raise RecadoError("unknown_file", message, "Deliver it again.")
                hashed = job_states.delivery_hash(draft)
                self._sign(entry, state, "deliver", hashed, text=draft.text, files=draft.files)
            elif state.name == "delivered":
                self._sign(entry, state, "accept", state.last["deliver"].step.delivery_hash)
            else:
                self._sign(entry, state, "approve", b"")
        return await self.get(job)

    async def share(self, job: str) -> Job:
        """As the hirer, let the worker show the receipt on a listing."""
        with self._home.write():
            entry, state = self._ready(job, "share")
            self._sign(entry, state, "share", state.last["deliver"].step.delivery_hash)
        return await self.get(job)

    async def revise(self, job: str, text: str) -> Job:
        """Send a delivery back, saying what should change."""
        _require_content(text, ())
        return await self._simply(job, "revise", text)

    async def say(self, job: str, text: str = "", *, files: Paths = ()) -> Job:
        """Write in the job's thread."""
        async with self._attaching(files) as attached:
            _require_content(text, attached)
            return await self._simply(job, "say", text, attached)

    async def decline(self, job: str, text: str = "") -> Job:
        return await self._simply(job, "decline", text)

    async def cancel(self, job: str, text: str = "") -> Job:
        return await self._simply(job, "cancel", text)

    async def get(self, job: str) -> Job:
        return presenting.present(self._home, *self._load(job_store.named(self._db, job)))

    async def all(self) -> list[Job]:
        """The newest first."""
        entries = Entry.where(self._db, "1 ORDER BY rowid DESC")
        return [presenting.present(self._home, *self._load(entry)) for entry in entries]

    async def receipt(self, job: str) -> dict[str, Any]:
        """As JSON, with the terms that its hash stands for."""
        entry, state = self._load(job_store.named(self._db, job))
        return receipts.to_json(receipts.of(self._db, entry, state), state.document)

    verify = staticmethod(receipts.verify)

    async def _simply(
        self, job: str, act: str, text: str, files: tuple[Attachment, ...] = ()
    ) -> Job:
        check_text(text)
        with self._home.write():
            self._take(self._ready(job, act)[0], act, text=text, files=files)
        return await self.get(job)

    def _call_off_what_was_cut(self, peer: int) -> None:
        """They may never have had the goodbye."""
        for entry in Entry.where(self._db, "peer = ? AND is_cut", peer):
            if job_states.replay(entry.moves(self._db)).allows(entry.side, "cancel"):
                self._take(entry, "cancel")

    def _load(self, entry: Entry) -> tuple[Entry, State]:
        state = entry.state(self._db)
        if state.name in ("offered", "bid") and self._has_lapsed(state):
            with self._home.write():
                entry = Entry.get(self._db, entry.id)
                self._take(entry, "expire")
            state = entry.state(self._db)
        return entry, state

    def _has_lapsed(self, state: State) -> bool:
        now, last = self._home.now(), max(move.at for move in state.moves)
        return now > min(last + limits.OFFER_LIFETIME, _end_of(state.terms.deadline) or math.inf)

    def _ready(self, job: str, act: str) -> tuple[Entry, State]:
        entry, state = self._load(job_store.named(self._db, job))
        can = presenting.possible(entry, state)
        if sum(move.side == entry.side for move in entry.moves(self._db)) >= limits.JOB_STEPS:
            can = [each for each in can if each in ("cancel", "decline")]
        if act not in can:
            waits = f", and waits for {state.waiting_for}" if state.waiting_for else ""
            raise RecadoError(
                "illegal_step",
                f"The job is {state.name}{waits}, so as its {entry.side} you cannot {act}.",
                f"Now you can: {', '.join(can)}." if can else "Nothing more can be done in it.",
            )
        Peer.friend(self._db, Peer.get(self._db, entry.peer).name)
        return entry, state

    def _sign(self, entry: Entry, state: State, act: str, delivery: bytes, **more: Any) -> None:
        hashes: dict[str, Any] = {"terms_hash": state.terms_hash, "delivery_hash": delivery}
        said = entry.statement(self._db, Step(entry.id, 0, act, **hashes))
        signature = Profile.of(self._db).identity.sign(job_states.LABELS[act], said)
        self._take(entry, act, signature=signature, **hashes, **more)

    def _take(self, entry: Entry, act: str, **content: Any) -> None:
        # By the clock too, so that it still rises after this home is restored.
        seen = [move.step.clock + 1 for move in entry.moves(self._db)]
        step = Step(entry.id, max([int(self._home.now() * 1000), *seen]), act, **content)
        item = outbox.post(self._home, entry.peer, JOB, step)
        self._db.run("INSERT INTO job_steps SELECT ?, max(n) FROM messages", entry.id)
        if step.files:
            uploads.begin(self._home, item.id, step.files, [entry.peer])
        entry.restate(self._db)

    @asynccontextmanager
    async def _attaching(self, paths: Paths) -> AsyncIterator[tuple[Attachment, ...]]:
        attached = await self._files.encrypt(as_paths(paths))
        try:
            yield attached
        except BaseException:
            self._files.discard(attached)
            raise

    def _checked(self, terms: Terms) -> Terms:
        terms.title, terms.deadline = (
            terms.title.strip(),
            terms.deadline.strip().upper().replace(" ", "T"),
        )
        for term, most in [
            ("title", limits.TITLE_CHARS),
            ("scope", limits.SCOPE_CHARS),
            ("price", limits.TITLE_CHARS),
        ]:
            check_text(value := getattr(terms, term))
            if len(value) > most or not (value.strip() or term == "price"):
                message = f"A job's {term} has 1 to {most:,} characters."
                raise RecadoError("bad_terms", message, "Longer material can go in a file.")
        if terms.deadline and (_end_of(terms.deadline) or 0) <= self._home.now():
            message = f"{quoted(terms.deadline)} is not a date to come."
            raise RecadoError(
                "bad_terms", message, "Write it like 2031-03-28, or 2031-03-28T17:00Z."
            )
        return terms


def _end_of(deadline: str) -> float | None:
    """A date lasts to its end. A time with no offset is UTC."""
    if not re.fullmatch(r"[0-9T:+.Z-]{1,40}", deadline):
        return None
    try:
        moment = datetime.fromisoformat(deadline)
    except ValueError:
        return None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() + limits.DAY * (
        "T" not in deadline
    )


def _friend(home: Home, typed: str, pinned: bytes | None) -> Peer | None:
    """None for a stranger, who has to be named by quote or address."""
    if pinned:
        peer = Peer.with_fingerprint(home.db, pinned)
        return peer if peer and peer.state != REMOVED else None
    try:
        return Peer.keyed_friend(home.db, typed)
    except RecadoError as error:
        if error.code in ("unknown_friend", "not_a_friend") and quote_in(typed):
            return None
        raise


def _require_content(text: str, files: tuple[Attachment, ...]) -> None:
    check_text(text)
    if not text.strip() and not files:
        raise RecadoError("empty_text", "There is nothing to send.", "Give a text or a file.")
