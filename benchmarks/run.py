"""Time every system in shuffled rounds, and print the medians. Usage: run.py PEERS_PYTHON"""

import json
import os
import random
import statistics
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

ROUNDS = int(os.environ.get("BENCH_ROUNDS", "5"))
SYSTEMS = {
    "recado, messages": ["bench_recado.py", "relay"],
    "recado, messages, direct": ["bench_recado.py", "direct"],
    "SLIM, MLS": ["bench_slim.py"],
    "recado, ask through a relay": ["bench_ask.py", "relay"],
    "a2a-sdk, SQLite": ["bench_a2a.py"],
    "recado, ask in one process": ["bench_ask.py", "local"],
    "autogen-core, in one process": ["bench_autogen.py"],
}


def run(name: str, peers_python: str) -> dict[str, float]:
    script, *arguments = SYSTEMS[name]
    python = sys.executable if name.startswith("recado") else peers_python
    command = [python, str(Path(__file__).with_name(script)), *arguments]
    output = subprocess.run(command, stdout=subprocess.PIPE, check=True, timeout=180).stdout
    return dict(json.loads(output.splitlines()[-1]))


def main(peers_python: str) -> None:
    runs = defaultdict(list)
    for _ in range(ROUNDS):
        for name in random.sample(list(SYSTEMS), len(SYSTEMS)):
            runs[name].append(run(name, peers_python))
    print("| System | A second (lowest to highest) | Round trip p50 / p99, ms | CPU for each, µs |")
    print("|---|---|---|---|")
    for name in SYSTEMS:
        figures = {key: [one[key] for one in runs[name]] for key in runs[name][0]}
        mid = {key: statistics.median(values) for key, values in figures.items()}
        rates = figures["per_second"]
        print(
            f"| {name} | {mid['per_second']:,.0f} ({min(rates):,.0f} to {max(rates):,.0f}) "
            f"| {mid['p50_ms']:.3g} / {mid['p99_ms']:.3g} | {mid['cpu_us']:,.0f} |"
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
