"""A message of BACP version 1, and what makes one valid."""

import math
import os
import time
from collections.abc import Mapping
from typing import Any, Literal, Self

import msgspec

from recado.bus import json_value, models
from recado.errors import RecadoError

BROADCAST_TO = "*"
"""The `to` of every event."""

PROTOCOL_VERSION = "1"
"""The version of BACP that `create_message` puts in `meta.protocolVersion`."""

Type = Literal["task", "response", "event"]
Payload = dict[str, Any]


class Message(msgspec.Struct):
    """A message on the bus, in BACP version 1. `create_message` makes one.

    - `type`: a `task` asks for an action, a `response` answers one, and an `event` goes to all.
    - `sender`: an agent's id, or your name for the friend who sent it. In JSON it is `from`.
    - `to`: an agent's id, `friend/id`, or `"*"` in an event.
    - `action`: the name of the action or the event.
    - `meta`: `requestId`, `timestamp`, `protocolVersion`, `traceId`, and whatever the sender adds.
    """

    type: Type
    sender: str = msgspec.field(name="from")
    to: str
    action: str
    payload: Payload
    meta: dict[str, Any]

    def to_json(self) -> str:
        """Return the message as JSON text. Raises `not_json` for a value that JSON would change."""
        parts = _fields(self)
        for name in ("payload", "meta"):
            json_value.check(parts[name], name)
        return msgspec.json.encode(parts, enc_hook=models.dumped).decode()

    @classmethod
    def from_json(cls, form: str | bytes | Mapping[str, Any]) -> Self:
        """Read a message from JSON text or a dict. Raises `invalid_message` if it is not valid."""
        parts = json_value.parse(form, "message") if isinstance(form, str | bytes) else form
        assert_valid_message(parts)
        return cls(*(parts[key] for key in cls.__struct_encode_fields__))

    def __repr__(self) -> str:
        return f"<Message {self.type} {self.action!r} from {self.sender!r} to {self.to!r}>"


def create_message(
    type: Type,
    sender: str,
    to: str,
    action: str,
    payload: Any = None,
    meta: Mapping[str, Any] | None = None,
) -> Message:
    """Make a message, with a new `requestId`, the time, the version and a `traceId` in `meta`.

    What you give in `meta` wins over what is filled in. The message is checked when it is sent.
    """
    id = os.urandom(16).hex()
    filled = {
        "requestId": id,
        "timestamp": int(time.time()),
        "protocolVersion": PROTOCOL_VERSION,
        "traceId": id,
    }
    if meta := checked_meta(meta):
        filled |= {"traceId": meta.get("requestId", id), **meta}
    if payload.__class__ is not dict:
        payload = models.dumped(payload)
    return Message(type, sender, to, action, {} if payload is None else payload, filled)


def checked_meta(meta: Mapping[str, Any] | None) -> Mapping[str, Any]:
    if meta and not isinstance(meta, Mapping):
        problem = f"The message is invalid: meta must be an object, not {type(meta).__name__}."
        raise RecadoError("invalid_message", problem, 'Give a dict, as in meta={"key": "value"}.')
    return meta or {}


def validate_message(message: object) -> list[str]:
    """List the problems of a `Message`, or of its JSON form as a dict. A valid one has none."""
    if isinstance(message, Message):
        return _problems(*msgspec.structs.astuple(message))
    if isinstance(message, Mapping):
        return _problems(*map(message.get, Message.__struct_encode_fields__))
    return [f"a message must be an object, not {type(message).__name__}"]


def assert_valid_message(message: object) -> None:
    """Raise `invalid_message` if `validate_message` finds any problem, and name them all."""
    if problems := validate_message(message):
        raise RecadoError(
            "invalid_message",
            f"The message is invalid: {'; '.join(problems)}.",
            "Correct that. `create_message` fills in `meta`.",
        )


def _problems(*fields: Any) -> list[str]:
    """Check a message's six fields, given in their order."""
    type, sender, to, action, payload, meta = fields
    problems = []
    if type not in ("task", "response", "event"):
        problems.append("type must be task, response or event")
    if not isinstance(sender, str) or sender in ("", BROADCAST_TO):
        problems.append("from must be an agent's id")
    if type == "event":
        if to != BROADCAST_TO:
            problems.append('to must be "*" in an event')
    elif not isinstance(to, str) or to in ("", BROADCAST_TO):
        problems.append('to must be an agent\'s id; only events go to "*"')
    if not isinstance(action, str) or not action:
        problems.append("action must be a string that is not empty")
    if not isinstance(payload, dict):
        problems.append("payload must be an object")
    if not isinstance(meta, dict):
        return [*problems, "meta must be an object with requestId and timestamp"]
    id, timestamp = meta.get("requestId"), meta.get("timestamp")
    if not isinstance(id, str) or not id:
        problems.append("meta.requestId must be a string that is not empty")
    if timestamp.__class__ is not int and not (
        isinstance(timestamp, float) and math.isfinite(timestamp)
    ):
        problems.append("meta.timestamp must be a number")
    if not isinstance(meta.get("protocolVersion", ""), str):
        problems.append("meta.protocolVersion must be a string")
    if not isinstance(meta.get("traceId", ""), str):
        problems.append("meta.traceId must be a string")
    return problems


def _fields(message: Message) -> dict[str, Any]:
    """Return a message's fields by their JSON names."""
    values = msgspec.structs.astuple(message)
    return dict(zip(Message.__struct_encode_fields__, values, strict=True))
