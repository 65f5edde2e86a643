"""Usage: python -m faults MESSAGES [KBIT...]

The numbers after the first are the rates that the agents' links change between.
"""

import sys
import tempfile
from pathlib import Path

from faults import killing

count, *kbits = map(int, sys.argv[1:])
with tempfile.TemporaryDirectory() as folder:
    tally = killing.run(Path(folder), count, seed=None, kbits=kbits or killing.KBITS)
print(*(f"{count:>9,} {what}" for what, count in tally.items()), sep="\n")
sys.exit(any(tally[fault] for fault in ("lost", "repeated", "out of order")))
