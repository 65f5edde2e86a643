"""Real relays, nodes and processes for the tests to use."""

import asyncio
import inspect
import time

import pytest

on_both_stores = pytest.mark.parametrize("store", ["sqlite", "postgres"])


async def eventually(look, timeout=20, pause=0.02):
    """The first true result of `look`, which may be async."""
    deadline = time.monotonic() + timeout
    while True:
        found = look()
        if inspect.isawaitable(found):
            found = await found
        if found:
            return found
        assert time.monotonic() < deadline, f"still {found!r} after {timeout} s"
        await asyncio.sleep(pause)


def lines_of(path):
    return path.read_text().splitlines() if path.exists() else []
