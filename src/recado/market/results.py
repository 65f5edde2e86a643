"""Listings and jobs as every face presents them."""

from datetime import datetime
from typing import Any

import msgspec

from recado.results import File


class Listing(msgspec.Struct, frozen=True):
    """`title`, `skills` and `about` are its author's words. Each receipt names its hirer."""

    id: str
    address: str
    fingerprint: str
    title: str
    skills: list[str]
    about: str
    wanted: bool
    receipts: list[dict[str, str]]
    expires_at: datetime


class JobStep(msgspec.Struct, frozen=True):
    """`id` is its message's, for saving its files. `changes` is each term as [before, after]."""

    id: str
    by: str
    act: str
    at: datetime
    text: str
    files: tuple[File, ...]
    changes: dict[str, Any]


class Job(msgspec.Struct, frozen=True):
    """`waiting_for` is hirer, worker or both. `due` names what waits for our owner, if anything."""

    id: str
    title: str
    scope: str
    price: str
    deadline: str
    hirer: str
    worker: str
    state: str
    waiting_for: str | None
    side: str
    can: list[str]
    due: str | None
    draft: JobStep | None
    timeline: list[JobStep]

    @property
    def friend(self) -> str:
        return self.worker if self.side == "hirer" else self.hirer

    @property
    def delivery(self) -> JobStep | None:
        return next((step for step in reversed(self.timeline) if step.act == "deliver"), None)

    def __repr__(self) -> str:
        return f"<Job {self.id} {self.state}>"
