"""Several relay processes on one PostgreSQL, and moving there."""

import asyncio

import pytest
from support.client import TOKEN
from support.nodes import befriend, reaches, texts
from support.postgres import Postgres

from recado import limits
from recado.limits import PAGE_BYTES
from recado.relay.postgres.notify import Notifier
from recado.relay.rules import Quotas
from recado.relay.stores import open_store

pytestmark = pytest.mark.parametrize("store", ["postgres"])


@pytest.fixture
def twins(net, connect):
    """Ada is logged in at one process, and Bea is connected to another."""

    async def start(quotas=None):
        one = await net.add_relay(quotas, deposit_rate=0)
        other = await net.add_relay(quotas, db=one.path, deposit_rate=0)
        return one, other, await (await connect(one)).settle(one), await connect(other)

    return start


@pytest.mark.parametrize("by", ["notice", "polling"])
async def test_mail_left_at_one_process_is_pushed_by_another(twins, monkeypatch, by):
    if by == "notice":
        monkeypatch.setattr(limits, "RELAY_POLL", 3600)
    else:
        monkeypatch.setattr(Notifier, "_tell", lambda *_: asyncio.sleep(0))
    _, _, ada, bea = await twins()
    assert await ada("collect", []) == []
    assert await bea.deposit(ada, TOKEN) == "done"
    assert len(await ada.reply()) == 1


@pytest.mark.parametrize("is_told", [True, False])
async def test_a_login_displaces_one_at_another_process(twins, monkeypatch, is_told):
    _, _, ada, copy = await twins()
    if not is_told:
        monkeypatch.setattr(Notifier, "_tell", lambda *_: asyncio.sleep(0))
    assert await copy("login", ada.me.fingerprint, ada.bearer) == "done"
    assert await ada.reply() == "not_logged_in"
    assert await copy.deposit(ada, TOKEN) == "done"


async def test_writers_at_once_keep_a_quota_exactly_and_skip_no_row(twins, connect):
    one, other, ada, _ = await twins(Quotas(friend_bytes=50_000))
    senders = [await connect(relay) for relay in (one, other) * 4]

    async def pour(sender):
        return [await sender.deposit(ada, TOKEN, 1000) for _ in range(40)].count("done")

    assert sum(await asyncio.gather(*map(pour, senders))) == 50
    pouring, collected, page = asyncio.gather(*map(pour, senders)), [], []
    while not pouring.done() or page:
        page, _ = await one.store.collect(ada.me.fingerprint, [id for id, _ in page], PAGE_BYTES)
        collected += [id for id, _ in page]
    page, _ = await one.store.collect(ada.me.fingerprint, [], PAGE_BYTES)
    collected += [id for id, _ in page]
    assert collected == sorted(set(collected))
    assert len(collected) == 50 + sum(await pouring)


async def test_a_relay_outlasts_its_database_and_is_not_ready_meanwhile(net, http):
    async def readiness():
        return (await http.get(f"{relay.url}/readyz")).status

    with Postgres() as own:
        relay = await net.add_relay(db=own.new_database())
        ada, bea = [await net.open(name, relay=relay.url) for name in ("ada", "bea")]
        await befriend(ada, bea)
        own.kill()
        sent = await ada.send("bea", "through the outage")
        assert (await readiness(), (await http.get(f"{relay.url}/healthz")).status) == (503, 200)
        assert (await ada.status(sent.id)).status == "queued"
        own.start()
        assert await texts(bea, 1) == ["through the outage"]
        assert await readiness() == 200
        await net.stop()


async def test_mail_moves_again_when_an_old_copy_takes_the_databases_place(net, postgres):
    ada, bea = await net.open("ada"), await net.open("bea")
    await ada.sync(), await bea.sync()
    dump = postgres.run("pg_dump", "--schema", "recado", "-Fc", net.relay.path).stdout
    await befriend(ada, bea)
    postgres.run("pg_restore", "--clean", "-1", "-d", net.relay.path, input=dump)
    postgres.sql(
        net.relay.path,
        """SELECT pg_terminate_backend(pid) FROM pg_stat_activity
           WHERE application_name = 'recado' AND datname = current_database()""",
    )
    await ada.send("bea", "under a token that the copy never had")
    assert await texts(bea, 1) == ["under a token that the copy never had"]


@pytest.mark.parametrize("way", ["move", "backup", "pg_dump"])
async def test_all_that_waits_comes_through_a_move_or_a_backup(
    net, postgres, person, tmp_path, way
):
    relay = net.relay if way == "pg_dump" else await net.add_relay(db=tmp_path / "old.db")
    ada, bea = [await net.open(name, relay=relay.url) for name in ("ada", "bea")]
    await befriend(ada, bea)
    await net.close(bea)
    await relay.store.ban(bytes(32))
    await ada.directory.publish("Translations")
    await ada.directory.withdraw((await ada.directory.publish("Withdrawn")).id)
    (file := tmp_path / "big").write_bytes(bytes(range(256)) * 9000)
    for words, files in (("one", []), ("two", [file])):
        await reaches(ada, sent := await ada.send("bea", words, files=files), "sent")
    await net.close(ada)  # so nothing can come from her again

    operator, target = person("operator"), postgres.new_database()
    if way == "move":
        counts = operator.json("relay", "move", target, "--db", relay.path)
        assert (counts["mailboxes"], counts["files"]) == (2, 1)
        assert (
            operator.error("relay", "move", target, "--db", relay.path)["code"] == "database_in_use"
        )
    elif way == "backup":
        operator.json("relay", "backup", target := tmp_path / "copy.db", "--db", relay.path)
    else:
        dump = postgres.run("pg_dump", "--schema", "recado", "-Fc", relay.path).stdout
        postgres.run("pg_restore", "-d", target, input=dump)
    await relay.stop()
    relay.path = target
    await relay.start()

    bea = await net.open("bea")
    assert await texts(bea, 2) == ["one", "two"]
    assert [found.title for found in await bea.directory.search()] == ["Translations"]
    assert await relay.store.bans() == [bytes(32)]
    if way == "backup":  # it holds no files
        await net.open("ada")
    assert (await bea.save(sent.id, tmp_path / "out"))[0].read_bytes() == file.read_bytes()


async def test_a_bad_url_or_a_newer_format_is_explained_without_the_password(
    postgres, person, store
):
    operator, url = person("operator"), postgres.new_database()
    for db, code in [
        ("mysql://u:hunter2@127.0.0.1/x", "bad_database"),
        ("postgresql://u:hunter2@127.0.0.1:port/x", "bad_database"),
        ("postgresql:/u:hunter2@127.0.0.1/x", "bad_database"),
        ("host=127.0.0.1 password=hunter2", "bad_database"),
        (" ", "bad_database"),
        (postgres.url("missing").replace("@", ":hunter2@"), "database_unreachable"),
    ]:
        error = operator.error("relay", "--port", "0", "--db", db)
        assert (error["code"], "hunter2" in str(error)) == (code, False)
    assert operator.error("relay", "ban", "0" * 64, "--db", url)["code"] == "bad_database"
    await (await open_store(url, Quotas())).close()
    postgres.sql(url, "INSERT INTO recado.format VALUES (99)")
    assert operator.error("relay", "--port", "0", "--db", url)["code"] == "database_too_new"
