"""What a relay process counts. No label holds an identity, an address or a client's words."""

from collections import Counter
from collections.abc import Iterator

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector


class Metrics(Collector):
    """A relay's counters, as plain numbers: the library's own take a lock for each increment."""

    def __init__(self) -> None:
        self.connections = 0
        self.logins = 0
        self.operations = Counter[type]()
        self.refusals = Counter[str]()
        self.turned_away = Counter[str]()
        self.deposited_bytes = 0
        self.frames = 0
        self.frame_seconds = 0.0
        self._registry = CollectorRegistry()
        self._registry.register(self)
        ProcessCollector(registry=self._registry)

    def text(self) -> bytes:
        """Render every metric in Prometheus's text format."""
        return generate_latest(self._registry)

    def collect(self) -> Iterator[Metric]:
        """Yield the current values, when the registry asks."""
        yield GaugeMetricFamily("recado_connections", "Open WebSockets.", self.connections)
        yield GaugeMetricFamily("recado_logins", "Mailboxes whose owner is here.", self.logins)
        yield CounterMetricFamily(
            "recado_deposited_bytes", "Envelopes taken.", self.deposited_bytes
        )
        yield CounterMetricFamily("recado_frames", "Frames answered.", self.frames)
        yield CounterMetricFamily("recado_frame_seconds", "Time to answer.", self.frame_seconds)
        operations = {kind.__name__.lower(): count for kind, count in self.operations.items()}
        yield _labelled("recado_operations", "Requests.", "operation", operations)
        yield _labelled("recado_refusals", "Requests that were refused.", "code", self.refusals)
        yield _labelled("recado_dropped_connections", "Cut by us.", "reason", self.turned_away)


def _labelled(name: str, about: str, label: str, counts: dict[str, int]) -> Metric:
    """Make a counter with one sample for each value of `label`."""
    family = CounterMetricFamily(name, about, labels=[label])
    for value, count in counts.items():
        family.add_metric([value], count)
    return family
