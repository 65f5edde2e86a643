"""A folder of 5,000 small files, against one file of the same size, from sending until saved."""

import os
import statistics
import time
from pathlib import Path

import uvloop
from common import ROUNDS
from staging import befriend, relay_process

from recado import Node

FILES, FILE_BYTES, SUBFOLDERS, RULES = 5000, 2048, 100, 150


def make_sources(workspace: Path) -> tuple[Path, Path]:
    """One file, and a folder with a `.gitignore` as long as the usual ones."""
    for number in range(FILES):
        path = workspace / f"tree/src/part{number % SUBFOLDERS}/module{number}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(os.urandom(FILE_BYTES))
    rules = (f"*.x{n}\ncache{n}/\ndocs/**/out{n}\n" for n in range(RULES // 3))
    (workspace / "tree/.gitignore").write_text("".join(rules))
    (workspace / "one").write_bytes(os.urandom(FILES * FILE_BYTES))
    os.sync()  # or the first fsync of a round would pay for all of this
    return workspace / "one", workspace / "tree"


async def carry(sender: Node, reader: Node, source: Path, target: Path) -> tuple[float, float]:
    """The seconds until the message is read, and from then until it is saved."""
    started = time.perf_counter()
    await sender.send("b", files=[source])
    (mail,) = (await reader.read(wait=60)).messages
    read = time.perf_counter()
    (saved,) = await reader.save(mail.id, target)
    ended = time.perf_counter()
    assert saved.is_file() or len(list(saved.rglob("*.py"))) == FILES
    return read - started, ended - read


async def main(folder: Path, relay: str) -> None:
    sources = make_sources(folder / "work")
    os.environ["RECADO_WORKSPACE"] = str(folder / "work")
    async with (
        Node.open(folder / "a", name="a", relay=relay) as owner,
        Node.open(folder / "b", name="b", relay=relay) as reader,
    ):
        await befriend(reader, owner)
        # An agent sends, since each of its files has to pass the guard too.
        async with Node.open(folder / "a", role="agent") as agent:
            rounds = [
                [await carry(agent, reader, source, folder / "saved") for source in sources]
                for _ in range(ROUNDS)
            ]
    totals = []
    names = f"One file of {FILES * FILE_BYTES / 2**20:.1f} MiB", f"{FILES:,} files"
    for name, times in zip(names, zip(*rounds, strict=True), strict=True):
        sending, saving = map(statistics.median, zip(*times, strict=True))
        totals.append(statistics.median(map(sum, times)))
        print(
            f"{name}: {totals[-1]:.2f} s (sending {sending:.2f}, saving {saving:.2f};"
            f" highest {max(map(sum, times)):.2f})"
        )
    print(f"Target for the folder: {3 * totals[0] + 2:.2f} s")


if __name__ == "__main__":
    with relay_process() as (scratch, url, _):
        uvloop.run(main(Path(scratch).resolve(), url))
