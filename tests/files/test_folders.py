"""Folders, and files that keep their place, from one friend to another."""

import io
import os
import tarfile

import pytest
from support.nodes import home_of
from support.refusals import refused

from recado import limits
from recado.files import attachments
from recado.files.packing import Folder
from recado.files.receiving import Attached
from recado.policy.roles import Role

API = {"v1/openapi.yaml": "one", "v2/openapi.yaml": "two", "run.sh": "#!/bin/sh"}


def make(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_text() for path in files}


def executables(folder):
    return [name for name in contents(folder) if os.access(folder / name, os.X_OK)]


@pytest.fixture
def api(tmp_path):
    folder = make(tmp_path / "work/api", API)
    (folder / "run.sh").chmod(0o755)
    return folder


@pytest.fixture
async def friends(net):
    return await net.friends("ada", "bea")


@pytest.fixture
def carry(friends, tmp_path):
    """Send paths from Ada, or from another node of hers, and save them as Bea."""
    ada, bea = friends

    async def carry(*paths, sender=ada):
        await sender.send("bea", files=paths)
        (mail,) = (await bea.read(wait=20)).messages
        return await bea.save(mail.id, tmp_path / "saved")

    return carry


@pytest.fixture
async def agent(net, friends, api, monkeypatch):
    monkeypatch.chdir(api.parent)
    return await net.open("ada", role="agent")


async def test_a_folder_arrives_as_it_was(api, carry, tmp_path):
    more = {"é" * 90 + "/" + "長" * 60: "long", "large": "x" * (2 * limits.MIB + 1), "none": ""}
    (make(api, more) / "logs").mkdir()
    (saved,) = await carry(api)
    assert list((tmp_path / "saved").iterdir()) == [saved] == [tmp_path / "saved/api"]
    assert (contents(saved), executables(saved)) == (API | more, ["run.sh"])
    assert (saved / "logs").is_dir()


async def test_a_folder_is_never_saved_into_or_over_what_is_there(api, carry, tmp_path):
    (tmp_path / "saved/api").mkdir(parents=True)
    (elsewhere := tmp_path / "elsewhere").mkdir()
    (tmp_path / "saved/api (2)").symlink_to(elsewhere)
    (tmp_path / "saved/v1").symlink_to(elsewhere)
    paths = await carry(api, api / "v1/openapi.yaml", api / "v2/openapi.yaml")
    names = [path.relative_to(tmp_path / "saved").as_posix() for path in paths]
    assert names == ["api (3)", "v1 (2)/openapi.yaml", "v2/openapi.yaml"]
    assert contents(elsewhere) == contents(tmp_path / "saved/api") == {}


async def test_files_with_one_name_keep_their_paths(api, carry, tmp_path):
    await carry(*(api / name for name in API))
    assert (contents(tmp_path / "saved"), executables(tmp_path / "saved")) == (API, ["run.sh"])


async def test_files_with_names_of_their_own_tell_nothing_of_their_folders(api, carry, tmp_path):
    await carry(api / "v1/openapi.yaml", api / "run.sh")
    assert set(contents(tmp_path / "saved")) == {"openapi.yaml", "run.sh"}


async def test_a_folder_can_be_saved_as_its_archive(api, friends, tmp_path):
    home = home_of(friends[0])
    async with attachments.encrypted(home, Role(home), [api], "bea") as (files, _):
        (path,) = await attachments.save(home, Attached(None, files), tmp_path, unpack=False)
    assert (path.name, tarfile.is_tarfile(path)) == ("api.tar", True)


def test_an_archive_holds_no_local_details(api):
    (api / "run.sh").chmod(0o4750)
    packed = b"".join((folder := Folder(api / "v1/..")).chunks())
    assert (folder.name, folder.size) == ("api.tar", len(packed))
    with tarfile.open(fileobj=io.BytesIO(packed), mode="r:") as archive:
        assert {(m.uid, m.gid, m.uname, m.gname) for m in archive} == {(0, 0, "", "")}
        assert {member.mode for member in archive} == {0o644, 0o755}
    os.utime(api / "run.sh", (1, 1))
    assert b"".join(Folder(api).chunks()) == packed


