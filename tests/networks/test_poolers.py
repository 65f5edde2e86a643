"""A relay on a hosted PostgreSQL: behind PgBouncer, and with the URL that its provider prints."""

import asyncio
import socket

import pytest
from support.middleboxes import FAR
from support.nodes import befriend

from recado import RecadoError
from recado.relay.rules import Quotas
from recado.relay.stores import open_store


def through(pooler, postgres):
    return postgres.new_database().replace(f"127.0.0.1:{postgres.port}", f"{FAR}:{pooler.port}")


async def opens(url):
    await (await open_store(url, Quotas())).close()


async def refusal(url):
    with pytest.raises(RecadoError) as raised:
        await opens(url)
    return raised.value


async def test_mail_goes_through_pgbouncer_in_session_mode(boxes, postgres, net, caplog):
    url = through(await boxes.pgbouncer(postgres, "session"), postgres)
    relay = await net.add_relay(db=f"{url}?connect_timeout=10&channel_binding=prefer")
    ada, bea = [await net.open(name, relay=relay.url) for name in ("ada", "bea")]
    await befriend(ada, bea)
    await ada.send("bea", "pooled")
    assert (await bea.read(wait=20)).messages[0].text == "pooled"
    assert postgres.sql(url, "SELECT count(*) FROM recado.mailboxes") == ["2"]
    assert "PostgreSQL" not in caplog.text  # as it would be if the listening connection failed


async def test_transaction_mode_is_refused(boxes, postgres):
    error = await refusal(through(await boxes.pgbouncer(postgres, "transaction"), postgres))
    assert (error.code, "pool_mode" in error.hint) == ("bad_database", True)


async def test_libpqs_own_parameters_do_not_reach_the_server(postgres):
    await opens(
        f"{postgres.new_database()}?connect_timeout=0&channel_binding=disable&gssencmode=disable"
        "&keepalives=1&keepalives_idle=30&sslsni=1&sslmode=prefer&fallback_application_name=x"
        "&target_session_attrs=read-write&options=-c%20statement_timeout%3D9s"
    )


@pytest.mark.parametrize(
    "query",
    ["connect_timeout=soon", "channel_binding=yes", "gssencmode=require", "require_auth=md5"],
)
async def test_what_cannot_be_honoured_is_refused(postgres, query):
    assert (await refusal(f"{postgres.url('postgres')}?{query}")).code == "bad_database"


async def test_connect_timeout_is_obeyed():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"postgresql://test@127.0.0.1:{silent.getsockname()[1]}/x?connect_timeout=1"
        async with asyncio.timeout(4):  # the default is 5
            assert (await refusal(url)).code == "database_unreachable"


async def test_channel_binding_insists_on_tls_and_warns(boxes, postgres, authority, caplog):
    plain = f"{postgres.new_database()}?channel_binding=require"
    assert (await refusal(plain)).code == "database_unreachable"
    url = through(await boxes.pgbouncer(postgres, "session", *authority.issue(FAR)), postgres)
    caplog.clear()
    await opens(f"{url}?sslmode=require&channel_binding=require")
    assert "sslmode=verify-full" in caplog.text


async def test_the_systems_authorities_can_vouch_for_it(boxes, postgres, authority, monkeypatch):
    url = through(await boxes.pgbouncer(postgres, "session", *authority.issue(FAR)), postgres)
    assert "not trusted" in (await refusal(f"{url}?sslrootcert=system")).message
    monkeypatch.setenv("SSL_CERT_FILE", str(authority.file))
    await opens(f"{url}?sslrootcert=system")
