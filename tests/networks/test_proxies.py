"""Reaching relays through a company's proxy."""

import asyncio
import socket
import ssl
from contextlib import closing, suppress

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer
from support.middleboxes import FAR
from support.nostr import free_ports
from support.processes import Person

from recado import Node, RecadoError, limits
from recado.transport import direct
from recado.transport.proxies import proxy_for
from recado.transport.relay import Relays

LOGIN = "BasicAuth ada hunter2"


def dead_proxy():
    return f"127.0.0.1:{free_ports(1)[0]}"


async def failure(url, ca=None):
    async with Relays(lambda: ca) as relays:
        with pytest.raises(RecadoError) as raised:
            await relays.link(url)
    assert "hunter" not in str(raised.value)
    return raised.value


async def test_two_people_meet_and_send_a_file_through_a_proxy(boxes, authority, tmp_path):
    relay, proxy = boxes.far_relay(*authority.issue(FAR)), await boxes.tinyproxy(LOGIN)
    ada, bea = (Person(tmp_path / name, name, relay.url) for name in ("ada", "bea"))
    ada.env["HTTPS_PROXY"] = f"http://ada:hunter2@{proxy.at}"
    bea.env["https_proxy"] = f"ada:hunter%32@{proxy.at}"
    options = "--ca-file", authority.file, "--no-install", "--yes"
    bea.json("join", ada.json("setup", *options)["link"], *options)
    ada.json("friends"), bea.json("friends")
    (file := tmp_path / "report").write_bytes(bytes(range(256)) * 12_000)
    ada.json("send", "bea", "through", "--file", file)
    (mail,) = bea.json("inbox")["messages"]
    bea.json("save", mail["id"], cwd=bea.home)
    assert (mail["text"], (bea.home / "report").read_bytes()) == ("through", file.read_bytes())
    assert proxy.log().count(f"CONNECT {FAR}:{relay.port}") >= 6
    report = ada.run("doctor")
    assert (report.returncode, proxy.at in report.stdout) == (0, True)
    assert "hunter2" not in report.stdout


async def test_a_plain_websocket_is_tunnelled_too(boxes, monkeypatch):
    relay, proxy = boxes.far_relay(), await boxes.tinyproxy()
    monkeypatch.setenv("HTTP_PROXY", proxy.at)
    async with Relays(lambda: None) as relays:
        assert await (await relays.link(relay.url)).look_up(1) == []
    assert f"CONNECT {FAR}:{relay.port}" in proxy.log()


async def test_nostr_goes_through_it(boxes, authority, nostr, monkeypatch, tmp_path):
    (plain,), proxy = nostr.local(1), await boxes.tinyproxy()
    front = await boxes.tls_before(plain.url.replace("ws", "http"), *authority.issue(FAR))
    nostr.offer([url := f"wss://{FAR}:{front.port}"])
    ada = Person(tmp_path / "ada", "ada", "")
    ada.env["HTTPS_PROXY"] = dead = dead_proxy()
    error = ada.error("init", "--nostr", "--yes")
    assert (dead in error["message"], "NO_PROXY" in error["hint"]) == (True, True)

    monkeypatch.setenv("HTTPS_PROXY", proxy.at)
    async with Node.open(ada.home, nostr=True, ca_file=authority.file) as node:
        assert (await node.whoami()).nostr == (url,)
    assert f"CONNECT {FAR}:{front.port}" in proxy.log()
    assert ada.error("doctor")["hint"] == error["hint"]


async def test_a_socks_proxy(boxes, authority, monkeypatch):
    relay, proxy = boxes.far_relay(*authority.issue(FAR)), await boxes.microsocks("ada", "hunter2")
    monkeypatch.setenv("HTTPS_PROXY", f"socks5://ada:hunter3@{proxy.at}")
    assert proxy.at in (await failure(relay.url)).message
    monkeypatch.setenv("HTTPS_PROXY", f"socks5h://ada:hunter2@{proxy.at}")
    async with Relays(authority.file.read_text) as relays:
        assert await (await relays.link(relay.url)).look_up(1) == []


async def test_a_proxy_that_is_itself_behind_tls(boxes, authority, tmp_path):
    files = authority.issue(FAR)
    relay, proxy = boxes.far_relay(*files), await boxes.tinyproxy()
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(*files)

    async def copy(reader, writer):
        with closing(writer), suppress(OSError):
            while data := await reader.read(65536):
                writer.write(data)

    async def unwrap(reader, writer):
        inner_reader, inner_writer = await asyncio.open_connection("127.0.0.1", proxy.port)
        await asyncio.gather(copy(reader, inner_writer), copy(inner_reader, writer))

    async with await asyncio.start_server(unwrap, "127.0.0.1", 0, ssl=context) as front:
        ada = Person(tmp_path / "ada", "ada", relay.url)
        ada.env["HTTPS_PROXY"] = f"https://{FAR}:{front.sockets[0].getsockname()[1]}"
        assert "or its proxy" in (await asyncio.to_thread(ada.run, "init")).stderr
        assert (await asyncio.to_thread(ada.run, "init", "--ca-file", authority.file)).stderr == ""
    assert f"CONNECT {FAR}:{relay.port}" in proxy.log()


