"""No test sleeps for a fixed time: it would be slow when it passes, and could pass unearned.

Wait with `support.eventually` or `support.evidence`. To show that nothing happens, first wait for
a sign that recado has looked and decided, such as a later message that does get through.
"""

import re
from collections import Counter
from pathlib import Path

import pytest

TESTS = Path(__file__).parent
SLEEP = re.compile(r"\b(?:sleep|wait_for_timeout)\((?!0[,)])")  # sleep(0) only yields

# The number of sleeps that a file may have. The simulation has any number: its clock is virtual.
ALLOWED = {
    # The interval of a loop that waits for evidence.
    "support/__init__.py": 1,
    "support/nostr.py": 1,
    "support/postgres.py": 2,
    # The delay is the fault or the load under test.
    "calls/test_faces.py": 2,  # an action that hangs, and one that waits for a file
    "messages/test_acknowledging.py": 1,  # a handler that hangs
    "calls/test_examples_of_frameworks.py": 1,  # a model that waits for a file
    "delivery/test_faults.py": 1,  # random gaps between messages
    "direct/test_route.py": 1,  # a body that trickles in
    "faults/agent.py": 1,  # the pace of the load
    "faults/killing.py": 3,  # when to kill, how long to stay dead, and one polling interval
    "relay/test_abuse.py": 1,  # how long a flood lasts
    "support/bad_nostr.py": 3,  # a distant relay's handshake and frames, and the pace of a flood
    "support/slow_link.py": 1,  # the time that bytes take to cross it
    # Real hosts drop keys that come sooner than a person's, by timers that show nowhere.
    "support/tmux.py": 1,
    # Nor do they show when they have taken in the tools of an MCP server that has just started.
    "support/hosts.py": 1,
}


def test_no_test_sleeps_for_a_fixed_time():
    found = Counter()
    for file in TESTS.rglob("*.py"):
        path = file.relative_to(TESTS)
        if not {"simulation", "node_modules", "test_sleeps.py"} & set(path.parts):
            found[path.as_posix()] = len(SLEEP.findall(file.read_text()))
    assert dict(+found) == ALLOWED, __doc__


@pytest.mark.parametrize(
    ("line", "is_fixed"),
    [
        ("await asyncio.sleep(0.1)", True),
        ("sleep(PAUSE)", True),
        ("await page.wait_for_timeout(500)", True),
        ("await asyncio.sleep(0)", False),
    ],
)
def test_the_guard_knows_a_fixed_sleep(line, is_fixed):
    assert bool(SLEEP.search(line)) == is_fixed
