"""What recado's own benchmarks start from."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from common import HOST, free_port, process, scratch


@contextmanager
def relay_process() -> Iterator[tuple[str, str, int]]:
    """A folder for homes, and the URL and pid of a relay."""
    port = free_port()
    with scratch() as folder:
        options = "--port", port, "--db", f"{folder}/relay.db", "--deposit-rate", 0
        with process(sys.executable, "-m", "recado", "relay", *options) as pid:
            yield folder, f"http://{HOST}:{port}", pid
