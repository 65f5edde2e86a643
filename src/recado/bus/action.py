"""A function as an action or a listener: how it is called, and what it says about itself."""

import dataclasses
import inspect
import typing
from collections.abc import Callable
from typing import Any

import msgspec

from recado.bus import context
from recado.bus.errors import BadPayload
from recado.bus.message import Message
from recado.errors import RecadoError, quoted

Handler = Callable[..., Any]

_POSITIONAL = inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD


class Action:
    """A function that handles messages, with what its signature says about how to call it."""

    def __init__(self, name: str, function: Handler) -> None:
        if not isinstance(name, str) or not name or not callable(function):
            raise _unusable(name)
        self.function = function
        self._is_async = inspect.iscoroutinefunction(function)
        try:
            signature = inspect.signature(function)
        except ValueError:  # some built-ins have none
            self._takes_message, self._shape = False, None
            return
        positional = [p for p in signature.parameters.values() if p.kind in _POSITIONAL]
        # A default is most often a captured value, as in `lambda p, n=n: …`.
        self._takes_message = len(positional) > 1 and (
            positional[1].default is None or positional[1].default is inspect.Parameter.empty
        )
        arguments = ("payload", "message") if self._takes_message else ("payload",)
        try:
            signature.bind(*arguments)
        except TypeError:
            raise _unusable(name) from None
        self._shape = _declared_shape(function, positional[0]) if positional else None

    @property
    def description(self) -> str:
        """The function's docstring, which friends are shown."""
        return (inspect.getdoc(self.function) or "") if inspect.isroutine(self.function) else ""

    @property
    def schema(self) -> dict[str, Any]:
        """JSON Schema of the payload."""
        if self._shape is None:
            return {"type": "object"}
        try:
            schema = msgspec.json.schema(self._shape)
        except TypeError:
            raise RecadoError(
                "bad_action",
                f"{self._shape.__name__} has a field that JSON cannot hold.",
                "Give a payload for friends only fields of JSON's types.",
            ) from None
        own = schema["$defs"][schema["$ref"].rpartition("/")[2]]
        return {**own, "$defs": schema["$defs"]} if "$ref" in str(own) else dict(own)

    async def run(self, message: Message, *, may_block: bool = False) -> Any:
        """Call the function with the message's payload, and return its result.

        In a friend's task, a plain function runs in a thread unless `may_block` is set.
        """
        payload = message.payload if self._shape is None else self._convert(message)
        arguments = (payload, message) if self._takes_message else (payload,)
        if self._is_async:
            result = await self.function(*arguments)
        elif may_block or context.serving_loop.get() is None:
            result = self.function(*arguments)
        else:
            result = await context.in_thread(self.function, *arguments)
        return await result if hasattr(result, "__await__") else result

    def _convert(self, message: Message) -> Any:
        """Convert the payload to the declared type, or raise `bad_payload`."""
        try:
            return msgspec.convert(message.payload, self._shape)
        except msgspec.ValidationError as error:
            misfit = BadPayload(f"The payload does not fit: {error}.", "bad_payload")
        misfit.task = message
        raise misfit


def _declared_shape(function: Handler, parameter: inspect.Parameter) -> Any:
    """Return the payload's annotation, if it is a TypedDict, a dataclass or a msgspec Struct."""
    shape = parameter.annotation
    if isinstance(shape, str):
        try:
            shape = typing.get_type_hints(function, include_extras=True)[parameter.name]
        except (NameError, TypeError):  # it names what only a type checker sees
            return None
    is_struct = isinstance(shape, type) and issubclass(shape, msgspec.Struct)
    is_typed_dict = hasattr(shape, "__required_keys__")
    return shape if is_struct or is_typed_dict or dataclasses.is_dataclass(shape) else None


def _unusable(name: object) -> RecadoError:
    return RecadoError(
        "bad_action",
        f"{quoted(str(name))} cannot be an action or a listener.",
        "Give a name, and a function that takes (payload) or (payload, message).",
    )
