"""What the two ends of the bridge say to each other, as the payloads and results of one action.

`open` makes an A2A call, and answers with the results that come within `wait`. Until `is_over`,
each `read` takes those that follow. Tasks and their answers are delivered once and in order, and
the caller has one read under way, so a stream loses and reorders nothing, and needs no cursor.
"""

from typing import Annotated

import msgspec
from msgspec import Meta

from recado.a2a import limits
from recado.a2a.errors import Json, answer_too_large, nonsense
from recado.a2a.methods import Id
from recado.bus import json_value
from recado.errors import RecadoError

ACTION = "a2a-1.0"

_Wait = Annotated[float, Meta(ge=0, le=limits.READ_WAIT)]


class _Step(msgspec.Struct, tag_field="step", tag=str.lower):
    pass


class Card(_Step):
    """Its one result is the agent's card."""


class Open(_Step):
    call: Id  # chosen by the caller, who can then close a call whose answer they never saw
    method: str
    params: Json
    wait: _Wait
    extensions: str = ""


class Read(_Step):
    call: Id
    wait: _Wait


class Close(_Step):
    call: Id


Step = Card | Open | Read | Close


class Answer(msgspec.Struct):
    results: list[Json] = []
    error: Json | None = None  # a JSON-RPC error, which comes after the results
    is_over: bool = True


def size_of(value: object) -> int:
    """Give the bytes that an agent's JSON takes in an `Answer`. Raises if none can hold it."""
    try:
        size = len(json_value.encode([[value]], "answer"))  # as deep as it is in one
    except RecadoError as refusal:
        is_large = refusal.code == "payload_too_large"
        raise answer_too_large() if is_large else nonsense("JSON nested too deep") from None
    if size > limits.JSON_BYTES:
        raise answer_too_large()
    return size
