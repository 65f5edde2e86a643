import os
from collections import defaultdict

import pytest
from hypothesis import settings
from support import programs
from support.certificates import Authority
from support.middleboxes import Middleboxes
from support.nodes import Network
from support.nostr import NostrRelays
from support.postgres import Postgres
from support.processes import Person, RelayProcess, make_friends

settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
settings.load_profile("seeded")

# At once, so that fixtures of every scope, and the processes that they start, have no proxy either.
for variable in [name for name in os.environ if name.lower().endswith("_proxy")]:
    del os.environ[variable]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and isinstance(report.longrepr, tuple):
        report.left_out = report.longrepr[2].removeprefix("Skipped: ")
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"  # a missing program must not pass for a green run
        report.longrepr = f"CI may skip nothing: {report.longrepr}"
    return report


def pytest_terminal_summary(terminalreporter):
    """Name the tests that were left out, the reasons, and the command that brings them in."""
    left_out = defaultdict(set)
    for outcome in ("skipped", "failed", "error"):
        for report in terminalreporter.stats.get(outcome, []):
            if reason := getattr(report, "left_out", None):
                left_out[reason].add(report.nodeid.partition("[")[0])
    if left_out:
        terminalreporter.section("left out", yellow=True)
        for reason, tests in sorted(left_out.items()):
            terminalreporter.line("\n    ".join([f"{reason}:", *sorted(tests)]))
        terminalreporter.line(programs.advice())


@pytest.fixture(autouse=True)
def _away_from_the_real_home(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith(("RECADO_", "XDG_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("RECADO_NOSTR_RELAYS", "off")  # until a test names relays of its own
    # Pairing looks through a range of ports, which must hold no server but this test's.
    worker = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0")[2:])
    monkeypatch.setenv("RECADO_PORT", str(20_000 + (os.getppid() % 50 * 10 + worker) * 20))


@pytest.fixture(scope="session")
def postgres():
    programs.need("initdb")
    with Postgres() as server:
        yield server


@pytest.fixture
def store():
    """Parametrize it to run a test on PostgreSQL too."""
    return "sqlite"


@pytest.fixture
async def net(tmp_path, request, store):
    """Nodes and a relay in this process."""
    network = Network(tmp_path, store == "postgres" and request.getfixturevalue("postgres"))
    await network.add_relay()
    yield network
    await network.stop()


@pytest.fixture
def nostr(monkeypatch):
    """Starts Nostr relays on loopback, and makes them the only candidates."""
    with NostrRelays(monkeypatch) as relays:
        yield relays


@pytest.fixture
def relay(tmp_path):
    """`recado relay`, as a process."""
    started = RelayProcess(tmp_path).start()
    yield started
    started.kill()


@pytest.fixture
def boxes():
    """Starts proxies and poolers, and relays to go behind them."""
    with Middleboxes() as started:
        yield started


@pytest.fixture
def authority(tmp_path):
    return Authority(tmp_path)


@pytest.fixture
def person(tmp_path, relay):
    def make(name, url=None):
        return Person(tmp_path / name, name, url or relay.url)

    return make


@pytest.fixture
async def pair(person):
    """The homes of two friends, with no process running in either."""
    ada, bea = person("ada"), person("bea")
    await make_friends(ada, bea)
    return ada, bea
