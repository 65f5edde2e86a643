"""Notices between the processes of one machine, in the place of named pipes. Some are lost."""

import asyncio
from contextlib import contextmanager
from contextvars import copy_context

from simulation.loop import PROCESS


class Notices:
    def __init__(self, _):
        self._machine = PROCESS.get().machine

    def send(self, tables):
        world = self._machine.world
        for other, (on_notice, context) in self._machine.listeners.items():
            if other is not self and not (world.is_stormy and world.chance.random() < 0.1):
                asyncio.get_running_loop().call_soon(on_notice, list(tables), context=context)

    @contextmanager
    def listening(self, on_notice):
        self._machine.listeners[self] = on_notice, copy_context()
        try:
            yield True
        finally:
            del self._machine.listeners[self]
