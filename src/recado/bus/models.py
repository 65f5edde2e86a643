"""Pydantic's models as payloads and results. They are known by their methods, with no import."""

from typing import Any

import msgspec


def is_model(value: object) -> bool:
    """Whether it is a model's class, or an instance of one."""
    return hasattr(value, "model_validate_json") and hasattr(value, "model_json_schema")


def dumped(value: Any) -> Any:
    """A model as JSON's types, under the names that its schema has. Else the value itself."""
    is_instance = is_model(value) and not isinstance(value, type)
    return value.model_dump(mode="json", by_alias=True) if is_instance else value


def validated(model: Any, payload: Any) -> Any:
    """The payload as an instance of the model. Raises msgspec's ValidationError."""
    try:
        return model.model_validate_json(msgspec.json.encode(payload, enc_hook=dumped))
    except ValueError as error:
        faults = error.errors() if hasattr(error, "errors") else [{"msg": "Not JSON", "loc": ()}]
    places = (".".join(map(str, ("$", *fault["loc"]))) for fault in faults)
    said = [f"{fault['msg']} - at `{place}`" for fault, place in zip(faults, places, strict=True)]
    raise msgspec.ValidationError("; ".join(said[:5]))
