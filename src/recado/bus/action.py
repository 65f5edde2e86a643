"""A function as an action or a listener: how it is called, and what it says about itself."""

import dataclasses
import inspect
import typing
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from types import AsyncGeneratorType
from typing import Any, TypeVar

import msgspec

from recado.bus import context, models, progress
from recado.bus.errors import BadPayload
from recado.bus.message import Message
from recado.errors import RecadoError, quoted

Handler = Callable[..., Any]
H = TypeVar("H", bound=Handler)

_POSITIONAL = inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD


def repeatable(function: H) -> H:
    """Declare that an action is safe to run again, as a decorator.

    A friend's task is then started afresh after its worker's restart, and not `interrupted`.
    """
    vars(function)["is_repeatable"] = True
    return function


class Action:
    """A function that handles messages, with what its signature says about how to call it."""

    def __init__(self, name: str, function: Handler) -> None:
        if not isinstance(name, str) or not name or not callable(function):
            raise _unusable(name)
        self.function = function
        self.is_repeatable = getattr(function, "is_repeatable", False) is True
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
        self._is_model = models.is_model(self._shape)

    @property
    def description(self) -> str:
        """The function's docstring, which friends are shown."""
        return (inspect.getdoc(self.function) or "") if inspect.isroutine(self.function) else ""

    @property
    def schema(self) -> dict[str, Any]:
        """JSON Schema of the payload."""
        if self._shape is None:
            return {"type": "object"}
        if self._is_model:
            return dict(self._shape.model_json_schema())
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

    @property
    def result_schema(self) -> dict[str, Any] | None:
        """JSON Schema of the result, if it is annotated as a pydantic model."""
        shape = _hint(self.function, "return")
        if typing.get_origin(shape) in (AsyncIterator, AsyncGenerator):
            shape = typing.get_args(shape)[0]
        if models.is_model(shape):
            return dict(shape.model_json_schema(mode="serialization"))
        return None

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
        if isinstance(result, AsyncGeneratorType):
            return await progress.last_of(result)
        return await result if hasattr(result, "__await__") else result

    def _convert(self, message: Message) -> Any:
        """Convert the payload to the declared type, or raise `bad_payload`."""
        try:
            if self._is_model:
                return models.validated(self._shape, message.payload)
            return msgspec.convert(message.payload, self._shape)
        except msgspec.ValidationError as error:
            misfit = BadPayload(f"The payload does not fit: {error}.", "bad_payload")
        misfit.task = message
        raise misfit


def _declared_shape(function: Handler, parameter: inspect.Parameter) -> Any:
    """Return the payload's annotation, if it is a model, a TypedDict, a dataclass or a Struct."""
    shape = parameter.annotation
    if isinstance(shape, str):
        shape = _hint(function, parameter.name)
    is_struct = isinstance(shape, type) and issubclass(shape, msgspec.Struct)
    is_known = is_struct or hasattr(shape, "__required_keys__") or models.is_model(shape)
    return shape if is_known or dataclasses.is_dataclass(shape) else None


def _hint(function: Handler, name: str) -> Any:
    try:
        return typing.get_type_hints(function, include_extras=True).get(name)
    except (NameError, TypeError):  # it names what only a type checker sees
        return None


def _unusable(name: object) -> RecadoError:
    return RecadoError(
        "bad_action",
        f"{quoted(str(name))} cannot be an action or a listener.",
        "Give a name, and a function that takes (payload) or (payload, message).",
    )
