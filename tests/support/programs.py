"""The system's programs, as `tests/programs` finds them."""

import subprocess
from functools import cache
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[1] / "programs"


@cache
def where(name):
    """The path of a program, or None."""
    return _ask("where", name) or None


def need(name):
    """The path of a program. Without it, the test is left out."""
    return where(name) or pytest.skip(f"needs {name}")


def advice():
    """The command that installs what is missing, if anything is."""
    return _ask("advise")


def _ask(*words):
    done = subprocess.run([SCRIPT, *words], stdout=subprocess.PIPE, timeout=60, check=False)
    return done.stdout.decode().strip()
