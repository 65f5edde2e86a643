"""The steps that we take in a job. Only `approve` and `share` sign, and they are the owner's."""

import secrets
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from msgspec.structs import astuple, replace

from recado import limits
from recado.contacts import adding, resolve
from recado.errors import RecadoError
from recado.files import attachments, encryption, erasing, uploads
from recado.files.attachments import Encrypted, Paths
from recado.market import directory, job_states, job_store, presenting, receipts, terms
from recado.market.job_states import HIRER, WORKER, JobState, Step, Terms
from recado.market.job_store import JOB, JobRow
from recado.messages.text import Attachment
from recado.policy import outgoing
from recado.policy.roles import Role
from recado.protocol import wire
from recado.protocol.quote import quote_in
from recado.results import Job
from recado.scanning.scan import CLEAN, Scan, scan_text
from recado.store import outbox, projects
from recado.store.home import Home
from recado.store.peers import Endpoint, Friendship, Person
from recado.store.profile import Profile
from recado.store.registry import Kind, Registry
from recado.store.withheld import Withheld
from recado.util.sqlite import Database
from recado.util.text import check_text

_ENDINGS = "cancel", "decline"

_OFFER_NOTE = "Job offer: "  # begins the note of the friend request that carries an offer


def register(registry: Registry) -> None:
    step = Kind(JOB, job_store.on_step, job_store.summarize, is_mail=True, in_requests=True)
    registry.add_kinds(step)
    registry.on_removal.append(job_store.on_removal)
    registry.on_friendship.append(_cancel_what_was_cut_off)
    registry.on_release[JOB] = lambda home, kept: Jobs(home, Role(home, kept.project))._take(kept)
    registry.on_erasing.append(_on_erasing)
    registry.still_needed.append(job_store.still_needed)


class _Objection(Exception):
    """A step has to wait for the owner. It undoes the transaction that would have taken it."""

    def __init__(self, step: Withheld) -> None:
        self.step = step


