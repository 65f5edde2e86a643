"""OpenTelemetry spans for a bus's messages. They hold names and ids, and never a payload."""

from typing import TYPE_CHECKING, Any

from recado.bus.context import trace_of
from recado.bus.message import Message

if TYPE_CHECKING:
    from opentelemetry.trace import Span, TracerProvider


class OpenTelemetryMiddleware:
    """Middleware that makes an OpenTelemetry span of each message. It needs the extra `otel`.

    Give it to `bus.use`. Spans hold names and ids, and never a payload. `meta.traceparent` carries
    the trace to a friend's bus. Without `tracer_provider`, the global one is used.
    """

    def __init__(self, tracer_provider: "TracerProvider | None" = None) -> None:
        from opentelemetry import context, trace  # the extra `otel`
        from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

        self._context, self._trace = context, trace
        self._w3c = TraceContextTextMapPropagator()
        self._tracer = trace.get_tracer("recado", tracer_provider=tracer_provider)
        self._open: dict[int, tuple[Span, Any]] = {}

    def before_handle(self, message: Message) -> None:
        """Start the message's span. For a friend's message, it continues their trace."""
        meta, kinds = message.meta, self._trace.SpanKind
        is_served = "friend" in meta
        theirs = {"traceparent": str(meta.get("traceparent"))}
        if is_served:
            kind = kinds.SERVER
        elif "/" in message.to:
            kind = kinds.CLIENT
        else:
            kind = kinds.INTERNAL
        span = self._tracer.start_span(
            f"{message.to} {message.action}",
            context=self._w3c.extract(theirs) if is_served else None,
            kind=kind,
            attributes={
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
        """End the message's span."""
        span, token = self._open.pop(id(message))
        self._context.detach(token)
        span.end()

    def on_error(self, message: Message, error: BaseException) -> None:
        """End the message's span as failed, with the error's type but not its text."""
        if opened := self._open.get(id(message)):  # not if an earlier middleware refused it
            opened[0].set_status(self._trace.StatusCode.ERROR, type(error).__name__)
            self.after_handle(message, None)