async def test_a_link_to_a_file_in_the_folder_is_sent_as_a_copy(api, carry):
    (api / "latest.yaml").symlink_to("v2/openapi.yaml")
    (saved,) = await carry(api)
    assert contents(saved) == API | {"latest.yaml": "two"}
    assert not (saved / "latest.yaml").is_symlink()


@pytest.mark.parametrize(
    "target", ["../diary", "..", "v1", "gone", "odd", "ignored", ".git/config"]
)
def test_no_other_link_is_followed(api, target):
    make(api, {"../diary": "", "ignored": "", ".gitignore": "ignored", ".git/config": ""})
    (api / "odd").symlink_to(target)
    with refused("bad_file", "'odd' is a link"):
        Folder(api)
    (api / ".gitignore").write_text("odd")
    Folder(api)


def test_a_special_file_is_refused_by_name(api):
    os.mkfifo(api / "v1/.gitignore")
    with refused("bad_file", "'v1/.gitignore' is not a plain file"):
        Folder(api)


@pytest.mark.parametrize("change", ["grown", "shrunk", "link", "pipe"])
def test_a_file_that_changes_after_it_was_listed_is_not_sent(api, change):
    folder, file = Folder(make(api, {"../diary": "own"})), api / "v1/openapi.yaml"
    if change in ("grown", "shrunk"):
        file.write_text("longer" if change == "grown" else "")
    else:
        file.unlink()
        file.symlink_to(api / "../diary") if change == "link" else os.mkfifo(file)
    with refused("bad_file", "changed while it was read"):
        list(folder.chunks())


@pytest.mark.parametrize(
    ("files", "why"),
    [
        ({"a/" * 33 + "x": ""}, "over 32 folders deep"),
        ({str(number): "" for number in range(41)}, "over 40 files"),
        ({".gitignore": "*", "a": ""}, "only files that git ignores"),
    ],
)
def test_what_could_not_be_saved_is_not_sent(tmp_path, monkeypatch, files, why):
    monkeypatch.setattr(limits, "FOLDER_FILES", 40)
    with refused("bad_file", why):
        Folder(make(tmp_path, files))


def test_a_folder_over_the_size_limit_is_refused_unread(api):
    for name in API:
        os.truncate(api / name, limits.FILE_BYTES // 2)
    with refused("file_too_large", "'api'"):
        Folder(api)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("v1/.env", "TOKEN=1"),
        ("v1/.env.example.local", "TOKEN=1"),
        ("v1/.ssh/config", ""),
        ("v1/.env.example", "-----BEGIN OPENSSH PRIVATE KEY-----"),
        ("v1/notes.txt", "-----BEGIN OPENSSH PRIVATE KEY-----"),
        ("v1/ada/home.db", ""),
    ],
)
async def test_one_secret_in_a_folder_refuses_an_agents_whole_send(
    api, agent, carry, tmp_path, name, text
):
    make(api, {name: text})
    with refused("path_refused", f"'api/{name}'.*send bea --file {api}$"):
        await agent.send("bea", files=["api/run.sh", "api"])
    assert not list(tmp_path.glob("ada/files/*"))
    make(api, {".gitignore": name})
    (saved,) = await carry("api", sender=agent)
    assert contents(saved) == API | {".gitignore": name}


async def test_an_agent_sends_templates_of_settings(api, agent, carry):
    names = ".env.example", ".env.sample", ".env.template", ".env.local.dist", "example.env"
    make(api, dict.fromkeys(names, "TOKEN="))
    folder, *files = await carry("api", *(f"api/{name}" for name in names), sender=agent)
    assert tuple(file.name for file in files) == names
    assert set(contents(folder)) == {*API, *names}


async def test_a_templates_name_does_not_hide_a_secret(api, agent):
    (make(api, {".env": "TOKEN=1"}) / ".env.example").symlink_to(".env")
    with refused("path_refused"):
        await agent.send("bea", files=["api/.env.example"])
