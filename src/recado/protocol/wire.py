"""MessagePack, and the field types that several structures share."""

from functools import cache
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Meta

from recado.errors import Malformed

T = TypeVar("T")

Bytes16 = Annotated[bytes, Meta(min_length=16, max_length=16)]
Bytes32 = Annotated[bytes, Meta(min_length=32, max_length=32)]
Bytes64 = Annotated[bytes, Meta(min_length=64, max_length=64)]
Count = Annotated[int, Meta(ge=0, le=2**53)]
Milliseconds = Annotated[int, Meta(ge=0, le=2**47)]  # since 1970; any calendar can show these

encode = msgspec.msgpack.Encoder().encode


class Secret(msgspec.Struct):
    """A structure that holds keys, tokens or text, which must not reach a log or a traceback."""

    def __repr__(self) -> str:
        return f"<{type(self).__name__}>"


def decode(data: bytes | msgspec.Raw, shape: type[T], refusal: str) -> T:
    """Parse untrusted bytes, or raise Malformed with the code `refusal`."""
    try:
        parsed: T = _decoder(shape).decode(data)  # type: ignore[arg-type]
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        raise Malformed(refusal) from None
    return parsed


@cache
def _decoder(shape: Any) -> msgspec.msgpack.Decoder[Any]:
    return msgspec.msgpack.Decoder(shape)