class Jobs:
    """`node.jobs`. A job is named by its id, or by six digits or more of its start."""

    def __init__(self, home: Home, role: Role) -> None:
        self._home = home
        self._db = home.db
        self._role = role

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
        """Offer a job to a friend, an address or a listing's id. With `work`, we would do it."""
        db, offered = self._db, terms.checked(Terms(title, scope, price, deadline))
        address, pinned, is_wanted = directory.resolve_recipient(db, to)
        job = JobRow(secrets.token_bytes(16), 0, WORKER if work or is_wanted else HIRER)
        friend = _friend(db, address, pinned)
        async with self._drafting(files, may_wait=friend is not None) as (attached, scan):

            def begin(peer: int) -> None:
                job.peer, works = peer, job.side == WORKER
                self._role.check_send(peer)
                self._send(job, "offer", scan, terms=offered, works=works, files=attached)

            if friend:
                with self._home.write():
                    begin(friend.id)
            else:
                note = f"{_OFFER_NOTE}{title}\n{scope}"[: limits.NOTE_CHARS]
                await adding.add(
                    self._home, address, None, note, may_accept=False, pinned=pinned, on_asked=begin
                )
        with db.snapshot():
            return self._present_visible(JobRow.get(db, job.id))

    async def bid(
        self,
        job: str,
        *,
        price: str | None = None,
        scope: str | None = None,
        deadline: str | None = None,
        files: Paths = (),
    ) -> Job:
        """Put terms forward, which voids earlier approvals. What is not given stays as it is."""
        given = {"price": price, "scope": scope, "deadline": deadline}
        changes = {term: value for term, value in given.items() if value is not None}
        async with self._drafting(files) as (attached, scan):
            with self._home.write():
                row, state = self._ready(job, "bid")
                new_terms = terms.checked(replace(state.terms, **changes))
                return self._send(row, "bid", scan, terms=new_terms, files=attached)

    async def deliver(self, job: str, text: str = "", *, files: Paths = ()) -> Job:
        """Draft the delivery. It stays here until our owner approves it."""
        self._ready(job, "deliver")  # before any file is encrypted
        async with self._drafting(files) as (attached, scan):
            _require_content(text, attached)
            with self._home.write():
                row, _ = self._ready(job, "deliver")
                return self._send(row, "deliver", scan, text=text, files=attached)

    async def approve(self, job: str, *, due: str | None = None) -> Job:
        """Sign what waits: the terms, our delivery or theirs. `due` pins it to what was shown."""
        with self._home.write():
            row, state = self._ready(job, "approve")
            if due not in (None, row.due):
                message = "The job changed while the owner was looking. Nothing was signed."
                raise RecadoError("job_changed", message, "Look at it again.")
            if row.draft:
                draft = job_store.read_step(row.draft)
                if not all(encryption.sent(self._home.path, f.id).exists() for f in draft.files):
                    message = "A file of the draft is gone, as all do after 30 days."
                    raise RecadoError("unknown_file", message, "Deliver it again.")
                hashed = job_states.delivery_hash(draft)
                return self._sign(row, state, "deliver", hashed, text=draft.text, files=draft.files)
            if state.name == "delivered":
                return self._sign(row, state, "accept", state.last["deliver"].step.delivery_hash)
            return self._sign(row, state, "approve", b"")

    async def share(self, job: str) -> Job:
        """As the hirer, let the worker show the receipt on a listing."""
        with self._home.write():
            row, state = self._ready(job, "share")
            return self._sign(row, state, "share", state.last["deliver"].step.delivery_hash)

    async def revise(self, job: str, text: str) -> Job:
        """Send a delivery back, saying what should change."""
        _require_content(text, ())
        async with self._drafting(()):
            return self._send_text(job, "revise", text)

    async def say(self, job: str, text: str = "", *, files: Paths = ()) -> Job:
        """Write in the job's thread."""
        async with self._drafting(files) as (attached, scan):
            _require_content(text, attached)
            return self._send_text(job, "say", text, attached, scan)

    async def decline(self, job: str, text: str = "") -> Job:
        """Turn a job down."""
        async with self._drafting(()):
            return self._send_text(job, "decline", text)

    async def cancel(self, job: str, text: str = "") -> Job:
        """Call a job off."""
        async with self._drafting(()):
            return self._send_text(job, "cancel", text)

    async def get(self, job: str) -> Job:
        """Give one job, with its whole thread."""
        return presenting.present(self._db, *self._load(job))

    async def all(self) -> list[Job]:
        """List all jobs, newest first."""
        for row in JobRow.all(self._db):
            self._expire_if_lapsed(row)
        with self._db.snapshot():
            barred = self._role.barred()
            return [
                self._present_visible(row) for row in JobRow.all(self._db) if row.peer not in barred
            ]

    async def receipt(self, job: str) -> dict[str, Any]:
        """Give a completed job's receipt as JSON, with the terms that its hash stands for."""
        row, state = self._load(job)
        return receipts.to_json(receipts.of(self._db, row, state), state.document)

    verify = staticmethod(receipts.verify)

    def _present_visible(self, row: JobRow) -> Job:
        job = presenting.present(self._db, row, row.state(self._db))
        may_read = row.peer not in self._role.barred() and self._role.may_read(
            row.step_rows(self._db)
        )
        return job if may_read else presenting.without_words(job)

    def _load(self, job: str) -> tuple[JobRow, JobState]:
        """A job that we may read. Its state depends on every step, so none may be held."""
        self._expire_if_lapsed(JobRow.named(self._db, job))
        with self._db.snapshot():
            row = JobRow.named(self._db, job)
            self._role.check_read(row.peer, row.step_rows(self._db))
            return row, row.state(self._db)

    def _expire_if_lapsed(self, row: JobRow) -> None:
        if row.is_open and terms.have_lapsed(row.state(self._db)):
            with self._home.write():
                _post_step(self._home, JobRow.get(self._db, row.id), "expire")

    def _ready(self, job: str, act: str) -> tuple[JobRow, JobState]:
        """A job in which we can take that step now."""
        db = self._db
        row, state = self._load(job)
        self._role.check_send(row.peer)
        can, moves = presenting.possible_acts(row, state), row.moves(db)
        if len(moves) < len(row.step_rows(db)) and act not in _ENDINGS:
            message = "A step of this job was damaged on this disk, so its terms are not certain."
            raise RecadoError("message_damaged", message, "Cancel it, and offer it again.")
        if sum(move.side == row.side for move in moves) >= limits.JOB_STEPS:
            can = [each for each in can if each in _ENDINGS]
        if act not in can:
            waits = f", and waits for {state.waiting_for}" if state.waiting_for else ""
            raise RecadoError(
                "illegal_step",
                f"The job is {state.name}{waits}, so as its {row.side} you cannot {act}.",
                f"Now you can: {', '.join(can)}." if can else "Nothing more can be done in it.",
            )
        resolve.require_friend(Person.get(db, row.peer))
        return row, state

    @asynccontextmanager
    async def _drafting(self, files: Paths, *, may_wait: bool = True) -> AsyncIterator[Encrypted]:
        """Encrypt a step's files. If the step is withheld, keep it with them, and raise."""
        async with attachments.encrypted(self._home, self._role, files, "NAME") as encrypted:
            try:
                yield encrypted
                return
            except _Objection as objection:
                step = objection.step
            if not may_wait:  # it would go inside a friend request
                raise outgoing.refusal(step.reason)
            with self._home.write():
                outgoing.keep(self._db, step)
        raise outgoing.withheld_error(self._home, step)

    def _send_text(
        self,
        job: str,
        act: str,
        text: str,
        files: tuple[Attachment, ...] = (),
        scan: Scan = CLEAN,
    ) -> Job:
        check_text(text)
        with self._home.write():
            row, _ = self._ready(job, act)
            return self._send(row, act, scan, text=text, files=files)

    def _send(self, row: JobRow, act: str, files_scan: Scan, **content: Any) -> Job:
        """Take a step that needs no signature, unless it has to wait for the owner."""
        step = Step(row.id, 0, act, **content)
        words = [step.text, *(astuple(step.terms) if step.terms else ())]
        scan = outgoing.together([scan_text("\n".join(words)), files_scan])
        objection = self._role.objection(row.peer, scan)
        if objection and (scan.hits or act != "deliver"):  # the owner reviews any delivery
            item, project = outbox.compose(JOB, step), self._role.project
            raise _Objection(
                Withheld(item.id, row.peer, project, JOB, item.sent_at, objection, item.body)
            )
        outgoing.log_warning(self._db, row.peer, scan)
        return self._apply(row, step)

    def _take(self, kept: Withheld) -> None:
        """Take a step that the owner has released, if the job still allows it."""
        step = job_store.read_step(kept.body)
        attachments.require_present(self._home, step.files)
        if step.act == "offer":
            resolve.require_friend(Person.get(self._db, kept.conversation))
            row = JobRow(step.job, kept.conversation, WORKER if step.works else HIRER)
        else:
            row, _ = self._ready(step.job.hex(), step.act)
        self._apply(row, step, kept.id)

    def _apply(self, row: JobRow, step: Step, id: bytes | None = None) -> Job:
        """Queue a step, which for an agent is a turn. A delivery only becomes the draft."""
        db = self._db
        if step.act == "deliver":
            row.draft = wire.encode(step)
            return presenting.present(db, row, row.refresh(db))
        if step.act == "offer" and not job_store.has_room(db, row.peer):
            message = f"Two friends can have {limits.OPEN_JOBS} jobs open."
            raise RecadoError("too_many_jobs", message, "Cancel one first.")
        n, state = _post(self._home, row, step, id)
        projects.assign(db, n, self._role.project)  # the next step comes back there
        self._role.count_send(row.peer, n)
        return presenting.present(db, row, state)

    def _sign(self, row: JobRow, state: JobState, act: str, delivery: bytes, **more: Any) -> Job:
        hashes: dict[str, Any] = {"terms_hash": state.terms_hash, "delivery_hash": delivery}
        said = row.statement(self._db, Step(row.id, 0, act, **hashes))
        signature = Profile.of(self._db).identity.sign(job_states.LABELS[act], said)
        _, state = _post_step(self._home, row, act, signature=signature, **hashes, **more)
        return presenting.present(self._db, row, state)


