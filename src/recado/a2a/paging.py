"""The pages of ListTasks: newest first, with a token that tells only of the caller's own tasks."""

import base64
from datetime import datetime
from typing import Any

import msgspec

from recado.a2a import limits
from recado.a2a.errors import Code, Json, error

_Place = tuple[float, str]  # a task's time and id


def remaining(tasks: list[Json], params: Json) -> list[Json]:
    """Sort tasks, and leave out those that came before the request's token."""
    ordered = sorted(tasks, key=_place, reverse=True)
    if not params.get("pageToken"):
        return ordered
    try:
        last = msgspec.json.decode(base64.urlsafe_b64decode(params["pageToken"]), type=_Place)
    except (ValueError, msgspec.DecodeError):
        message = "That is no pageToken. Give the nextPageToken of the page before."
        raise error(Code.INVALID_PARAMS, message) from None
    return [task for task in ordered if _place(task) < last]


def size(params: Json) -> int:
    return int(params.get("pageSize", limits.PAGE_SIZE))


def page(tasks: list[Json], params: Json, total: int, continue_after: Json | None) -> Json:
    token = msgspec.json.encode(_place(continue_after)) if continue_after else b""
    return {
        "tasks": tasks,
        "nextPageToken": base64.urlsafe_b64encode(token).decode(),
        "pageSize": size(params),
        "totalSize": total,
    }


def as_listed(task: Json, params: Json) -> Json:
    """Leave out a task's artifacts, unless the request asks for them."""
    if params.get("includeArtifacts"):
        return task
    return {name: value for name, value in task.items() if name != "artifacts"}


def seconds(timestamp: Any) -> float:
    """Read an RFC 3339 time. What is none counts as the oldest."""
    try:
        return datetime.fromisoformat(timestamp).timestamp()
    except (ValueError, TypeError, OverflowError):
        return 0.0


def _place(task: Json) -> _Place:
    return seconds(task["status"].get("timestamp")), task["id"]
