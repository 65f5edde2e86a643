"""An event loop whose time is ours, and processes on it that can be suspended or killed."""

import asyncio
import itertools
from collections import deque
from contextvars import Context, ContextVar

PROCESS = ContextVar("process", default=None)


class Process:
    """The tasks that it spawns, and all that they go on to schedule."""

    def __init__(self, machine):
        self.machine = machine
        self.is_dead = False
        self.held = None  # while it is suspended, what it would have run
        self.sockets = []
        self._tasks = []

    def spawn(self, work):
        context = Context()
        context.run(PROCESS.set, self)
        self._tasks.append(asyncio.get_running_loop().create_task(work, context=context))
        return self._tasks[-1]

    def suspend(self):
        self.held = self.held or []

    def resume(self):
        held, self.held = self.held or [], None
        asyncio.get_running_loop()._ready.extend(held)

    def stop(self):
        """As by Ctrl-C: it may tidy up."""
        self.resume()
        self._tasks[0].cancel()

    def kill(self, *, silently=False):
        """Its tasks still unwind, but they reach neither the disk nor the network."""
        if not self.is_dead:
            self.is_dead = True
            self.resume()
            for socket in self.sockets:
                socket.hang_up(silently=silently)
            for task in self._tasks:
                task.cancel()


class _Ready(deque):
    def append(self, handle):
        process = handle._context.get(PROCESS)
        if process and process.held is not None:
            process.held.append(handle)
        else:
            super().append(handle)


class _Numbered:
    """Sets of tasks and futures go by address, which differs from run to run."""

    def __init__(self, *arguments, loop, **options):
        self._number = next(loop.numbers)
        super().__init__(*arguments, loop=loop, **options)

    def __hash__(self):
        return self._number


class _Future(_Numbered, asyncio.Future):
    pass


class _Task(_Numbered, asyncio.Task):
    pass


class VirtualLoop(asyncio.BaseEventLoop):
    """When nothing is ready to run, the time leaps to the next timer."""

    def __init__(self):
        super().__init__()
        self.numbers = itertools.count()
        self._now, self._ready, self._selector = 0.0, _Ready(), self
        self.set_task_factory(lambda loop, work, **options: _Task(work, loop=loop, **options))

    def time(self):
        return self._now

    def create_future(self):
        return _Future(loop=self)

    def select(self, timeout):
        self._now += timeout + 1e-6  # running takes time too, or a busy loop would never end

    def _process_events(self, _):
        pass

    def _write_to_self(self):
        pass