@pytest.mark.parametrize(
    ("settings", "login", "cause", "step"),
    [
        ([LOGIN], "", "wants a user and a password", "Put them in HTTPS_PROXY"),
        ([LOGIN], "ada:hunter3@", "wants a user and a password", "Put them in HTTPS_PROXY"),
        ([LOGIN], "ada:hunter€@", "wants a user and a password", "Put them in HTTPS_PROXY"),
        (["ConnectPort 443"], "ada:hunter2@", "forbids it", f"allow CONNECT to {FAR} on port"),
        ([], "", "does not connect to it (HTTP status 500)", f"add {FAR} to NO_PROXY"),
    ],
)
async def test_a_refusal_names_the_proxy(boxes, monkeypatch, settings, login, cause, step):
    proxy = await boxes.tinyproxy(*settings)
    monkeypatch.setenv("HTTPS_PROXY", f"http://{login}{proxy.at}")
    error = await failure(f"https://{FAR}:{free_ports(1)[0]}")
    assert f"the proxy at {proxy.at} {cause}" in error.message
    assert step in error.hint


async def test_a_proxy_that_is_dead_or_silent_is_named(monkeypatch):
    url = f"https://{FAR}:{free_ports(1)[0]}"
    monkeypatch.setenv("HTTPS_PROXY", f"ada:hunter2@{(dead := dead_proxy())}")
    assert f"the proxy at {dead} does not answer" in (await failure(url)).message
    monkeypatch.setattr(limits, "CONNECT_TIMEOUT", 0.2)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        monkeypatch.setenv("HTTPS_PROXY", at := f"127.0.0.1:{silent.getsockname()[1]}")
        assert f"does not answer, through the proxy at {at}" in (await failure(url)).message


async def test_a_certificate_is_checked_inside_the_tunnel(boxes, authority, monkeypatch):
    relay, proxy = boxes.far_relay(*authority.issue("another")), await boxes.tinyproxy()
    monkeypatch.setenv("HTTPS_PROXY", proxy.at)
    assert "--ca-file" in (await failure(relay.url)).hint
    assert "another name" in (await failure(relay.url, authority.file.read_text())).hint


@pytest.mark.parametrize(
    "typed", ["ftp://ada:hunter2@p", "http://ada:12/hunter2@p", "http://p:hunter2", "http://", "["]
)
def test_a_variable_that_is_no_proxy_is_named_and_not_quoted(monkeypatch, typed):
    monkeypatch.setenv("https_proxy", typed)
    with pytest.raises(RecadoError, match="HTTPS_PROXY is not the URL") as raised:
        proxy_for("https://relay.example")
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize(
    ("url", "no_proxy", "host"),
    [
        ("https://relay.example", "", "secure"),
        ("wss://relay.example", "", "secure"),
        ("http://relay.example", "", "plain"),
        ("ws://relay.example", "", "plain"),
        ("https://localhost", "", None),
        ("ws://127.0.0.2:1", "", None),
        ("http://[::1]:1", "", None),
        ("https://relay.example", "*", None),
        ("https://relay.example", "other, .EXAMPLE", None),
        ("https://relay.example", "*.example", None),
        ("https://relay.example", "relay.example:443", None),
        ("https://relay.example", "relay.example:80,lay.example,10.0.0.0/8,.", "secure"),
        ("http://10.1.2.3:8737", "10.0.0.0/8", None),
        ("http://11.1.2.3:8737", "10.0.0.0/8", "plain"),
        ("http://[fd00::1]:8737", "[fd00::1]", None),
    ],
)
def test_which_proxy_a_relay_has(monkeypatch, url, no_proxy, host):
    named = {"https_proxy": "secure", "HTTPS_PROXY": "x", "http_proxy": "", "HTTP_PROXY": "plain"}
    for name, value in (named | {"NO_PROXY": no_proxy}).items():
        monkeypatch.setenv(name, value)
    assert getattr(proxy_for(url), "host", None) == host


async def test_a_listener_gets_no_proxy_and_nobody_gets_netrc(monkeypatch, tmp_path):
    logins = []

    async def answer(request):
        logins.append(request.headers.get("Authorization"))
        return web.Response(text="here")

    (tmp_path / ".netrc").write_text("default login ada password hunter2\n")
    monkeypatch.setenv("HTTP_PROXY", dead_proxy())
    async with RawTestServer(answer) as server, Relays(lambda: None) as relays:
        listener, relay = direct.Place(FAR, server.port), f"http://{FAR}:{server.port}"
        assert (await direct.request(relays.direct, listener, "/")).body == b"here"
        assert "the proxy at" in (await failure(relay)).message
        monkeypatch.setenv("no_proxy", FAR)
        assert "HTTP status 200" in (await failure(relay)).message
    assert logins == [None, None]
