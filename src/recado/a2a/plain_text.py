"""An exposed agent for a caller that speaks no A2A: text in, text out."""

import asyncio
import uuid
from contextlib import aclosing, suppress
from typing import Annotated

import msgspec
from msgspec import Meta

from recado.a2a import limits, methods, results
from recado.a2a.errors import A2aError, Json, answer_too_large
from recado.a2a.friends_view import FriendsView
from recado.a2a.methods import Id, Request
from recado.a2a.results import ArtifactUpdate, Message, Part, StatusUpdate, Task
from recado.bus.errors import ActionError
from recado.bus.progress import report_progress
from recado.limits import CLOSE_TIMEOUT

ACTION = "message"

_AT_WORK = results.SUBMITTED, results.WORKING


class Text(msgspec.Struct, forbid_unknown_fields=True):
    text: str
    task_id: Annotated[Id, Meta(description="To answer a task that is input_required")] = ""
    context_id: Annotated[Id, Meta(description="To go on with an earlier conversation")] = ""


def description(card: Json) -> str:
    """Say what the agent does, for the list of a friend's actions."""
    lines = [f"Send text to the A2A agent {card['name']}. {card.get('description', '')}"]
    lines += [
        f"- {skill.get('name', skill['id'])}: {skill.get('description', '')}"
        for skill in card.get("skills", [])
    ]
    return "\n".join(lines)[: limits.SUMMARY_CHARS]


async def converse(view: FriendsView, said: Text, *, streams: bool) -> Json:
    """Send text, and wait until the agent has finished or asks back."""
    message = {"messageId": str(uuid.uuid4()), "role": "ROLE_USER", "parts": [{"text": said.text}]}
    ids = {"taskId": said.task_id or None, "contextId": said.context_id or None}
    method = methods.STREAM if streams else methods.SEND
    outcome = _Outcome()
    try:
        request = methods.checked(method, {"message": {**message, **ids}})
        async with aclosing(view.perform(request)) as events:
            async for result in events:
                _, event = results.event_of(result)
                outcome.add(event)
                if isinstance(event, StatusUpdate):
                    if event.status.state not in _AT_WORK:
                        break
                    if words := _text_of(outcome.words):
                        await report_progress(words[: limits.SUMMARY_CHARS])
    except A2aError as failure:
        reason = f"The A2A agent failed with {failure.body['code']}: {failure.body['message']}"
        raise ActionError(reason, "a2a_error") from None
    except asyncio.CancelledError:
        if outcome.task_id:
            await _cancel(view, outcome.task_id)
        raise
    return outcome.to_json()


class _Outcome:
    """What a task's events add up to."""

    def __init__(self) -> None:
        self.task_id: str | None = None
        self.words: list[Part] = []  # of the latest status, or of a lone message
        self._context_id: str | None = None
        self._state = results.COMPLETED
        self._artifacts: dict[str, list[Part]] = {}
        self._text_chars = 0

    def add(self, event: results.Event) -> None:
        self.task_id = results.task_id_of(event) or self.task_id
        self._context_id = event.context_id or self._context_id
        if isinstance(event, Message):
            self.words = event.parts
        elif isinstance(event, ArtifactUpdate):
            self._add_artifact(event.artifact, append=bool(event.append))
        else:
            self._state = str(event.status.state)
            self.words = event.status.message.parts if event.status.message else []
        if isinstance(event, Task):
            for artifact in event.artifacts or []:
                self._add_artifact(artifact, append=False)

    def to_json(self) -> Json:
        groups = [*self._artifacts.values(), self.words]
        files = [
            {"name": part.filename, "media_type": part.media_type, "url": part.url}
            for parts in groups
            for part in parts
            if part.raw is not None or part.url
        ]
        return {
            "state": self._state.removeprefix("TASK_STATE_").lower(),
            "text": "\n\n".join(filter(None, map(_text_of, groups))),
            "files": files,
            "task_id": self.task_id,
            "context_id": self._context_id,
        }

    def _add_artifact(self, artifact: results.Artifact, *, append: bool) -> None:
        parts = self._artifacts.setdefault(artifact.artifact_id, [])
        if not append:
            self._text_chars -= len(_text_of(parts)) + len(parts)
            parts.clear()
        # A file is only named, so its bytes are not kept.
        parts += [msgspec.structs.replace(p, raw="") if p.raw else p for p in artifact.parts]
        self._text_chars += len(_text_of(artifact.parts)) + len(artifact.parts)
        if self._text_chars > limits.JSON_BYTES:
            raise answer_too_large()


def _text_of(parts: list[Part]) -> str:
    """Join parts. Texts may be the chunks of one, so nothing goes between them."""
    return "".join(
        part.text or "" if part.data is None else f"{msgspec.json.encode(part.data).decode()}\n"
        for part in parts
    )


async def _cancel(view: FriendsView, task_id: str) -> None:
    cancelling = view.perform(Request(methods.CANCEL, {"id": task_id}))
    with suppress(A2aError, TimeoutError):
        async with asyncio.timeout(CLOSE_TIMEOUT), aclosing(cancelling):
            await anext(cancelling)
