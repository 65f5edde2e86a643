"""A release knows nothing of folders, and still gets all that is in one."""

import subprocess
from pathlib import Path

import pytest
from support.nodes import befriend

from releases.driving import complete, saved, shows

LONG = "é" * 80 + ".txt"


@pytest.fixture
async def friends(release, released, today, tmp_path):
    """Ada on the release, and Bea on today's code."""
    async with release.relay(tmp_path / "relay.db") as url:
        ada, bea = await released.open("ada", url), await today.open("bea", url)
        await befriend(ada, bea)
        yield ada, bea


@pytest.fixture
def api(tmp_path):
    for version in ("v1", "v2"):
        (tmp_path / "api" / version).mkdir(parents=True)
        (tmp_path / "api" / version / LONG).write_text(version)
    (tmp_path / "api/run.sh").touch(0o755)
    return tmp_path / "api"


async def test_a_release_saves_a_folder_as_an_archive_that_tar_opens(friends, api, tmp_path):
    ada, bea = friends
    await bea.send("ada", files=[api, api / "v1" / LONG, api / "v2" / LONG])
    (mail,) = (await ada.read(wait=20)).messages
    archive, *files = map(Path, await ada.save(mail.id, folder := tmp_path / "saved"))
    assert (archive.name, [file.read_text() for file in files]) == ("api.tar", ["v1", "v2"])
    opened = subprocess.run(["tar", "-xf", archive], cwd=folder, check=True, capture_output=True)
    assert opened.stderr == b""
    assert (folder / "api/v2" / LONG).read_text() == "v2"
    assert (folder / "api/run.sh").stat().st_mode & 0o100


async def test_both_sign_the_same_hashes_for_a_job_with_folders(friends, api, tmp_path):
    ada, bea = friends
    job = await ada.jobs.offer("bea", "An API", "Two versions")
    await shows(bea.jobs.all, id=job.id, state="offered")
    await bea.jobs.bid(job.id, price="40 euros", files=[api, api / "run.sh"])
    await bea.jobs.approve(job.id)
    bid = await shows(ada.jobs.all, id=job.id, price="40 euros", waiting_for="hirer")
    await ada.jobs.approve(job.id, due=bid.due)
    await shows(bea.jobs.all, id=job.id, state="agreed")

    await bea.jobs.deliver(job.id, "Here it is.", files=[api])
    await complete(ada, bea, job.id)
    (delivery,) = [step for step in (await ada.jobs.get(job.id)).timeline if step.act == "deliver"]
    assert list(await saved(ada, delivery.id, tmp_path / "saved")) == ["api.tar"]
    for holder, checker in [(ada, bea), (bea, ada)]:
        checked = await checker.jobs.verify(await holder.jobs.receipt(job.id))
        assert checked.terms.price == "40 euros"