def _post_step(home: Home, job: JobRow, act: str, **content: Any) -> tuple[int, JobState]:
    return _post(home, job, Step(job.id, 0, act, **content))


def _post(home: Home, job: JobRow, step: Step, id: bytes | None = None) -> tuple[int, JobState]:
    """Queue a step of ours, and give its row and the state after it."""
    db = home.db
    # By the time too, so that the clock still rises after this home is restored.
    clock = max([int(time.time() * 1000), *(move.step.clock + 1 for move in job.moves(db))])
    item = outbox.compose(JOB, replace(step, clock=clock))
    item.id = id or item.id
    if step.files:
        uploads.begin(home, item.id, step.files, [job.peer])
    n = outbox.enqueue(db, job.peer, [item])
    return n, job.add_step(db, n)


def _cancel_what_was_cut_off(home: Home, peer: int) -> None:
    """Tell a friend who is back which jobs ended, since they may never have had the goodbye."""
    for job in JobRow.cut_off_with(home.db, peer):
        if job_states.replay(job.moves(home.db)).allows(job.side, "cancel"):
            _post_step(home, job, "cancel")


def _on_erasing(home: Home, rows: list[int]) -> list[int]:
    """Erase the whole of each job that one of these is a step of. An open one is cancelled."""
    db, steps = home.db, list[int]()
    for job in JobRow.with_steps(db, rows):
        steps += job.step_rows(db)
        if job.draft:
            erasing.remove_ours(home, job_store.read_step(job.draft).files)
        if job.is_open and Person.get(db, job.peer).state != Friendship.REMOVED:
            _post_step(home, job, "cancel")
        if (endpoint := Endpoint.get(db, job.peer)).note.startswith(_OFFER_NOTE):
            endpoint.note = ""
            endpoint.save(db)
        job.delete(db)
    return steps


def _friend(db: Database, typed: str, pinned: bytes | None) -> Person | None:
    """The friend whom an offer is for, or None for a stranger, named by quote or address."""
    if pinned:
        person = Person.with_fingerprint(db, pinned)
        return person if person and person.state != Friendship.REMOVED else None
    try:
        return resolve.keyed_friend(db, typed)
    except RecadoError as error:
        if error.code in ("unknown_friend", "not_a_friend") and quote_in(typed):
            return None
        raise


def _require_content(text: str, files: tuple[Attachment, ...]) -> None:
    check_text(text)
    if not text.strip() and not files:
        raise RecadoError("empty_text", "There is nothing to send.", "Give a text or a file.")
