"""A job's entry and state as a result, and the question that its owner is asked."""

import msgspec

from recado.market import job_states
from recado.market.job_states import HIRER, WORKER, Move, State
from recado.market.job_store import Entry, read_step
from recado.market.results import Job, JobStep
from recado.messages.text import describe
from recado.results import File, moment
from recado.store.home import Home
from recado.store.peers import Peer
from recado.store.profile import Profile
from recado.util.escaping import fenced, one_line

_COMMANDS = "bid", "deliver", "revise", "decline", "cancel", "say", "share"


def present(home: Home, entry: Entry, state: State) -> Job:
    names = {
        entry.side: Profile.of(home.db).name,
        job_states.other(entry.side): Peer.get(home.db, entry.peer).name,
    }
    timeline, before = [], msgspec.structs.asdict(job_states.Terms("", ""))
    for move in state.moves:
        is_terms = move.step.terms and move.step.act in ("offer", "bid")
        after = msgspec.structs.asdict(move.step.terms) if is_terms and move.step.terms else before
        changes = {term: [was, after[term]] for term, was in before.items() if was != after[term]}
        timeline.append(_step(move, changes))
        before = after
    draft = entry.draft and _step(
        Move(entry.side, read_step(entry.draft), entry.id, state.moves[-1].at), {}
    )
    return Job(
        entry.id.hex(),
        state.terms.title,
        state.terms.scope,
        state.terms.price,
        state.terms.deadline,
        hirer=names[HIRER],
        worker=names[WORKER],
        state=state.name,
        waiting_for=state.waiting_for,
        side=entry.side,
        can=possible(entry, state),
        due=entry.due,
        draft=draft or None,
        timeline=timeline,
    )


def possible(entry: Entry, state: State) -> list[str]:
    return ["approve"] * bool(entry.due) + [a for a in _COMMANDS if state.allows(entry.side, a)]


def terms_of(job: Job) -> str:
    """The scope has bars of its own, so that none of its lines can pass for another term."""
    given = [file for step in job.timeline if step.act in ("offer", "bid") for file in step.files]
    terms = {"title": job.title, "price": job.price, "deadline": job.deadline}
    lines = [f"{term}: {one_line(words) or 'none'}" for term, words in terms.items()]
    return "\n".join([*map(fenced, lines), *map(_file, given), "scope:", fenced(job.scope)])


def _file(file: File) -> str:
    return fenced(f"file, {file.size:,} bytes: {one_line(file.name)}")


def question(job: Job, longest: int | None = None) -> str:
    """All that the owner signs. Where a delivery is cut at `longest`, it says so."""
    about = f"{job.hirer} hires {job.worker}, on these terms:\n{terms_of(job)}"
    if job.state == "bid" or not (work := job.draft or job.delivery):
        return f"{about}\nSign these terms?"
    shown = fenced(work.text[:longest])
    if work.files:
        shown += f"\nIts files, which `recado save {work.id}` lets you open:\n"
        shown += "\n".join(map(_file, work.files))
    if longest is not None and len(work.text) > longest:
        shown += f"\nThat is only its start. For all of it, run: recado job show {job.id}"
    ask = (
        f"Sign it, and send it to {job.hirer}?" if job.draft else "Accept it, and sign the receipt?"
    )
    return f"{about}\nThe delivery:\n{shown}\n{ask}"


def about_sharing(job: Job) -> str:
    return f"Let {job.worker} show in public that your identity accepted a job of theirs?"


def _step(move: Move, changes: dict[str, list[str]]) -> JobStep:
    step = move.step
    files = describe(step.files)
    return JobStep(
        move.message.hex(), move.side, step.act, moment(move.at), step.text, files, changes
    )
