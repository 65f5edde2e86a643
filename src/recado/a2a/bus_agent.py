"""A friend's ordinary bus agent as an A2A agent. Each message runs one action, as one task."""

import asyncio
import uuid
from collections.abc import AsyncGenerator
from contextlib import aclosing
from datetime import UTC, datetime

from recado.a2a import limits, methods, paging, results, skills
from recado.a2a.errors import Code, Json, error, task_not_found
from recado.a2a.methods import Request
from recado.calls.tasks import Tasks
from recado.errors import unexpected
from recado.limits import ASK_TIMEOUT, RETENTION
from recado.results import Grant, Task


class _Task:
    """A task in A2A's terms, and its updates for whoever follows it."""

    def __init__(self, id: str, context_id: str) -> None:
        self.id, self.context_id = id, context_id
        self.status: Json = {}
        self.artifacts: list[Json] = []
        self._changed = asyncio.Event()
        self.set_status(results.SUBMITTED)

    @property
    def has_ended(self) -> bool:
        return self.status["state"] not in (results.SUBMITTED, results.WORKING)

    def to_json(self) -> Json:
        task = {"id": self.id, "contextId": self.context_id, "status": self.status}
        return {**task, "artifacts": self.artifacts}

    def set_status(self, state: str, words: object = None) -> None:
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        self.status = {"state": state, "timestamp": now}
        if words is not None:
            message = {"messageId": str(uuid.uuid4()), "role": "ROLE_AGENT"}
            self.status["message"] = {**message, "parts": [skills.part_of(words)]}
        self._changed.set()
        self._changed = asyncio.Event()

    def update(self, task: Task) -> None:
        if self.has_ended or task.state == "submitted":
            return
        if task.state == "completed":
            self.artifacts = [{"artifactId": "result", "parts": [skills.part_of(task.result)]}]
            self.set_status(results.COMPLETED)
        elif task.state == "working":
            self.set_status(results.WORKING, task.progress)
        elif task.state == "cancelled":
            self.set_status(results.CANCELED)
        else:
            self.set_status(
                results.FAILED, task.error and f"{task.error.message} {task.error.hint}"
            )

    async def ended(self) -> None:
        while not self.has_ended:
            await self._changed.wait()

    async def events(self) -> AsyncGenerator[Json]:
        ids = {"taskId": self.id, "contextId": self.context_id}
        changed, is_last = self._changed, self.has_ended
        yield {"task": self.to_json()}
        while not is_last:
            await changed.wait()
            changed, is_last, status = self._changed, self.has_ended, self.status
            for artifact in self.artifacts:
                yield {"artifactUpdate": {**ids, "artifact": artifact, "lastChunk": True}}
            yield {"statusUpdate": {**ids, "status": status}}


class BusAgent:
    def __init__(self, durable: Tasks, to: str) -> None:
        self.granted: list[Grant] = []
        self._durable = durable
        self._to = to
        self._tasks: dict[str, _Task] = {}  # oldest first
        self._following: set[asyncio.Task[None]] = set()

    async def card(self) -> Json:
        return skills.card_of(self.granted[0].agent, self.granted)

    async def perform(self, request: Request) -> AsyncGenerator[Json]:
        """Yield the results of a request, in order."""
        method, params = request.method, request.params
        if method == methods.LIST:
            yield self._list(params)
            return
        task = await self._start(params) if "message" in params else self._find(params["id"])
        if method == methods.SUBSCRIBE and task.has_ended:
            raise error(Code.UNSUPPORTED_OPERATION, "That task has ended. Use GetTask.")
        if method in methods.STREAMING:
            async with aclosing(task.events()) as events:
                async for event in events:
                    yield event
        elif method == methods.SEND:
            if not params.get("configuration", {}).get("returnImmediately"):
                await task.ended()
            yield {"task": task.to_json()}
        else:
            if method == methods.CANCEL:
                await self._cancel(task)
            yield task.to_json()

    async def finish(self) -> None:
        """Stop following the open tasks. They go on, and their results come as mail."""
        works = list(self._following)
        for work in works:
            work.cancel()
        await asyncio.gather(*works, return_exceptions=True)

    def _find(self, id: str) -> _Task:
        if id not in self._tasks:
            raise task_not_found()
        return self._tasks[id]

    async def _start(self, params: Json) -> _Task:
        message = params["message"]
        if message.get("taskId"):
            self._find(message["taskId"])
            raise error(Code.UNSUPPORTED_OPERATION, "A skill takes one message. Start a new task.")
        action, payload = skills.action_and_payload(params, self.granted)
        timeout = _timeout_of(params)
        self._make_room()
        started = await self._durable.start(self._to, action, payload, timeout=timeout)
        task = _Task(started.id, message.get("contextId") or str(uuid.uuid4()))
        self._tasks[task.id] = task
        work = asyncio.create_task(self._follow(task))
        self._following.add(work)
        work.add_done_callback(self._following.remove)
        return task

    async def _follow(self, task: _Task) -> None:
        try:
            async for latest in self._durable.watch(task.id):
                task.update(latest)
        except Exception as failure:
            task.set_status(results.FAILED, str(unexpected(failure)))

    async def _cancel(self, task: _Task) -> None:
        if task.has_ended:
            raise error(Code.TASK_NOT_CANCELABLE, "That task has ended. Use GetTask.")
        task.update(await self._durable.cancel(task.id))

    def _make_room(self) -> None:
        if len(self._tasks) < limits.SKILL_TASKS:
            return
        oldest = next((task for task in self._tasks.values() if task.has_ended), None)
        if oldest is None:
            message = f"{len(self._tasks):,} tasks are running. Wait for one to end."
            raise error(Code.INTERNAL_ERROR, message, "busy")
        del self._tasks[oldest.id]

    def _list(self, params: Json) -> Json:
        since = paging.seconds(params.get("statusTimestampAfter"))
        matching = [
            task.to_json()
            for task in self._tasks.values()
            if params.get("contextId") in (None, "", task.context_id)
            and params.get("status") in (None, "TASK_STATE_UNSPECIFIED", task.status["state"])
            and paging.seconds(task.status["timestamp"]) >= since
        ]
        remaining, size = paging.remaining(matching, params), paging.size(params)
        tasks = [paging.as_listed(task, params) for task in remaining[:size]]
        last = tasks[-1] if len(remaining) > size else None
        return paging.page(tasks, params, len(matching), last)


def _timeout_of(params: Json) -> float:
    timeout = skills.metadata_of(params).get("timeoutSeconds", ASK_TIMEOUT)
    if not isinstance(timeout, int | float) or not 0 < timeout <= RETENTION:
        raise error(Code.INVALID_PARAMS, "metadata.timeoutSeconds must be above 0, up to 30 days.")
    return float(timeout)
