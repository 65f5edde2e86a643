"""`python -m simulation SEED` replays one storm. `python -m simulation FIRST END` runs many."""

import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor

from simulation import plots, world


def tally(seed):
    try:
        ended = world.run(plots.storm_of(seed), seed)
    except Exception as error:
        print(f"seed {seed}: {error!r}", flush=True)
        return Counter(seeds=1, failures=1)
    accepted = sum(message.is_accepted for message in ended.truth.messages.values())
    return Counter(seeds=1, messages=accepted, commits=ended.commits)


if __name__ == "__main__":
    match list(map(int, sys.argv[1:])):
        case [seed]:
            print(*world.run(plots.storm_of(seed), seed).trace, sep="\n")
        case [first, end]:
            with ProcessPoolExecutor() as pool:
                total = sum(pool.map(tally, range(first, end), chunksize=5), Counter())
            print(
                ", ".join(
                    f"{total[key]:,} {key}" for key in ("seeds", "messages", "commits", "failures")
                )
            )
            sys.exit(bool(total["failures"]))
        case _:
            sys.exit(__doc__)
