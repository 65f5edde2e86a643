"""A relay's log: one JSON object a line, with no identity, address or token in it."""

import json
import logging
from datetime import UTC, datetime


class JsonLines(logging.Formatter):
    """Formats each log record as one line of JSON."""

    def format(self, record: logging.LogRecord) -> str:
        """Format a record. Of another library's, which may quote a client, only the source."""
        is_ours = record.name.startswith("recado")
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "event": getattr(record, "event", record.name),
            "message": record.getMessage() if is_ours else f"{record.module}:{record.lineno}",
        }
        return json.dumps(line)


def log_as_json() -> None:
    """Switch every log handler to JSON lines, and turn on the relay's own events."""
    for handler in logging.root.handlers:
        handler.setFormatter(JsonLines())
    logging.getLogger("recado.relay").setLevel(logging.INFO)
