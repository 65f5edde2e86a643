"""Earlier releases, installed from this repository's history, and running any version's code."""

import asyncio
import json
import subprocess
import sys
import sysconfig
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest
from filelock import FileLock

from support.processes import Person

# The commit of each release. One more line here puts it through all of tests/releases/.
RELEASES = [
    "1f067f4a910a438f1d887d6a338b04f04f6250c9",
]

ROOT = Path(__file__).parents[2]
_PATIENCE = 60  # seconds, for any one step


@dataclass(frozen=True)
class Version:
    """A release or today's code: an interpreter, and the `recado` package that it must import."""

    python: Path
    package: Path

    def command(self, *words):
        # -I: neither PYTHONPATH nor the current folder may put another version first.
        return [str(self.python), "-I", *map(str, words)]

    def check(self, imported):
        """Fail unless that file belongs to this version."""
        assert Path(imported).resolve().parent == self.package.resolve(), imported

    def person(self, home, relay):
        """Someone who runs this version's commands and MCP server on that home."""
        return _Person(self.command("-m", "recado"), home, relay)

    @asynccontextmanager
    async def relay(self, db, url="http://127.0.0.1:0"):
        """Run this version's relay and give its URL. Pass an earlier URL to take its place."""
        port = url.rpartition(":")[2]
        command = self.command("-m", "recado", "relay", "--json", "--port", port, "--db", db)
        async with running(command) as process:
            yield (await read_json(process))["url"]


TODAY = Version(Path(sys.executable), ROOT / "src/recado")


class _Person(Person):
    def __init__(self, command, home, relay):
        super().__init__(home, home.name, relay)
        self.command = command


def install(commit, folder):
    """Install a release in that folder, unless another test process has done so."""
    _skip_if_missing(commit)
    folder.mkdir(exist_ok=True)
    with FileLock(folder / "lock"):
        if not (folder / "ready").exists():
            _build(commit, folder)
            (folder / "ready").touch()
    release = Version(folder / "venv/bin/python", _site_packages(folder) / "recado")
    release.check(_run(*release.command("-c", "import recado; print(recado.__file__)")).strip())
    return release


def _skip_if_missing(commit):
    try:
        _run("git", "-C", ROOT, "cat-file", "-e", f"{commit}^{{commit}}")
    except (AssertionError, FileNotFoundError):
        pytest.skip(
            f"needs git, and the release {commit[:7]} in its history: run "
            "`git fetch --unshallow`, or `git clone` the repository if this is a source archive"
        )


def _build(commit, folder):
    archive = folder / "recado.tar.gz"
    _run("git", "-C", ROOT, "archive", "--prefix=recado/", "--output", archive, commit)
    _run(sys.executable, "-m", "venv", "--clear", "--without-pip", folder / "venv")
    # The dependencies are borrowed, so that no network is needed. Python reads no .pth files in
    # a folder that is added this way, which leaves out today's editable install.
    (_site_packages(folder) / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    offline = "--no-index", "--no-build-isolation", "--no-deps", "--no-cache-dir"
    python = folder / "venv/bin/python"
    _run(python, "-I", "-m", "pip", "install", "--ignore-installed", *offline, archive)


def _site_packages(folder):
    (packages,) = folder.glob("venv/lib/*/site-packages")
    return packages


def _run(*command):
    done = subprocess.run(command, capture_output=True, text=True, timeout=_PATIENCE, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@asynccontextmanager
async def running(command, **how):
    """Run a process for the length of the block. Its stderr goes into the test's report."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    process = await asyncio.create_subprocess_exec(*command, limit=2**24, **pipes, **how)
    try:
        yield process
    finally:
        # Killed, so that a database is left with its log unmerged: the harder case to open.
        if process.returncode is None:
            process.kill()
        await process.communicate()


async def read_json(process):
    """Read the next line that a process prints."""
    line = await asyncio.wait_for(process.stdout.readline(), _PATIENCE)
    assert line, "the process ended without an answer"
    return json.loads(line, object_hook=Result)


class Result(dict):
    """A JSON object whose keys are also attributes, as on the result that it was made from."""

    def __getattr__(self, key):
        try:
            return self[key]
        except KeyError:
            raise AttributeError(key) from None
