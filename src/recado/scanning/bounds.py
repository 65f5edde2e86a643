"""How much one scan does. What lies beyond a bound is reported as skipped."""

from recado.limits import FOLDER_FILES, KIB, MIB

SCAN_SECONDS = 20  # of processor time, so that a busy machine scans as much as an idle one
SCAN_UNPACKED_BYTES = 128 * MIB  # that come out of decompression; it keeps a bomb quick
SCAN_MEMBERS = 2 * FOLDER_FILES  # the largest folder, and as many again in its archives
SCAN_DEPTH = 5  # layers of packing, of which a .tar.gz has two
SCAN_ZIP_BYTES = 32 * MIB  # a zip's index is at its end, so it is held in memory
SCAN_NAME_BYTES = 64 * KIB  # of a tar's extended header, which is held in memory too
SCAN_BLOCK_BYTES = 256 * KIB  # searched at once
SCAN_BINARY_BLOCKS = 64  # of an attachment that is not text, or a video would take seconds
SCAN_SECRET_BYTES = 8 * KIB  # blocks overlap by this, so that no secret is cut in two
SCAN_HITS = 5  # enough for the owner to decide on
SCAN_NOTES = 5  # on what was skipped; the rest are counted
SCAN_PATH_CHARACTERS = 120  # of a path that is shown
