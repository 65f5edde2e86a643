"""A bus agent's actions as A2A skills: its card, and what a message asks of it."""

from contextlib import suppress

import msgspec

from recado.a2a.errors import A2aError, Code, Json, error
from recado.a2a.results import Message
from recado.errors import listed
from recado.results import Grant

_MODES = ["application/json", "text/plain"]


def card_of(agent: str, granted: list[Grant]) -> Json:
    return {
        "name": agent,
        "description": (
            "An agent on a friend's recado bus. Name a skill in the message's metadata, as "
            '{"skill": ID}, and give its payload as a data part.'
        ),
        "version": "1",
        "capabilities": {"streaming": True},
        "defaultInputModes": _MODES,
        "defaultOutputModes": _MODES,
        "skills": [_skill(grant) for grant in granted],
    }


def action_and_payload(params: Json, granted: list[Grant]) -> tuple[str, Json]:
    """Read a message as a call of one action."""
    only = granted[0].action if len(granted) == 1 else None
    named = [grant for grant in granted if grant.action == metadata_of(params).get("skill", only)]
    if not named:
        skills = listed(grant.action for grant in granted)
        raise _unfit(f"Set the message's metadata.skill to one of: {skills}.")
    try:
        parts = msgspec.convert(params["message"], Message).parts
    except msgspec.ValidationError as misfit:
        raise _unfit(f"The message does not fit: {misfit}.") from None
    if any(part.raw is not None or part.url is not None for part in parts):
        raise error(Code.CONTENT_TYPE_NOT_SUPPORTED, "A skill takes no file. Send data or text.")
    data = [part.data for part in parts if part.data is not None]
    if not data:
        text = "\n".join(part.text or "" for part in parts)
        return named[0].action, _payload_in(text, named[0].schema)
    if len(data) > 1 or not isinstance(data[0], dict):
        raise _unfit("Give the payload as one data part that is an object.")
    return named[0].action, {name: _with_integers(value) for name, value in data[0].items()}


def metadata_of(params: Json) -> Json:
    """Join a request's metadata and its message's, since clients differ in which they can set."""
    return {**params.get("metadata", {}), **params["message"].get("metadata", {})}


def part_of(value: object) -> Json:
    """Write a result or a progress report as a part."""
    if isinstance(value, str):
        return {"text": value}
    return {"text": ""} if value is None else {"data": value, "mediaType": "application/json"}


def _skill(grant: Grant) -> Json:
    schema = msgspec.json.encode(grant.schema).decode()
    description = f"{grant.description}\nPayload: {schema}".strip()
    return {"id": grant.action, "name": grant.action, "description": description, "tags": ["bus"]}


def _payload_in(text: str, schema: Json) -> Json:
    """Text is a JSON object, or else the payload's one required field, or else its `text`."""
    with suppress(msgspec.DecodeError, RecursionError):
        return msgspec.json.decode(text, type=Json)
    match schema.get("required"):
        case [str() as field]:
            return {field: text}
    return {"text": text}


def _with_integers(value: object) -> object:
    """Make 2.0 into 2. A2A's data has only floats, which a field that is an int would refuse."""
    if isinstance(value, dict):
        return {name: _with_integers(each) for name, each in value.items()}
    if isinstance(value, list):
        return [_with_integers(each) for each in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _unfit(message: str) -> A2aError:
    return error(Code.INVALID_PARAMS, message)
