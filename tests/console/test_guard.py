"""What the console refuses."""

import asyncio
import json
import re
import webbrowser
from pathlib import Path

import aiohttp
import pytest
from aiohttp import web
from support import eventually, lines_of
from yarl import URL

from recado import limits
from recado.console import browser, server
from recado.util.http_server import serving

REMOVE = {"do": "friend.remove", "id": "bea"}


@pytest.fixture
async def http():
    async with aiohttp.ClientSession() as session:
        yield session


async def test_the_console_refuses_a_request_without_its_secret_host_or_origin(http, url, pair):
    root = URL(url).origin()
    ours = {"Origin": str(root)}
    for method, target, headers in [
        ("GET", root, {}),
        ("GET", root / "static/console.js", {}),
        ("GET", f"{url[:-2]}/", {}),
        ("POST", root / "friend", ours),
        ("GET", url, {"Host": f"console.example:{root.port}"}),
        ("GET", url, {"Origin": "http://127.0.0.1:1"}),
        ("POST", url, {}),
        ("POST", url, {"Origin": "null"}),
    ]:
        async with http.request(method, target, headers=headers, data=REMOVE) as response:
            assert response.status == 403, (method, target, headers)
            assert "bea" not in await response.text()
    async with http.get(url, params=REMOVE) as response:
        assert "default-src 'none'" in response.headers["Content-Security-Policy"]
    assert pair[0].json("friends")[0]["state"] == "active"
    (await http.post(url, headers=ours, data=REMOVE)).release()
    assert pair[0].json("friends")[0]["state"] == "removed"


async def test_another_page_cannot_use_the_console_even_with_its_address(page, url, pair):
    async def form(_):
        fields = "".join(f'<input name="{name}" value="{it}">' for name, it in REMOVE.items())
        html = f'<form method="post" action="{url}">{fields}<button>Go</button></form>'
        return web.Response(text=html, content_type="text/html")

    (app := web.Application()).router.add_get("/", form)
    async with serving(app, "127.0.0.1", [0]) as port:
        await page.goto(f"http://127.0.0.1:{port}/")
        async with page.expect_response(url) as answer:
            await page.get_by_role("button").click()
    assert (await answer.value).status == 403
    assert pair[0].json("friends")[0]["state"] == "active"


async def test_the_browser_is_started_with_an_address_that_works_once(http, pair, tmp_path):
    (program := tmp_path / "browser").write_text(f'#!/bin/sh\necho "$1" > {tmp_path}/opened')
    program.chmod(0o700)
    with pair[0].spawn(
        "console", "--json", env=pair[0].env | {"BROWSER": str(program), "TMPDIR": str(tmp_path)}
    ) as console:
        try:
            url = json.loads(console.stdout.readline())["url"]
            (opened,) = await eventually(lambda: lines_of(tmp_path / "opened"))
            page = Path(URL(opened).path)
            assert opened.startswith("file:")
            assert [each.stat().st_mode & 0o077 for each in (page, page.parent)] == [0, 0]
            ticket = re.search(r'href="(.*?)"', page.read_text())[1]
            assert ticket != url
            async with http.get(ticket) as first, http.get(ticket) as second:
                assert (str(first.url), first.status, second.status) == (url, 200, 403)
        finally:
            console.terminate()


async def test_a_ticket_that_no_browser_used_expires_with_its_file(http, net, monkeypatch):
    pages = {}

    def fail_to_start(address):
        pages[Path(URL(address).path)] = Path(URL(address).path).read_text()

    monkeypatch.setattr(webbrowser, "open", fail_to_start)
    monkeypatch.setattr(limits, "TICKET_LIFETIME", 1)
    await net.close(await net.open("ada"))
    async with server.console(await net.open_service("ada"), 0) as guard:
        await browser.launch(guard)
        ((page, content),) = pages.items()
        async with http.get(re.search(r'href="(.*?)"', content)[1]) as late:
            assert (late.status, page.exists()) == (403, False)


async def test_a_browser_gets_from_the_file_to_the_console(page, net, monkeypatch):
    opened = []
    monkeypatch.setattr(webbrowser, "open", opened.append)
    await net.close(await net.open("ada"))
    async with server.console(await net.open_service("ada"), 0) as guard:
        launching = asyncio.create_task(browser.launch(guard))
        await page.goto((await eventually(lambda: opened))[0])
        await page.wait_for_url(guard.url)
        launching.cancel()
