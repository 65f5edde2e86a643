"""A stored job as a `Job`, the result that every face shows."""

import msgspec

from recado.market import job_states
from recado.market.job_states import HIRER, WORKER, JobState, Move, Terms
from recado.market.job_store import JobRow, read_step
from recado.messages.text import describe
from recado.results import Job, JobStep, moment
from recado.store.peers import Person
from recado.store.profile import our_name
from recado.util.sqlite import Database

HELD_TITLE = "(held for the owner)"
_ACTS = "bid", "deliver", "revise", "decline", "cancel", "say", "share"


def present(db: Database, job: JobRow, state: JobState) -> Job:
    names = {job.side: our_name(db), job_states.other(job.side): Person.get(db, job.peer).name}
    draft = None
    if job.draft:
        draft = _step(Move(job.side, read_step(job.draft), job.id, state.moves[-1].at), {})
    return Job(
        id=job.id.hex(),
        title=state.terms.title,
        scope=state.terms.scope,
        price=state.terms.price,
        deadline=state.terms.deadline,
        hirer=names[HIRER],
        worker=names[WORKER],
        state=state.name,
        waiting_for=state.waiting_for,
        side=job.side,
        can=possible_acts(job, state),
        due=job.due,
        draft=draft,
        timeline=_timeline(state),
    )


def without_words(job: Job) -> Job:
    """Only that the job exists and where it stands, for an agent while a step of it is held."""
    terms = {"title": HELD_TITLE, "scope": "", "price": "", "deadline": ""}
    return msgspec.structs.replace(job, **terms, can=[], due=None, draft=None, timeline=[])


def possible_acts(job: JobRow, state: JobState) -> list[str]:
    """What our side can do now. Whatever is signed goes by the one name `approve`."""
    acts = [act for act in _ACTS if state.allows(job.side, act)]
    return ["approve", *acts] if job.due else acts


def _timeline(state: JobState) -> list[JobStep]:
    steps, before = [], msgspec.structs.asdict(Terms("", ""))
    for move in state.moves:
        terms = move.step.terms if move.step.act in ("offer", "bid") else None
        after = msgspec.structs.asdict(terms) if terms else before
        changes = {term: [was, after[term]] for term, was in before.items() if was != after[term]}
        steps.append(_step(move, changes))
        before = after
    return steps


def _step(move: Move, changes: dict[str, list[str]]) -> JobStep:
    return JobStep(
        id=move.message.hex(),
        by=move.side,
        act=move.step.act,
        at=moment(move.at),
        text=move.step.text,
        files=describe(move.step.files),
        changes=changes,
    )
