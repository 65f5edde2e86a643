"""A relay's log: one JSON object a line, with no identity, address or token in it."""

import json
import logging
from datetime import UTC, datetime


class JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        """Other libraries' messages may quote a client, so only their source is told."""
        is_ours = record.name.startswith("recado")
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "event": getattr(record, "event", record.name),
            "message": record.getMessage() if is_ours else f"{record.module}:{record.lineno}",
        }
        return json.dumps(line)


def log_as_json() -> None:
    for handler in logging.root.handlers:
        handler.setFormatter(JsonLines())
    logging.getLogger("recado.relay").setLevel(logging.INFO)
