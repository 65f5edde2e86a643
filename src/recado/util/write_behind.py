"""Having the disk take a large file while it is written, so that the sync at its end is short."""

import os
from typing import IO

from recado import limits

_STEP = 8 * limits.MIB


def write(file: IO[bytes], data: bytes) -> int:
    """Write, and after each few megabytes, have the system start to put them on the disk."""
    written, end = file.write(data), file.tell()
    if end >= _STEP and end % _STEP < written and hasattr(os, "posix_fadvise"):
        # On Linux this starts the writing, and leaves in memory what has yet to be written.
        os.posix_fadvise(file.fileno(), end - _STEP, _STEP, os.POSIX_FADV_DONTNEED)
    return written
