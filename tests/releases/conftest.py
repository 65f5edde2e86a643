import os

import pytest
from support.release import RELEASES, TODAY, install

from releases.driving import program


@pytest.fixture(scope="session", params=RELEASES, ids=lambda commit: commit[:7])
def release(request, tmp_path_factory):
    """Each release in turn, installed once for the whole run."""
    folder = tmp_path_factory.getbasetemp()
    if "PYTEST_XDIST_WORKER" in os.environ:
        folder = folder.parent  # which the workers share
    return install(request.param, folder / f"release-{request.param[:7]}")


@pytest.fixture
async def released(release, tmp_path):
    """A program that runs on the release."""
    async with program(release, tmp_path) as started:
        yield started


@pytest.fixture
async def today(tmp_path):
    """The same program on today's code, with the same homes."""
    async with program(TODAY, tmp_path) as started:
        yield started
