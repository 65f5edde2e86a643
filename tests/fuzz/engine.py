"""One target under atheris, which ends the process without unwinding it."""

import asyncio
import sys
from contextlib import AsyncExitStack
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["recado"]):
    from fuzz.scene import Scene
    from fuzz.targets import TARGETS

seconds, name, folder, postgres_url = sys.argv[1:]
run, stack = asyncio.new_event_loop().run_until_complete, AsyncExitStack()
scene = run(Scene(Path(folder), postgres_url).set())
seeds, feed = run(stack.enter_async_context(TARGETS[name](scene)))
(corpus := scene.folder / "corpus").mkdir()
for number, seed in enumerate(seeds):
    (corpus / str(number)).write_bytes(seed)
options = f"-max_total_time={seconds}", "-timeout=10", "-verbosity=0", "-print_final_stats=1"
atheris.Setup([name, str(corpus), *options], lambda data: run(feed(data)))
atheris.Fuzz()
