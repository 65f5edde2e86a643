"""Listings and jobs as text, for a terminal or a model. Other people's words stand behind bars."""

from recado.results import File, Job, JobStep, Listing
from recado.util.escaping import fenced, one_line


def listing(found: Listing) -> str:
    kind = "wants work done" if found.wanted else "offers work"
    lines = [one_line(found.title), f"skills: {one_line(', '.join(found.skills))}", found.about]
    return (
        f"[listing {found.id}: {found.address} {kind}; receipts: {len(found.receipts)}]\n"
        f"{fenced(chr(10).join(filter(None, lines)))}\n[end of listing]"
    )


def headline(job: Job) -> str:
    waits = f", waiting for {job.waiting_for}" if job.waiting_for else ""
    return f"[job {job.id}: {job.state}{waits}; {job.hirer} hires {job.worker}]"


def job(job: Job, steps: list[JobStep]) -> str:
    draft = [f"draft, not sent yet{_content(job.draft)}"] if job.draft else []
    thread = (
        f"{s.at:%Y-%m-%d %H:%M} UTC {s.by}: {s.act} (message {s.id}){_content(s)}" for s in steps
    )
    can = f"You are the {job.side}, and can: {', '.join(job.can) or 'nothing more'}."
    return "\n".join([headline(job), terms_of(job), *thread, *draft, can])


def terms_of(job: Job) -> str:
    """A job's terms. The scope has bars of its own, so that no line of it can pass for a term."""
    given = [file for step in job.timeline if step.act in ("offer", "bid") for file in step.files]
    terms = {"title": job.title, "price": job.price, "deadline": job.deadline}
    lines = [f"{term}: {one_line(words) or 'none'}" for term, words in terms.items()]
    return "\n".join([*map(fenced, lines), *map(file_line, given), "scope:", fenced(job.scope)])


def file_line(file: File) -> str:
    return fenced(f"file, {file.size:,} bytes: {one_line(file.name)}")


def _content(step: JobStep) -> str:
    lines = []
    if step.act == "bid":
        lines += [f"{term}: {one_line(new)[:200]}" for term, (_, new) in step.changes.items()]
    if step.text:
        lines.append(step.text)
    lines += [f"file: {one_line(file.name)}" for file in step.files]
    return "\n" + fenced("\n".join(lines)) if lines else ""
