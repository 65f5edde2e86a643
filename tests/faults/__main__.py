"""Usage: python -m faults MESSAGES"""

import sys
import tempfile
from pathlib import Path

from faults import killing

with tempfile.TemporaryDirectory() as folder:
    tally = killing.run(Path(folder), int(sys.argv[1]), seed=None)
print(*(f"{count:>9,} {what}" for what, count in tally.items()), sep="\n")
sys.exit(any(tally[fault] for fault in ("lost", "repeated", "out of order")))
