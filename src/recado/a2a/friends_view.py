"""An exposed agent as one friend sees it: with their own tasks and contexts, and no others."""

import uuid
from collections.abc import AsyncGenerator
from contextlib import aclosing

import msgspec

from recado.a2a import limits, methods, paging, results
from recado.a2a.errors import A2aError, Code, Json, error, nonsense, task_not_found
from recado.a2a.local_agent import LocalAgent
from recado.a2a.methods import Request
from recado.a2a.ownership import Kind, Ownership


class FriendsView:
    def __init__(self, agent: LocalAgent, owned: Ownership) -> None:
        self._agent = agent
        self._owned = owned

    async def perform(self, request: Request) -> AsyncGenerator[Json]:
        """Yield the results of a checked request: one, unless it streams."""
        if request.method == methods.LIST:
            yield await self._list(request)
        elif request.method in methods.STREAMING:
            async with aclosing(self._agent.stream(self._inbound(request))) as events:
                async for event in events:
                    yield self._outbound(event)
        elif request.method == methods.SEND:
            yield self._outbound(await self._agent.call(self._inbound(request)))
        else:
            yield await self._one_task(request)

    async def _one_task(self, request: Request) -> Json:
        task = await self._agent.call(self._inbound(request))
        if task.get("id") != request.params["id"]:
            raise nonsense("something other than the task that was named")
        self._outbound({"task": task})
        return task

    def _inbound(self, request: Request) -> Request:
        """Refuse a request that names another's task, and put its context in the agent's terms."""
        message = request.params.get("message", {})
        named = request.params.get("id"), message.get("taskId")
        for id in filter(None, [*named, *message.get("referenceTaskIds", [])]):
            if self._owned.agents_id("task", id) is None:
                raise task_not_found()
        if not (context := message.get("contextId")):
            return request
        message = {**message, "contextId": self._agents_context(context)}
        return request._replace(params={**request.params, "message": message})

    def _agents_context(self, id: str) -> str:
        """A context that a friend names is a new one, even if another has that name too."""
        if known := self._owned.agents_id("context", id):
            return known
        fresh = str(uuid.uuid4())
        self._owned.claim("context", fresh, id)
        return fresh

    def _outbound(self, result: Json) -> Json:
        """Note an event's ids as this friend's, and put its context in their terms, in place."""
        kind, event = results.event_of(result)
        if task_id := results.task_id_of(event):
            self._claim("task", task_id)
        if event.context_id:
            shown, body = self._claim("context", event.context_id), result[kind]
            for holder in [body, *_messages_in(body, event)]:
                if holder.get("contextId") == event.context_id:
                    holder["contextId"] = shown
        return result

    def _claim(self, kind: Kind, agents_id: str) -> str:
        # An agent that knows a messageId may answer with what it made for whoever used it first.
        if (id := self._owned.claim(kind, agents_id)) is None:
            message = f"The agent answered with a {kind} that is not yours. Use a new messageId."
            raise error(Code.INVALID_AGENT_RESPONSE, message, "not_yours")
        return id

    async def _list(self, request: Request) -> Json:
        """Make a page of our own, since the agent's tokens and counts tell of everyone's tasks."""
        params = request.params
        own = await self._own_tasks(request)
        remaining = paging.remaining(own, params)
        tasks: list[Json] = []
        room = limits.JSON_BYTES - 4 * limits.ID_CHARS  # for the token
        for listed in remaining[: paging.size(params)]:
            task = paging.as_listed(await self._in_full(listed, request), params)
            room -= len(msgspec.json.encode(task)) + 1
            if room < 0 and tasks:
                break
            tasks.append(task)
        last = remaining[len(tasks) - 1] if len(tasks) < len(remaining) else None
        return paging.page(tasks, params, len(own), last)

    async def _in_full(self, listed: Json, request: Request) -> Json:
        """Fetch a listed task's history and artifacts."""
        history = {name: value for name, value in request.params.items() if name == "historyLength"}
        try:
            return await self._one_task(
                Request(methods.GET, {"id": listed["id"], **history}, request.extensions)
            )
        except A2aError:
            if request.params.get("includeArtifacts"):
                raise
        # Artifacts that are too large to fetch must not spoil a list that did not ask for them.
        self._outbound({"task": listed})
        return listed

    async def _own_tasks(self, request: Request) -> list[Json]:
        """Give this friend's tasks that the filters let by, without history or artifacts."""
        filters = "status", "statusTimestampAfter"
        query = {name: request.params[name] for name in filters if name in request.params}
        query |= {"pageSize": limits.LARGEST_PAGE, "historyLength": 0}
        if context := request.params.get("contextId"):
            if not (agents_id := self._owned.agents_id("context", context)):
                return []
            query["contextId"] = agents_id
        own, found = self._owned.tasks(), {}
        for _ in range(limits.LIST_PAGES):
            page = await self._agent.call(request._replace(params=query))
            if not isinstance(tasks := page.get("tasks", []), list):
                raise nonsense("a malformed list")
            for task in tasks:
                results.event_of({"task": task})
                if task["id"] in own:
                    found[task["id"]] = task
            if not page.get("nextPageToken") or len(found) == len(own):
                return list(found.values())
            query["pageToken"] = page["nextPageToken"]
        message = "The agent has too many tasks to list. Give a contextId or statusTimestampAfter."
        raise error(Code.INTERNAL_ERROR, message, "too_many_tasks")


def _messages_in(body: Json, event: results.Event) -> list[Json]:
    found = list(body["history"]) if isinstance(event, results.Task) and event.history else []
    if isinstance(event, results.Task | results.StatusUpdate) and event.status.message:
        found.append(body["status"]["message"])
    return found
