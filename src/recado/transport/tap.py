"""Seeing a WebSocket's bytes as they arrive, where aiohttp shows only whole messages."""

import asyncio
from collections.abc import Callable
from typing import cast

import aiohttp


def tap(
    socket: aiohttp.ClientWebSocketResponse, on_bytes: Callable[[int], None]
) -> Callable[[], None]:
    """Report the size of each read. Gives a function that drops the connection at once."""
    connection = socket._response.connection
    if connection is None or connection.transport is None:
        return lambda: None  # it has ended already
    transport = connection.transport
    transport.set_protocol(_Tap(cast(asyncio.Protocol, transport.get_protocol()), on_bytes))
    return transport.abort


class _Tap(asyncio.Protocol):
    def __init__(self, behind: asyncio.Protocol, on_bytes: Callable[[int], None]) -> None:
        self._behind = behind
        self._on_bytes = on_bytes

    def data_received(self, data: bytes) -> None:
        self._on_bytes(len(data))
        self._behind.data_received(data)

    def eof_received(self) -> bool | None:
        return self._behind.eof_received()

    def connection_lost(self, exc: Exception | None) -> None:
        self._behind.connection_lost(exc)

    def pause_writing(self) -> None:
        self._behind.pause_writing()

    def resume_writing(self) -> None:
        self._behind.resume_writing()
