"""A commit wakes those who wait on its tables, in every process, and the cache is never behind."""

import asyncio
import os
import subprocess
import sys
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import eventually

from recado import limits
from recado.service.setup import Settings, open_home
from recado.store import key_values
from recado.store.home import Home
from recado.util.tasks import background

WRITE = """
import pathlib, sys
from recado.store.home import Home
Home(pathlib.Path(sys.argv[1])).db.run("INSERT INTO facts VALUES ('news', 1)")
"""


@pytest.fixture
def home(tmp_path):
    with closing(open_home(tmp_path / "ada", Settings("ada", no_relay=True))) as home:
        yield home


@pytest.fixture
def without_polling(monkeypatch):
    for name in ("POLL", "TICK", "LONGEST_SLEEP"):
        monkeypatch.setattr(limits, name, 10**9)


def pipes(home):
    return list(home.path.glob("notices-*"))


@pytest.mark.usefixtures("without_polling")
async def test_another_processs_commit_wakes_only_those_who_wait_on_its_table(home):
    async with background(home.changes.watch()):
        await eventually(lambda: pipes(home))
        wanted, other = (
            asyncio.create_task(home.changes.wait(on=(t,))) for t in ("facts", "unread")
        )
        await asyncio.to_thread(
            subprocess.run, [sys.executable, "-c", WRITE, home.path], check=True
        )
        await asyncio.wait_for(wanted, 20)
        assert not other.done()
        other.cancel()
    assert not pipes(home)


@pytest.mark.usefixtures("without_polling")
async def test_a_statement_that_changes_nothing_wakes_nobody(home):
    waiting = asyncio.create_task(home.changes.wait())
    await asyncio.sleep(0)
    with home.write():
        home.db.run("DELETE FROM facts WHERE name = 'none'")
    done, _ = await asyncio.wait([waiting], timeout=0)
    assert not done
    key_values.put(home.db, "news", 1)
    await asyncio.wait_for(waiting, 20)


@pytest.mark.parametrize("has_pipes", [True, False])
async def test_a_commit_that_sends_no_notice_is_found_by_the_poll(home, monkeypatch, has_pipes):
    def refuse(*_):
        raise PermissionError

    monkeypatch.setattr(limits, "LONGEST_SLEEP", 10**9)
    if not has_pipes:
        monkeypatch.setattr(os, "mkfifo", refuse)
        monkeypatch.setattr(limits, "POLL", 10**9)
    async with background(home.changes.watch()):
        news = home.changes.until(lambda: key_values.get(home.db, "news"), 20, ("facts",))
        waiting = asyncio.create_task(news)
        await asyncio.sleep(0)
        with closing(Home(home.path)) as released:
            released.db.on_commit = None
            key_values.put(released.db, "news", 1)
        assert await asyncio.wait_for(waiting, 15)


def test_a_killed_process_leaves_no_pipe_and_a_suspended_one_holds_up_no_commit(home):
    os.mkfifo(home.path / "notices-killed")
    os.mkfifo(unread := home.path / "notices-suspended")
    with os.fdopen(os.open(unread, os.O_RDWR | os.O_NONBLOCK), "wb", 0) as pipe:
        while pipe.write(bytes(512)):
            pass
        key_values.put(home.db, "news", 1)
        assert pipes(home) == [unread]


STEPS = st.sampled_from(["read", "write", "write and undo", "commit", "roll back", "other writes"])


def test_the_cache_gives_what_the_database_holds(home):
    sql, values = "SELECT value FROM facts WHERE name = 'n'", iter(range(10**9))

    def write(db):
        key_values.put(db, "n", next(values))

    def check():
        assert home.db.cached(sql) == home.db.run(sql)

    def transaction(steps):
        with home.db.transaction():
            for step in steps:
                if step == "write":
                    write(home.db)
                elif step == "write and undo":
                    with pytest.raises(KeyError), home.db.transaction():  # noqa: PT012
                        write(home.db)
                        check()
                        raise KeyError
                elif step == "roll back":
                    raise KeyError
                elif step != "read":
                    return step
                check()
        return None

    @given(st.lists(STEPS, max_size=30))
    def run(script):
        steps, step = iter(script), "commit"
        while step:
            try:
                step = transaction(steps)
            except KeyError:
                step = "roll back"
            if step == "other writes":
                write(other.db)
            check()

    with closing(Home(home.path)) as other, home.db.unsynced(), other.db.unsynced():
        run()
