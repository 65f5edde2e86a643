"""The kinds of message that calls are made of, and how they stand for the bus's."""

from typing import Annotated, Any

import msgspec
from msgspec import Meta

from recado import limits
from recado.bus import json_value
from recado.bus.message import Message, Type, assert_valid_message, create_message
from recado.errors import RecadoError, quoted
from recado.protocol import wire
from recado.results import Call
from recado.store.history import MessageSummary

TASK, RESULT, CANCEL, EVENT, PROGRESS = "task", "result", "cancel", "event", "progress"
NODE, LIST = "*", "list"  # the task that asks a node what it grants us

Name = Annotated[str, Meta(min_length=1, max_length=limits.ACTION_CHARS)]
Json = Annotated[str, Meta(max_length=limits.TEXT_BYTES)]
Code = Annotated[str, Meta(pattern=r"\A[A-Za-z0-9_]{1,60}\Z")]


class SharedEvent(wire.Secret):
    """A shared event. It names no sender: that is whoever sealed it."""

    action: Name
    payload: Json
    meta: Annotated[str, Meta(max_length=limits.META_BYTES)]


class Task(SharedEvent, omit_defaults=True):
    """A request to run an action."""

    agent: Name
    timeout: Annotated[float, Meta(gt=0, le=limits.RETENTION)]
    progress: bool = False  # the caller wants to be told of it


class Progress(wire.Secret):
    """Says that a task is running, and what its action last reported."""

    task: wire.Bytes16
    value: Json


class Result(wire.Secret, omit_defaults=True):
    """A task's one answer: its value, or an error."""

    task: wire.Bytes16
    value: Json = "null"
    error: Code | None = None
    cause: Code | None = None  # an exception's type, or an ActionError's code
    reason: Annotated[str, Meta(max_length=limits.REFUSAL_CHARS)] = ""


class Cancel(wire.Secret):
    task: wire.Bytes16


class Listed(msgspec.Struct):
    """An action, in the answer to the task that asks a node what it grants us."""

    agent: Name
    action: Name
    description: str = ""
    schema: dict[str, Any] = {}
    result_schema: dict[str, Any] | None = None


class _Trace(msgspec.Struct, rename="camel"):
    trace_id: Name


def pack(message: Message) -> tuple[str, str, str]:
    """A bus message as the fields of an `Event`."""
    meta = json_value.encode(message.meta, "meta")
    if len(meta) > limits.META_BYTES:
        raise RecadoError(
            "meta_too_large",
            f"The meta is over the limit of {limits.META_BYTES:,} bytes.",
            "Put content in the payload.",
        )
    payload = json_value.encode(message.payload, "payload")
    return check_name(message.action), payload.decode(), meta.decode()


def unpack(type: Type, sender: str, fingerprint: bytes, to: str, body: SharedEvent) -> Message:
    """A friend's event or task as a bus message. Raises if they sent what no bus would."""
    payload, meta = read_json(body.payload, "payload"), read_json(body.meta, "meta")
    assert_valid_message(Message(type, sender, to, body.action, payload, meta))
    meta["friend"] = fingerprint.hex()
    return create_message(type, sender, to, body.action, payload, meta)


def read_json(text: str, what: str) -> Any:
    value = json_value.parse(text, what)
    json_value.check(value, what)
    return value


def check_name(name: str) -> str:
    if not (0 < len(name) <= limits.ACTION_CHARS and name.isprintable()):
        raise RecadoError(
            "bad_name",
            f"{quoted(name)} cannot name an agent, action or event between friends.",
            f"Use 1 to {limits.ACTION_CHARS} printable characters.",
        )
    return name


def summarize_task(body: bytes) -> MessageSummary:
    task = wire.decode(body, Task, "bad_message")
    try:
        trace = msgspec.json.decode(task.meta, type=_Trace).trace_id
    except (msgspec.DecodeError, RecursionError):
        trace = ""
    call = Call(task.agent, task.action, trace)
    return MessageSummary(f"{task.agent} {task.action} {task.payload}", call=call)


def summarize_result(body: bytes) -> MessageSummary:
    result = wire.decode(body, Result, "bad_message")
    if result.error is None:
        return MessageSummary(result.value, result.task)
    parts = filter(None, ["error", result.error, result.cause, result.reason])
    return MessageSummary(": ".join(parts), result.task)
