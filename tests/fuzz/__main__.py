"""Usage: python -m fuzz SECONDS [TARGET…]. A failing input is saved here, as crash-…"""

import re
import subprocess
import sys
import tempfile

from support.postgres import Postgres

from fuzz.targets import TARGETS

seconds, *names = sys.argv[1:]
with Postgres() as postgres:
    for name in names or TARGETS:
        with tempfile.TemporaryDirectory() as folder:
            engine = "-m", "fuzz.engine", seconds, name, folder, postgres.new_database()
            ended = subprocess.run([sys.executable, *engine], capture_output=True, check=False)
        report = (ended.stderr + ended.stdout).decode(errors="replace")
        if ended.returncode:
            sys.exit(report)
        inputs = re.search(r"number_of_executed_units: (\d+)", report)[1]
        print(f"{name}: {int(inputs):,} inputs", flush=True)
