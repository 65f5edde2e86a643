"""OpenTelemetry spans for a bus's messages. They hold names and ids, and never a payload."""

from typing import TYPE_CHECKING, Any

from recado.bus.context import trace_of
from recado.bus.message import Message

if TYPE_CHECKING:
    from opentelemetry.trace import Span, TracerProvider


class OpenTelemetryMiddleware:
    """A span for each message. `meta.traceparent` carries it to a friend's bus."""

    def __init__(self, tracer_provider: "TracerProvider | None" = None) -> None:
        from opentelemetry import context, trace  # the extra `otel`
        from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

        self._context, self._trace = context, trace
        self._w3c = TraceContextTextMapPropagator()
        self._tracer = trace.get_tracer("recado", tracer_provider=tracer_provider)
        self._open: dict[int, tuple[Span, Any]] = {}

    def before_handle(self, message: Message) -> None:
        meta, kinds = message.meta, self._trace.SpanKind
        is_served = "friend" in meta
        theirs = {"traceparent": str(meta.get("traceparent"))}
        span = self._tracer.start_span(
            f"{message.to} {message.action}",
            self._w3c.extract(theirs) if is_served else None,
            kinds.SERVER if is_served else kinds.CLIENT if "/" in message.to else kinds.INTERNAL,
            {
                "recado.type": message.type,
                "recado.from": message.sender,
                "recado.request_id": meta["requestId"],
                "recado.trace_id": trace_of(message),
            },
        )
        inside = self._trace.set_span_in_context(span)
        self._w3c.inject(meta, inside)
        self._open[id(message)] = span, self._context.attach(inside)

    def after_handle(self, message: Message, result: object) -> None:
        span, token = self._open.pop(id(message))
        self._context.detach(token)
        span.end()

    def on_error(self, message: Message, error: BaseException) -> None:
        if opened := self._open.get(id(message)):  # not if an earlier middleware refused it
            opened[0].set_status(self._trace.StatusCode.ERROR, type(error).__name__)
            self.after_handle(message, None)
