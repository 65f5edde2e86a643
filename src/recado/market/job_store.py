"""Jobs as they are stored, and the steps that friends send."""

from contextlib import suppress

from recado import limits
from recado.errors import Malformed, RecadoError
from recado.market import job_states
from recado.market.job_states import HIRER, WORKER, Move, State, Step
from recado.messages import damage
from recado.messages.text import Attachment, describe
from recado.policy import holds
from recado.protocol import pasted, receipt, wire
from recado.protocol.card import read_card, verify_signature
from recado.protocol.receipt import Party
from recado.store.home import Home
from recado.store.peers import Peer
from recado.store.profile import Profile
from recado.store.record import Record
from recado.store.registry import Arrivals, MessageSummary, well_formed
from recado.util.sqlite import Database

JOB = "job"

_LATEST_CLOCK = 2**62  # which leaves room to count on from it


class Entry(Record):
    table = "jobs"

    id: bytes
    peer: int
    side: str  # ours
    is_open: bool = True
    due: str | None = None
    draft: bytes | None = None  # a delivery that waits for our owner
    is_cut: bool = False  # the friendship ended while it was open

    def moves(self, db: Database) -> list[Move]:
        rows = db.run(
            """SELECT outgoing, body, id, sent_at, checksum
               FROM job_steps CROSS JOIN messages USING (n)
               WHERE job = ? ORDER BY n""",
            self.id,
        )
        moves = []
        for is_ours, body, id, sent_at, checksum in rows:
            with suppress(damage.Damaged, Malformed):  # `doctor` reports it
                damage.verify(id, body, checksum)
                side = self.side if is_ours else job_states.other(self.side)
                moves.append(Move(side, read_step(body), id, sent_at / 1000))
        return moves

    def state(self, db: Database) -> State:
        state = job_states.replay(self.moves(db))
        state.name = "cancelled" if self.is_cut else state.name
        return state

    def parties(self, db: Database) -> dict[str, Party]:
        ours, theirs = Profile.of(db).identity.card, read_card(Peer.get(db, self.peer).card)
        return {self.side: Party.of(ours), job_states.other(self.side): Party.of(theirs)}

    def statement(self, db: Database, step: Step) -> bytes:
        hirer, worker = (self.parties(db)[side].fingerprint for side in job_states.EITHER)
        return receipt.statement(hirer, worker, step.terms_hash, step.delivery_hash)

    def restate(self, db: Database) -> State:
        state = self.state(db)
        self.is_open, self.due = state.name in job_states.OPEN, None
        if state.name != "agreed":
            self.draft = None
        if self.draft:
            self.due = receipt.hash_of({"terms": state.document, "draft": self.draft}).hex()
        elif state.allows(self.side, "approve"):
            self.due = state.terms_hash.hex()
        elif state.allows(self.side, "accept"):
            self.due = state.last["deliver"].step.signature.hex()
        self.save(db)
        return state


def named(db: Database, typed: str) -> Entry:
    digits = pasted.hex_id(typed).upper()
    found = Entry.where(db, "instr(hex(id), ?) = 1", digits) if len(digits) >= 6 else []
    if len(found) != 1:
        message = f"{pasted.shown(typed)} is not the id of one job."
        raise RecadoError("unknown_job", message, "See `recado job list`.")
    return found[0]


def read_step(body: bytes) -> Step:
    return wire.decode(body, Step, "bad_message")


def hear(home: Home, peer: int, arrivals: Arrivals) -> None:
    db = home.db
    for n, _, step in well_formed(db, arrivals, Step):
        entry = Entry.find(db, "id = ?", step.job) or _offered(db, peer, step)
        if not entry or entry.peer != peer or not _is_sound(db, entry, step):
            db.run("UPDATE messages SET kind = 'refused' WHERE n = ?", n)
            continue
        db.run("INSERT INTO job_steps VALUES (?, ?)", entry.id, n)
        state = entry.restate(db)
        is_quiet = state.waiting_for == job_states.other(entry.side) and step.act != "say"
        holds.admit(home, peer, [(n, is_quiet)])
        for notice in home.kinds.on_files if step.files else ():
            notice(peer, n)


def cut(home: Home, peer: int) -> None:
    for entry in Entry.where(home.db, "peer = ? AND is_open", peer):
        entry.is_cut = True
        entry.restate(home.db)


def show(body: bytes) -> MessageSummary:
    step = read_step(body)
    terms = [
        f"{name}: {getattr(step.terms, name)}"
        for name in job_states.Terms.__struct_fields__
        if getattr(step.terms, name, "")
    ]
    lines = [f"job {step.job.hex()}: {step.act}", *terms, step.text]
    return MessageSummary("\n".join(filter(None, lines)), files=describe(step.files))


def has_room(db: Database, peer: int) -> bool:
    open_jobs: int = db.value("SELECT count(*) FROM jobs WHERE peer = ? AND is_open", peer)
    return open_jobs < limits.OPEN_JOBS


def due(db: Database) -> list[str]:
    """The ids of the jobs that wait for our owner, oldest first."""
    return [entry.id.hex() for entry in Entry.where(db, "due IS NOT NULL ORDER BY rowid")]


def draft_files(db: Database, job: bytes) -> tuple[Attachment, ...]:
    entry = Entry.find(db, "id = ?", job)
    return read_step(entry.draft).files if entry and entry.draft else ()


def _offered(db: Database, peer: int, step: Step) -> Entry | None:
    if step.act == "offer" and step.terms and has_room(db, peer):
        return Entry(step.job, peer, HIRER if step.works else WORKER)
    return None


def _is_sound(db: Database, entry: Entry, step: Step) -> bool:
    """Their clock must rise, so that no step can be slipped in before their own last."""
    moves, side = entry.moves(db), job_states.other(entry.side)
    theirs = [move.step.clock for move in moves if move.side == side]
    floor = max([*theirs, moves[0].step.clock]) if moves else 0
    if not floor < step.clock < _LATEST_CLOCK or len(theirs) > limits.JOB_STEPS:
        return False
    with suppress(Malformed):
        if step.act in job_states.LABELS:
            said = job_states.LABELS[step.act] + entry.statement(db, step)
            verify_signature(entry.parties(db)[side].ed25519, said, step.signature)
        return True
    return False
