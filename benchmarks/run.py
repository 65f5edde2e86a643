"""Time every system in shuffled rounds, print the medians and draw them. Usage: run.py PYTHON

PYTHON is that of the environment which holds the other systems.
"""

import json
import os
import random
import re
import shutil
import statistics
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import chart
from common import ROUNDS

HERE = Path(__file__).parent
SYSTEMS = {
    "recado, messages": "bench_recado.py relay",
    "recado, messages, in waves of 256": "bench_recado.py relay waves",
    "recado, messages, direct": "bench_recado.py direct",
    "SLIM, MLS, nothing on disk": "bench_slim.py",
    "JetStream, synced, plaintext": "bench_nats.py",
    "recado's relay, SQLite, 1 in flight": "bench_relay.py sqlite 1",
    "recado's relay, SQLite, 8 in flight": "bench_relay.py sqlite 8",
    "recado's relay, PostgreSQL, 1 in flight": "bench_relay.py postgres 1",
    "recado's relay, PostgreSQL, 8 in flight": "bench_relay.py postgres 8",
    "recado, ask through a relay": "bench_ask.py relay",
    "a2a-sdk, SQLite, plaintext": "bench_a2a.py",
    "recado, ask in one process": "bench_ask.py local",
    "autogen-core, in one process": "bench_autogen.py",
}
_PEERS = "SLIM", "JetStream", "a2a"
PANELS = {
    "Messages a second, one pair (more is better)": ("per_second", "recado, messages$", *_PEERS),
    "Round trip, median ms (less is better)": ("p50_ms", "recado, (messages$|ask thr)", *_PEERS),
}
_MESSAGES, _SLIM, _A2A = (
    "recado, messages",
    "SLIM, MLS, nothing on disk",
    "a2a-sdk, SQLite, plaintext",
)
# A figure of one system over that of another, and its target: a floor for rates, else a ceiling.
RATIOS = {
    "messages a second, against SLIM": ("per_second", _MESSAGES, _SLIM, 8),
    "the same in waves of 256": ("per_second", "recado, messages, in waves of 256", _SLIM, 7),
    "a message's round trip, against a2a-sdk's": ("p50_ms", _MESSAGES, _A2A, 0.6),
    "an ask's round trip, against a2a-sdk's": ("p50_ms", "recado, ask through a relay", _A2A, 0.6),
    "a direct round trip, against the relay's": ("p50_ms", f"{_MESSAGES}, direct", _MESSAGES, 0.75),
}


def run(name: str, peers_python: str) -> dict[str, float]:
    script, *arguments = SYSTEMS[name].split()
    python = sys.executable if name.startswith("recado") else peers_python
    done = subprocess.run(
        [python, HERE / script, *arguments], capture_output=True, check=False, timeout=180
    )
    if done.returncode:
        sys.exit(f"{name} failed:\n{done.stderr.decode()}")
    return dict(json.loads(done.stdout.splitlines()[-1]))


def has_jetstream() -> bool:
    """Before 2.10, it cannot sync each write."""
    program = shutil.which(os.environ.get("NATS_SERVER", "nats-server"))
    version = re.findall(rb"\d+", subprocess.check_output([program, "-v"])) if program else []
    return [int(part) for part in version[:2]] >= [2, 10]


def print_ratios(medians: dict[str, dict[str, float]]) -> None:
    print("\n| Ratio | Measured | Target | |\n|---|---|---|---|")
    for title, (figure, ours, other, target) in RATIOS.items():
        ratio, is_rate = medians[ours][figure] / medians[other][figure], figure == "per_second"
        is_met = ratio >= target if is_rate else ratio <= target
        bound = "at least" if is_rate else "at most"
        print(f"| {title} | {ratio:.2f} | {bound} {target} | {'met' if is_met else 'missed'} |")


def main(peers_python: str) -> None:
    names, runs = list(SYSTEMS), defaultdict(lambda: defaultdict(list))
    if not has_jetstream():
        print("JetStream is left out: put nats-server 2.10 or newer on PATH, or set NATS_SERVER.\n")
        names = [name for name in names if not name.startswith("JetStream")]
    for _ in range(ROUNDS):
        for name in random.sample(names, len(names)):
            for figure, value in run(name, peers_python).items():
                runs[name][figure].append(value)
    medians = {
        name: {figure: statistics.median(values) for figure, values in runs[name].items()}
        for name in names
    }

    print("| System | A second (lowest to highest) | Round trip p50 / p99, ms | CPU for each, µs |")
    print("|---|---|---|---|")
    for name, mid in medians.items():
        rates = runs[name]["per_second"]
        trip = f"{mid['p50_ms']:.3g} / {mid['p99_ms']:.3g}" if "p50_ms" in mid else ""
        print(
            f"| {name} | {mid['per_second']:,.0f} ({min(rates):,.0f} to {max(rates):,.0f}) "
            f"| {trip} | {mid['cpu_us']:,.0f} |"
        )
    print_ratios(medians)
    panels = {
        title: {name: medians[name][figure] for name in names if re.match("|".join(shown), name)}
        for title, (figure, *shown) in PANELS.items()
    }
    (HERE.parent / "docs/benchmarks.svg").write_text(chart.draw(panels))


if __name__ == "__main__":
    main(*sys.argv[1:])
