"""What a scan for secrets costs, and how often it raises a false alarm."""

import gzip
import re
import statistics
import subprocess
import sysconfig
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from recado.scanning.scan import Hit, scan_file, scan_text

ROOT = Path(__file__).parent.parent
STDLIB = Path(sysconfig.get_path("stdlib"))
MIB = 2**20
# Where real secrets are kept for tests, by their kind. To find these is no false alarm.
TEST_KEYS = {
    "a private key": r"\.pem$",
    "a recado home or backup": r":tests/formats/",
    "a recado invite link": r":docs/vectors/",
}


def git(*words: str, stdin: bytes = b"") -> bytes:
    command = ["git", "-C", str(ROOT), *words]
    return subprocess.run(command, input=stdin, capture_output=True, check=True).stdout


def history() -> Iterator[tuple[str, bytes]]:
    """Every version of every file that was ever committed."""
    listed = git("rev-list", "--objects", "--filter=object:type=blob", "HEAD").decode()
    blobs = [line.split(" ", 1) for line in listed.splitlines() if " " in line]
    contents = git("cat-file", "--batch", stdin="\n".join(id for id, _ in blobs).encode())
    start = 0
    for id, name in blobs:
        body = contents.index(b"\n", start) + 1
        end = body + int(contents[start:body].split()[2])
        yield f"{id[:8]}:{name}", contents[body:end]
        start = end + 1


def standard_library() -> Iterator[tuple[str, bytes]]:
    """Its source, with its tests and their data."""
    for path in sorted(STDLIB.rglob("*")):
        name = path.relative_to(STDLIB)
        is_built = path.suffix in (".pyc", ".so", ".a", ".o") or name.parts[0] == "site-packages"
        if path.is_file() and not is_built:
            yield str(name), path.read_bytes()


def is_test_key(hit: Hit) -> bool:
    return hit.kind in TEST_KEYS and bool(re.search(TEST_KEYS[hit.kind], hit.where))


def count_alarms(title: str, files: Iterable[tuple[str, bytes]]) -> None:
    """List each file with a hit."""
    total, keys, alarms = 0, [], []
    for name, content in files:
        total += 1
        hits = scan_file(name, [content]).hits
        if false := [hit for hit in hits if not is_test_key(hit)]:
            alarms.append(false[0])
        elif hits:
            keys.append(name)
    rate = 1000 * len(alarms) / total
    print(f"{title}: {len(alarms)} of {total:,} files alarm, {rate:.2f} in 1,000 (target: under 1)")
    for hit in alarms:
        print(f"  {hit.describe()}")
    if keys:
        print(f"  left out, {len(keys)} with real test keys: {', '.join(keys)}")


def milliseconds(work: Callable[[], object], times: int = 1) -> float:
    """The median processor time, which other programs on the machine change little."""
    spent = []
    for _ in range(times):
        start = time.process_time()
        work()
        spent.append(time.process_time() - start)
    return 1000 * statistics.median(spent)


def main() -> None:
    prose = (ROOT / "docs/architecture.md").read_text("utf-8")
    print(f"first scan, with its imports: {milliseconds(lambda: scan_text('hello')):.0f} ms")
    print(f"clean 2 KB message: {milliseconds(lambda: scan_text(prose[:2048]), 1000):.3f} ms")
    source = b"".join(path.read_bytes() for path in sorted(STDLIB.glob("*.py")))
    spent = milliseconds(lambda: scan_file("source", [source]), 5)
    print(f"source code: {len(source) / MIB / spent * 1000:.0f} MiB/s")
    units = "sk-", " eyJ", "//", "://a:", "://a:b@", "aws key ", "xoxb-1-", "1", "\\"
    lines = [unit * (MIB // len(unit)) for unit in units]
    worst = max(milliseconds(lambda line=line: scan_text(line)) for line in lines)
    print(f"worst of {len(lines)} hostile lines of 1 MiB: {worst:.0f} ms")
    bomb = gzip.compress(bytes(16 * MIB)) * 640
    print(f"gzip bomb of 10 GiB: {milliseconds(lambda: scan_file('bomb', [bomb])):.0f} ms")
    count_alarms("git history", history())
    count_alarms("standard library", standard_library())


if __name__ == "__main__":
    main()
