"""A2A's methods, and the fields of each that may cross.

A request is rebuilt from the fields that are named here. An agent takes `task_id` for `taskId`,
and some take `TaskID`, so a field that was merely passed on could carry an unchecked id.
"""

import re
from typing import Annotated, Any, NamedTuple

import msgspec
from msgspec import Meta

from recado.a2a import limits
from recado.a2a.errors import Code, Json, error
from recado.errors import quoted

VERSION = "1.0"
SEND, STREAM, SUBSCRIBE = "SendMessage", "SendStreamingMessage", "SubscribeToTask"
GET, LIST, CANCEL = "GetTask", "ListTasks", "CancelTask"
STREAMING = STREAM, SUBSCRIBE
LONG = SEND, *STREAMING  # these last as long as the agent's work

Id = Annotated[str, Meta(max_length=limits.ID_CHARS)]
_Count = Annotated[int, Meta(ge=0)]

_PUSH = "taskPushNotificationConfig"
_MESSAGE = {
    "messageId": str,
    "contextId": Id,
    "taskId": Id,
    "role": str | int,
    "parts": list[Json],
    "metadata": Json,
    "extensions": list[str],
    "referenceTaskIds": list[Id],
}
_CONFIGURATION = {
    "acceptedOutputModes": list[str],
    "historyLength": _Count,
    "returnImmediately": bool,
    "blocking": bool,  # which the drafts of 1.0 had in its place
    _PUSH: Any,
}
_SENDING = {"message": _MESSAGE, "configuration": _CONFIGURATION, "metadata": Json}
_FIELDS: dict[str, Json] = {
    SEND: _SENDING,
    STREAM: _SENDING,
    SUBSCRIBE: {"id": Id},
    GET: {"id": Id, "historyLength": _Count},
    CANCEL: {"id": Id, "metadata": Json},
    LIST: {
        "contextId": Id,
        "status": str | int,
        "pageSize": Annotated[int, Meta(ge=1, le=limits.LARGEST_PAGE)],
        "pageToken": str,
        "historyLength": _Count,
        "statusTimestampAfter": str,
        "includeArtifacts": bool,
    },
}
_REQUIRED = {SEND: "message", STREAM: "message", SUBSCRIBE: "id", GET: "id", CANCEL: "id"}


class Request(NamedTuple):
    method: str
    params: Json
    extensions: str = ""  # the header A2A-Extensions


def checked(method: str, params: object, extensions: str = "") -> Request:
    """Rebuild a request from its known fields, or raise the A2A error that it deserves."""
    if "PushNotificationConfig" in method:
        raise _no_push()
    if method == "GetExtendedAgentCard":
        raise error(Code.UNSUPPORTED_OPERATION, "There is no extended card. Use the public one.")
    if method not in _FIELDS:
        known = ", ".join(_FIELDS)
        raise error(Code.METHOD_NOT_FOUND, f"{quoted(method)} is no method. A2A 1.0 has {known}.")
    if not re.fullmatch(f"[ -~]{{0,{limits.EXTENSIONS_CHARS}}}", extensions):
        raise error(Code.INVALID_REQUEST, "A2A-Extensions must be a short list of URIs.")
    fields = _known_fields(params, _FIELDS[method], "params")
    if (required := _REQUIRED.get(method)) and not fields.get(required):
        raise error(Code.INVALID_PARAMS, f"{method} needs params.{required}.")
    if _PUSH in fields.get("configuration", {}):
        raise _no_push()
    return Request(method, fields, extensions)


def _known_fields(given: object, shapes: Json, place: str) -> Json:
    if not isinstance(given, dict):
        raise error(Code.INVALID_PARAMS, f"{place} must be an object.")
    fields: Json = {}
    for key, value in given.items():
        name = re.sub(r"_([a-z])", lambda match: match[1].upper(), key)
        if name not in shapes or value is None:
            continue
        if isinstance(shapes[name], dict):
            fields[name] = _known_fields(value, shapes[name], f"{place}.{name}")
            continue
        try:
            # Not strict, since ProtoJSON may write a number as a string.
            fields[name] = msgspec.convert(value, shapes[name], strict=False)
        except msgspec.ValidationError as misfit:
            raise error(Code.INVALID_PARAMS, f"{place}.{name} does not fit: {misfit}.") from None
    return fields


def _no_push() -> Exception:
    return error(
        Code.PUSH_NOTIFICATION_NOT_SUPPORTED,
        "Push notifications do not cross recado. Use SubscribeToTask or GetTask.",
    )
