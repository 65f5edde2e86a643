"""The shapes of A2A's results, as far as the bridge relies on them."""

from typing import Annotated

import msgspec
from msgspec import Meta

from recado.a2a import limits
from recado.a2a.errors import Json, nonsense
from recado.a2a.methods import Id

SUBMITTED, WORKING = "TASK_STATE_SUBMITTED", "TASK_STATE_WORKING"
COMPLETED, FAILED, CANCELED = "TASK_STATE_COMPLETED", "TASK_STATE_FAILED", "TASK_STATE_CANCELED"

_TaskId = Annotated[str, Meta(min_length=1, max_length=limits.ID_CHARS)]


class _Shape(msgspec.Struct, rename="camel"):
    pass


class Part(_Shape):
    text: str | None = None
    raw: str | None = None
    url: str | None = None
    data: object = None
    filename: str | None = None
    media_type: str | None = None


class Message(_Shape):
    parts: list[Part] = []
    task_id: Id | None = None
    context_id: Id | None = None


class Artifact(_Shape):
    artifact_id: str = ""
    parts: list[Part] = []


class Status(_Shape):
    state: str | int = 0
    message: Message | None = None


class Task(_Shape):
    id: _TaskId
    status: Status
    context_id: Id | None = None
    artifacts: list[Artifact] | None = None
    history: list[Message] | None = None


class StatusUpdate(_Shape):
    task_id: _TaskId
    status: Status
    context_id: Id | None = None


class ArtifactUpdate(_Shape):
    task_id: _TaskId
    artifact: Artifact
    context_id: Id | None = None
    append: bool | None = None


Event = Task | Message | StatusUpdate | ArtifactUpdate

_EVENTS: dict[str, type[Event]] = {
    "task": Task,
    "message": Message,
    "statusUpdate": StatusUpdate,
    "artifactUpdate": ArtifactUpdate,
}


def event_of(result: Json) -> tuple[str, Event]:
    """Give the kind and the content of a stream's event, or of the answer to a message."""
    kinds = [kind for kind in _EVENTS if result.get(kind) is not None]
    if len(kinds) != 1:
        raise nonsense("a result that is neither a task, a message nor an update")
    try:
        return kinds[0], msgspec.convert(result[kinds[0]], _EVENTS[kinds[0]])
    except msgspec.ValidationError:
        raise nonsense(f"a malformed {kinds[0]}") from None


def task_id_of(event: Event) -> str | None:
    return event.id if isinstance(event, Task) else event.task_id
